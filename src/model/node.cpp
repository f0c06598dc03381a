#include "model/node.h"

#include <unordered_set>

#include "base/text.h"

namespace plugsmith::model {
namespace {

using onnx::AttributeProto;

const AttributeProto* typed_attribute(const onnx::NodeProto& node, std::string_view name,
                                      AttributeProto::AttributeType type) {
  const AttributeProto* attribute = find_attribute(node, name);
  if (attribute != nullptr && attribute->type() != type && attribute->type() != AttributeProto::UNDEFINED) {
    throw error_at(node, "attribute {} must be of type {}, but is {}; check the export", quote(name),
                   AttributeProto::AttributeType_Name(type), AttributeProto::AttributeType_Name(attribute->type()));
  }
  return attribute;
}

void append_captures(const onnx::GraphProto& graph, std::vector<std::string>& reads) {
  std::unordered_set<std::string_view> local;
  for (const auto& input : graph.input()) {
    local.insert(input.name());
  }
  for (const auto& initializer : graph.initializer()) {
    local.insert(initializer.name());
  }
  for (const auto& initializer : graph.sparse_initializer()) {
    local.insert(initializer.values().name());
  }
  for (const auto& node : graph.node()) {
    local.insert(node.output().begin(), node.output().end());
  }
  for (const auto& node : graph.node()) {
    for (std::string& name : reads_of(node)) {
      if (!local.contains(name)) {
        reads.push_back(std::move(name));
      }
    }
  }
  for (const auto& output : graph.output()) {
    if (!local.contains(output.name())) {
      reads.push_back(output.name());
    }
  }
}

}  // namespace

bool is_one_of(std::string_view word, std::string_view words) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) {
      return true;
    }
    start = end + 1;
  }
  return false;
}

int opset_of(const Opsets& opsets, const std::string& domain) {
  for (const auto& opset : opsets) {
    if (opset.domain() == domain || (is_standard(domain) && is_standard(opset.domain()))) {
      return static_cast<int>(opset.version());
    }
  }
  return 0;
}

void import_opset(Opsets& opsets, const std::string& domain, int version) {
  if (opset_of(opsets, domain) == 0) {
    auto* opset = opsets.Add();
    opset->set_domain(domain);
    opset->set_version(version);
  }
}

std::string label_of(const onnx::NodeProto& node) {
  if (const std::string* original = find_metadata(node, kLabelKey)) {
    return *original;
  }
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

std::string place_of(const onnx::NodeProto& node) {
  const std::string* function = find_metadata(node, kFunctionKey);
  return fmt::format("node {} ({}{}){}", quote(label_of(node)),
                     is_standard(node.domain()) ? "" : escape(node.domain()) + "::", escape(node.op_type()),
                     function != nullptr ? " in function " + quote(*function) : "");
}

const AttributeProto* find_attribute(const onnx::NodeProto& node, std::string_view name) {
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == name) {
      return &attribute;
    }
  }
  return nullptr;
}

int64_t int_attribute(const onnx::NodeProto& node, std::string_view name, int64_t fallback) {
  const AttributeProto* attribute = typed_attribute(node, name, AttributeProto::INT);
  return attribute != nullptr ? attribute->i() : fallback;
}

float float_attribute(const onnx::NodeProto& node, std::string_view name, float fallback) {
  const AttributeProto* attribute = typed_attribute(node, name, AttributeProto::FLOAT);
  return attribute != nullptr ? attribute->f() : fallback;
}

std::string string_attribute(const onnx::NodeProto& node, std::string_view name, std::string_view fallback) {
  const AttributeProto* attribute = typed_attribute(node, name, AttributeProto::STRING);
  return attribute != nullptr ? attribute->s() : std::string(fallback);
}

std::vector<int64_t> ints_attribute(const onnx::NodeProto& node, std::string_view name) {
  const AttributeProto* attribute = typed_attribute(node, name, AttributeProto::INTS);
  return attribute != nullptr ? std::vector<int64_t>(attribute->ints().begin(), attribute->ints().end())
                              : std::vector<int64_t>();
}

std::vector<const onnx::GraphProto*> subgraphs_of(const onnx::NodeProto& node) {
  std::vector<const onnx::GraphProto*> graphs;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) {
      graphs.push_back(&attribute.g());
    }
    for (const auto& graph : attribute.graphs()) {
      graphs.push_back(&graph);
    }
  }
  return graphs;
}

std::vector<onnx::GraphProto*> subgraphs_of(onnx::NodeProto& node) {
  std::vector<onnx::GraphProto*> graphs;
  for (const onnx::GraphProto* graph : subgraphs_of(std::as_const(node))) {
    graphs.push_back(const_cast<onnx::GraphProto*>(graph));
  }
  return graphs;
}

std::vector<std::string> reads_of(const onnx::NodeProto& node) {
  std::vector<std::string> reads;
  for (const std::string& input : node.input()) {
    if (!input.empty()) {
      reads.push_back(input);
    }
  }
  for (const onnx::GraphProto* graph : subgraphs_of(node)) {
    append_captures(*graph, reads);
  }
  return reads;
}

}  // namespace plugsmith::model
