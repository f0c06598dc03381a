#include "compiler/meaning.h"

#include <set>

#include "base/text.h"
#include "model/model.h"

namespace plugsmith::compiler {
namespace {

/// Numbers the tensors in the order in which they are met, so that their names do not count.
class Numbering {
 public:
  size_t operator()(const std::string& name) { return numbers_.try_emplace(name, numbers_.size()).first->second; }

 private:
  std::map<std::string, size_t> numbers_ = {{"", 0}};
};

std::string meaning_of(const model::Nodes& nodes, const model::Opsets& opsets, Numbering& number);

std::string meaning_of(const onnx::GraphProto& body, const model::Opsets& opsets, Numbering& number) {
  std::string text;
  for (const onnx::ValueInfoProto& input : body.input()) {
    text += fmt::format("{},", number(input.name()));
  }
  for (onnx::TensorProto weight : body.initializer()) {
    text += fmt::format("{}=", number(weight.name()));
    weight.clear_name();
    text += weight.SerializeAsString();
  }
  text += meaning_of(body.node(), opsets, number);
  for (const onnx::ValueInfoProto& output : body.output()) {
    text += fmt::format("{};", number(output.name()));
  }
  return text;
}

std::string meaning_of(const model::Nodes& nodes, const model::Opsets& opsets, Numbering& number) {
  std::string text;
  for (const onnx::NodeProto& node : nodes) {
    text += fmt::format("{}:{}:{}(", model::is_standard(node.domain()) ? "" : node.domain(), node.op_type(),
                        model::opset_of(opsets, node.domain()));
    for (const std::string& name : node.input()) {
      text += fmt::format("{},", number(name));
    }
    for (const std::string& name : node.output()) {
      text += fmt::format("{};", number(name));
    }
    std::set<std::string> attributes;
    for (onnx::AttributeProto attribute : node.attribute()) {
      attribute.clear_doc_string();
      if (attribute.has_t()) {
        attribute.mutable_t()->clear_name();
      }
      const bool is_body = attribute.has_g() && model::is_standard(node, "Loop Scan");
      attributes.insert(is_body ? meaning_of(attribute.g(), opsets, number) : attribute.SerializeAsString());
    }
    text += fmt::format("{})", fmt::join(attributes, ""));
  }
  return text;
}

}  // namespace

std::string meaning_of(const Region& region, const std::function<std::string(int64_t)>& extent) {
  Numbering number;
  std::string text = region.has_int64 ? "" : "narrow";
  for (const op::Port& port : region.inputs) {
    const model::Type type = port.declared();
    const bool is_packed = port.encoding == op::Encoding::kPacked;
    text += fmt::format("{}:{}{}", number(port.tensor), static_cast<int>(type.element()), type.rank() ? "" : "?");
    for (int64_t length : type.extents()) {
      text += "," + (is_packed ? fmt::format("p{}", length) : extent(length));
    }
    text += port.is_quantized ? "q;" : ";";
  }
  text += meaning_of(region.nodes, region.opsets, number);
  for (const op::Port& port : region.outputs) {
    text += fmt::format("{}{},", number(port.tensor), port.is_quantized ? "q" : "");
  }
  return text;
}

}  // namespace plugsmith::compiler
