#include "host/stand_ins.h"

#include "compiler/compile.h"
#include "host/references.h"
#include "host/runner.h"
#include "model/definitions.h"
#include "model/weights.h"
#include "plan/rewire.h"

namespace plugsmith::host {
namespace {

constexpr int kAnyOpset = INT32_MAX;

/// Null if none answers to the node, or if that finds it malformed.
std::shared_ptr<model::Tuned> operator_of(const onnx::NodeProto& node) {
  try {
    return model::match_operator(node);
  } catch (const Error&) {
    return nullptr;
  }
}

/// The node's operator, once that has seen its inputs. Null unless it takes them and knows what the node means.
std::shared_ptr<model::Tuned> operator_at(const model::Site& site) {
  const onnx::NodeProto& node = *site.node;
  std::shared_ptr<model::Tuned> tuned = operator_of(node);
  const bool has_gap = std::ranges::count(node.input(), "") > 0;  // A reference counts the inputs that are left out.
  if (tuned == nullptr || !tuned->guess().empty() || (has_gap && model::find_schema(node, site.opset) != nullptr)) {
    return nullptr;
  }
  try {
    tuned->situate(site);
    const std::vector<model::Type> types = site.input_types();
    return tuned->adapt(types) || tuned->reject_types(types) ? nullptr : tuned;
  } catch (const Error&) {
    return nullptr;
  }
}

bool is_generated_vendor_node(const onnx::NodeProto& node) {
  return model::find_schema(node, kAnyOpset) == nullptr && compiler::knows(node, kAnyOpset);
}

}  // namespace

std::string identity_of(const onnx::NodeProto& node) {
  const onnx::AttributeProto* name_space = model::find_attribute(node, "plugin_namespace");
  return fmt::format("{} {} {} {}", node.op_type(), node.name(), name_space != nullptr ? "in " + name_space->s() : "",
                     fmt::join(node.output(), " "));
}

bool may_have_stand_in(const onnx::NodeProto& node) {
  return node.domain() == model::kPluginDomain || operator_of(node) != nullptr || is_generated_vendor_node(node);
}

onnx::FunctionProto region_of(const onnx::NodeProto& node, const model::Opsets& opsets,
                              const std::vector<model::Array>& inputs) {
  onnx::FunctionProto region = plan::as_function(without_plugin_attributes(node), opsets);
  for (int index = 0; index < region.input_size(); ++index) {
    onnx::ValueInfoProto& input = *region.add_value_info();
    input.set_name(region.input(index));
    *input.mutable_type() = model::tensor_type(inputs.at(index).element, inputs.at(index).extents);
  }
  for (const std::string& output : region.output()) {
    region.add_value_info()->set_name(output);
  }
  return region;
}

StandIns::StandIns(model::Model& model, const onnx::ModelProto& originals,
                   const std::function<bool(const onnx::NodeProto&)>& is_excluded, Python& python, Engine engine)
    : python_(python), engine_(engine) {
  const std::map<std::string, Original> stored = read_originals(originals);
  const auto is_stored = [&](const onnx::NodeProto& node) {
    return node.domain() == model::kPluginDomain && stored.contains(node.name());
  };
  const auto is_wanted = [&](const onnx::NodeProto& node) {
    return is_stored(node) || (!is_excluded(node) && may_have_stand_in(node));
  };
  if (!model::any_node(model.proto.graph().node(), is_wanted)) {
    return;
  }
  for (const model::Site& site : analysis_.emplace(model::without_weights(model), compiler::infer_known).sites()) {
    const onnx::NodeProto& node = *site.node;
    if (!is_wanted(node)) {
      continue;
    }
    Original original = is_stored(node) ? stored.at(node.name()) : Original{nullptr, operator_at(site)};
    if (original.function != nullptr && original.tuned != nullptr) {
      original.tuned->situate(site);
    }
    if (original.function != nullptr || original.tuned != nullptr || is_generated_vendor_node(node)) {
      entries_.emplace(identity_of(node), Entry{&site, std::move(original)});
    }
  }
}

std::vector<model::Array> StandIns::evaluate(const Original& original, const std::vector<model::Array>& inputs) const {
  std::vector<Oracle> oracles = foreign_oracles(original, inputs, python_);
  if (engine_ == Engine::kReferenceEvaluator) {
    std::ranges::reverse(oracles);
  }
  oracles.push_back(plain_reference(original, inputs));
  for (const Oracle& oracle : oracles) {
    if (auto outputs = oracle.outputs()) {
      return std::move(*outputs);
    }
  }
  throw Error("{}", original.is_users() ? "its spec has no `reference`" : "no reference takes these inputs");
}

std::vector<Value> StandIns::run(const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  auto [site, original] = entries_.at(identity_of(node));
  std::vector<model::Array> results;
  try {
    if (const auto objection = original.tuned != nullptr ? objection_to(*original.tuned, inputs) : std::nullopt) {
      throw Error("{}", *objection);
    }
    const std::vector<model::Array> arrays = on_host(inputs);
    onnx::FunctionProto region;
    if (original.function == nullptr) {
      region = region_of(node, analysis_->model().opset_import(), arrays);
      original.function = &region;
    }
    results = evaluate(original, original.own_inputs(arrays));
  } catch (const ScriptError&) {
    throw;
  } catch (const Error& error) {
    throw model::error_at(node, "{}", error.what());
  }

  // References compute in wider types. What a plugin node has beyond their outputs, no other node reads.
  results.resize(node.output_size());
  std::vector<Value> outputs;
  for (int index = 0; index < node.output_size(); ++index) {
    model::Array& result = results[index];
    model::Element element = site->output(index).type.element();
    if (element == onnx::TensorProto::UNDEFINED && result.element == onnx::TensorProto::DOUBLE) {
      element = inputs.at(0).element();
    }
    const bool is_typed = element != onnx::TensorProto::UNDEFINED && result.element != onnx::TensorProto::UNDEFINED;
    outputs.emplace_back(is_typed ? result.converted(element) : std::move(result));
  }
  return outputs;
}

}  // namespace plugsmith::host
