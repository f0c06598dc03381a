// ONNX's own inliner loses the defaults of attributes, and refuses a function whose opsets are not the model's.
#include <onnx/defs/schema.h>

#include <map>

#include "base/text.h"
#include "model/definitions.h"
#include "model/functions.h"
#include "model/model.h"
#include "model/renaming.h"

namespace plugsmith::model {
namespace {

using Declared = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

/// Whether the node says the same under both schemas. Most versions of an operator only add types.
bool means_the_same(const onnx::NodeProto& node, const onnx::OpSchema& own, const onnx::OpSchema& other) {
  // The changes of meaning that the schemas do not show
  static const std::map<std::string, int> changes = {{"GroupNormalization", 21}, {"Hardmax", 13},
                                                     {"LogSoftmax", 13},         {"Resize", 11},
                                                     {"RoiAlign", 16},           {"Softmax", 13}};
  if (const auto change = changes.find(node.op_type());
      change != changes.end() && (own.since_version() < change->second) != (other.since_version() < change->second)) {
    return false;
  }
  for (const auto& [name, attribute] : own.attributes()) {
    const auto counterpart = other.attributes().find(name);
    if (counterpart == other.attributes().end() && find_attribute(node, name) != nullptr) {
      return false;
    }
  }
  const bool had_other_axis = node.op_type() == "DFT" && own.since_version() != other.since_version();
  return !had_other_axis && node.input_size() >= other.min_input() && node.input_size() <= other.max_input();
}

/// Gives each reference the call's value, else the function's default. With neither, the node lacks the attribute.
void resolve_references(const onnx::NodeProto& call, const onnx::FunctionProto& function, onnx::NodeProto& node) {
  auto& attributes = *node.mutable_attribute();
  for (auto attribute = attributes.begin(); attribute != attributes.end();) {
    if (attribute->ref_attr_name().empty()) {
      ++attribute;
    } else if (const onnx::AttributeProto* value = argument_of(call, function, attribute->ref_attr_name())) {
      const std::string name = attribute->name();
      *attribute = *value;
      attribute->set_name(name);
      ++attribute;
    } else {
      attribute = attributes.erase(attribute);
    }
  }
}

class Inliner {
 public:
  Inliner(onnx::ModelProto& model, const std::set<std::string>& ids)
      : opsets_(*model.mutable_opset_import()), names_(tensor_names_of(model.graph())) {
    for (const onnx::FunctionProto& function : model.functions()) {
      if (ids.contains(function_id(function))) {
        functions_[{function_id(function), function.overload()}] = &function;
      }
    }
  }

  void expand(Nodes& nodes, Declared& declared, int depth) {
    if (depth > kMaxNesting) {  // `check_size` cannot see what graphs in attributes add.
      throw Error("subgraphs and functions may nest {} deep, but this model's go deeper; flatten it", kMaxNesting);
    }
    Nodes expanded;
    for (onnx::NodeProto& node : nodes) {
      if (const auto called = functions_.find({function_id(node), node.overload()}); called != functions_.end()) {
        Nodes body = instantiate(*called->second, node, declared);
        expand(body, declared, depth + 1);
        std::ranges::move(body, RepeatedFieldBackInserter(&expanded));
        continue;
      }
      for (onnx::GraphProto* graph : subgraphs_of(node)) {
        expand(*graph->mutable_node(), *graph->mutable_value_info(), depth + 1);
      }
      *expanded.Add() = std::move(node);
    }
    nodes.Swap(&expanded);
  }

 private:
  /// The function's nodes, on the call's tensors and attributes.
  Nodes instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call, Declared& declared) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      throw error_at(call, "its function has {} and {}, but it has {} and {}; check the export",
                     count_of(function.input_size(), "input"), count_of(function.output_size(), "output"),
                     call.input_size(), call.output_size());
    }
    const std::string suffix = fmt::format("__{}", ++calls_);
    Renaming renaming([&](const std::string& name) { return names_.fresh(name + suffix); });
    for (int index = 0; index < function.input_size(); ++index) {
      renaming.bind(function.input(index), has_input(call, index) ? call.input(index) : "");
    }
    Nodes copies;  // For outputs that are an input, or another output
    for (int index = 0; index < call.output_size(); ++index) {
      if (has_output(call, index) && !renaming.bind(function.output(index), call.output(index))) {
        *copies.Add() = make_node("Identity", {renaming.resolve(function.output(index))}, {call.output(index)});
      }
    }
    Nodes body = function.node();
    for_each_node(body, [&](onnx::NodeProto& node) {
      if (find_metadata(node, kFunctionKey) == nullptr) {
        add_metadata(node, kLabelKey, label_of(node));
        add_metadata(node, kFunctionKey, function_id(function));
      }
      if (!node.name().empty()) {
        node.set_name(node.name() + suffix);
      }
    });
    renaming.apply(body);
    for_each_node(body, [&](onnx::NodeProto& node) {
      resolve_references(call, function, node);
      adopt_opset(function, node);
    });
    for (const onnx::ValueInfoProto& value : function.value_info()) {
      if (std::ranges::count(function.input(), value.name()) == 0) {
        (*declared.Add() = value).set_name(renaming.resolve(value.name()));
      }
    }
    body.MergeFrom(copies);
    return body;
  }

  /// ONNX lets a function's opsets differ from the model's only where its nodes mean the same in both.
  void adopt_opset(const onnx::FunctionProto& function, const onnx::NodeProto& node) {
    const int own = opset_of(function.opset_import(), node.domain());
    import_opset(opsets_, node.domain(), std::max(own, 1));
    const int other = opset_of(opsets_, node.domain());
    const onnx::OpSchema* before = own != other ? find_schema(node, own) : nullptr;
    const onnx::OpSchema* after = before != nullptr ? find_schema(node, other) : nullptr;
    if (after != nullptr && !means_the_same(node, *before, *after)) {
      throw error_at(node,
                     "it must mean the same in its function's opset, {}, and in the model's, {}, but does not; export "
                     "both at one opset",
                     own, other);
    }
  }

  Opsets& opsets_;
  Names names_;
  std::map<std::pair<std::string, std::string>, const onnx::FunctionProto*> functions_;
  int64_t calls_ = 0;
};

}  // namespace

void inline_functions(onnx::ModelProto& model, std::set<std::string> ids) {
  if (ids.empty()) {
    return;
  }
  for (size_t known = 0; known < ids.size();) {
    known = ids.size();
    ids.merge(functions_with(model, [&](const onnx::NodeProto& node) { return ids.contains(function_id(node)); }));
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  Inliner(model, ids).expand(*graph.mutable_node(), *graph.mutable_value_info(), 0);
  auto& functions = *model.mutable_functions();
  const auto is_inlined = [&](const onnx::FunctionProto& function) { return ids.contains(function_id(function)); };
  functions.erase(std::remove_if(functions.begin(), functions.end(), is_inlined), functions.end());
}

void inline_all_functions(onnx::ModelProto& model) {
  std::set<std::string> ids;
  for (const onnx::FunctionProto& function : model.functions()) {
    ids.insert(function_id(function));
  }
  inline_functions(model, ids);
}

}  // namespace plugsmith::model
