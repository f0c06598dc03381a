#include "runtime/runner.h"

#include "base/text.h"
#include "model/functions.h"
#include "model/node.h"
#include "operator/tuned_support.h"
#include "runtime/driver/calls.h"

namespace plugsmith::runtime {
namespace {

/// Inputs that a tuned operator does not take are the user's mistake, and no fault of the plugin's.
void check_inputs(const onnx::NodeProto& node, const op::Tuned& tuned, const std::vector<Value>& inputs) {
  Shapes shapes;
  for (const Value& input : inputs) {
    shapes.inputs.push_back(op::shape_of(input.extents()));
  }
  shapes.outputs.resize(node.output_size());
  if (const Status status = tuned.shapes(shapes); !status.ok()) {
    throw model::error_at(node, "{}; check the shapes of the model's inputs", status.message());
  }
}

}  // namespace

std::optional<std::string> objection_to(const op::Contract& contract, const std::vector<Value>& inputs) {
  const bool is_judged = contract.judges_values() && !any_mapped(inputs);
  const auto objection = is_judged ? contract.reject_values(on_host(inputs)) : std::nullopt;
  return objection ? std::optional(*objection + "; " + contract.remedy()) : std::nullopt;
}

void inline_plugin_nodes(onnx::ModelProto& model, const Plugins& plugins) {
  model::inline_functions(model, model::functions_with(model, [&](const auto& node) { return plugins.claims(node); }));
}

std::vector<Value> Runner::run(const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  const auto tuned = node.domain() == model::kPluginDomain ? operators_.match(node) : nullptr;
  if (tuned != nullptr) {
    check_inputs(node, *tuned, inputs);
  }
  if (any_mapped(inputs)) {
    python_.stop();  // It may still hold that weight, for other nodes.
  }
  if (observer_) {
    observer_(node, inputs);
  } else if (const auto objection = tuned != nullptr ? objection_to(*tuned, inputs) : std::nullopt) {
    throw model::error_at(node, "{}", *objection);
  }
  if (const Creator* creator = plugins_.find(node);
      creator != nullptr && creator->is_ours && !creator->needs_gpu && !plugins_.can_run(*creator)) {
    throw Error("{}: this run is on the emulator, but the library is for the GPU; pass its twin, or change --device",
                plugins_.library_of(*creator).path().string());
  }
  try {
    Invocation invocation(plugins_, node, inputs);
    std::vector<Value> outputs = invocation.run(invocation.tactics().front());
    const auto output = [&](size_t index) -> const model::Array& { return outputs.at(index).on_host(); };
    if (const auto overflow = tuned != nullptr ? tuned->overflow(output) : std::nullopt) {
      overflows_.push_back(fmt::format("overflow: {}: {}", model::place_of(node), *overflow));
    }
    for (int index = 0; index < std::min<int64_t>(node.output_size(), std::ssize(outputs)); ++index) {
      if (!model::has_output(node, index)) {  // The parser gives a plugin's outputs to the names that are not empty.
        outputs.emplace(outputs.begin() + index, model::Array());
      }
    }
    return outputs;
  } catch (const Fault& fault) {
    if (node.domain() == model::kPluginDomain && dynamic_cast<const Misfit*>(&fault) != nullptr) {
      throw model::error_at(node, "{}; check the shapes of the model's inputs", fault.what());
    }
    throw Fault(fault.kind(), "{}: {}", model::place_of(node), fault.what());
  }
}

}  // namespace plugsmith::runtime
