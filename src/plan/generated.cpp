#include "plan/generated.h"

#include "base/text.h"
#include "model/definitions.h"
#include "plan/legacy.h"
#include "plan/limits.h"
#include "plugsmith/tensorrt/combinations.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

constexpr size_t kMostTactics = 4;

/// TensorRT has no tensors of some integer types, so those must not enter or leave a graph.
std::string missing_integer_type(const compiler::Region& region, const model::Scope& scope) {
  static const std::set<model::Element> missing = {Proto::INT16, Proto::UINT16, Proto::UINT32, Proto::UINT64};
  for (const std::vector<op::Port>* ports : {&region.inputs, &region.outputs}) {
    for (const op::Port& port : *ports) {
      if (missing.contains(port.element()) && !scope.find(port.tensor).is_constant &&
          (!scope.producer(port.tensor) || scope.is_output(port.tensor))) {
        return fmt::format(
            "{} enters or leaves its graph as {}, which TensorRT lacks; make it int32 or int64 there, and cast it "
            "inside",
            quote(port.tensor), model::name_of(port.element()));
      }
    }
  }
  return "";
}

/// Why TensorRT cannot compute the plugin's shape inputs, or else "".
std::string unfit_sizes(const compiler::Region& region, const compiler::Compiled& compiled, const model::Scope& scope,
                        const target::Target& target) {
  if (!target.has_shape_inputs() && compiled.given_extents >= kMaxRank) {
    return fmt::format(
        "before TensorRT 10.0, a plugin can take {} extents that the model computes, but this needs {}; make some "
        "constant",
        kMaxRank - 1, compiled.given_extents);
  }
  for (int index = 0; index < std::ssize(region.inputs); ++index) {
    const std::string& name = region.inputs[index].tensor;
    const auto reads_values = [&](const onnx::NodeProto& node) {
      return !model::reads_only_shape(node) && std::ranges::count(node.input(), compiled.sizes.input(index)) > 0;
    };
    if (std::ranges::none_of(compiled.sizes.node(), reads_values)) {
      continue;
    }
    if (scope.find(name).is_model_input && model::is_float(region.inputs[index].element())) {
      return fmt::format(
          "TensorRT cannot size a tensor by the floating-point input {}; make that a constant, or declare the output's "
          "shape",
          quote(name));
    }
    if (!can_size_tensor(scope, name, target)) {
      return fmt::format(
          "{} comes from a loop or an input that is not int32 or int64, and so can size no tensor before TensorRT "
          "10.0; give the "
          "output a fixed size, or use --trt 10.0 or later",
          quote(name));
    }
  }
  return "";
}

op::Boundary boundary_of(const compiler::Region& region, const compiler::Compiled& compiled,
                         const target::Target& target) {
  op::Boundary boundary{region.inputs, {}, compiled.size_tensors > 0};
  for (const std::string& sizes : compiled.sizes.output()) {
    op::Port& port =
        boundary.inputs.emplace_back(op::Port{sizes, model::tensor_type(Proto::INT64, {-1}), Proto::INT64});
    port.encoding = target.has_shape_inputs() ? op::Encoding::kShape : op::Encoding::kExtents;
    port.carrier = target.has_shape_inputs() ? Proto::INT64 : Proto::INT32;
  }
  for (size_t index = 0; index < region.outputs.size(); ++index) {
    // The element is the one that the compiler found. The extents keep the model's names, if it has a shape.
    const op::Port& declared = region.outputs[index];
    const model::Element element = model::Type(&compiled.outputs[index]).element();
    onnx::TypeProto type =
        declared.declared().rank() ? model::without_invented_symbols(declared.type) : compiled.outputs[index];
    type.mutable_tensor_type()->set_elem_type(element);
    op::Port& port =
        boundary.outputs.emplace_back(op::Port{declared.tensor, type, op::carrier_of(element, region.has_int64)});
    if (declared.is_quantized) {
      op::keep_quantized(port);
    }
  }
  for (int extra = 0; extra < compiled.extra_outputs; ++extra) {
    op::Port& port = boundary.outputs.emplace_back(
        op::Port{"", model::tensor_type(Proto::INT32, {}), Proto::INT32, op::Encoding::kCount});
    if (extra >= compiled.size_tensors) {
      port.encoding = op::Encoding::kExtents;
      port.type.mutable_tensor_type()->clear_shape();
    }
  }
  return boundary;
}

std::string combination_of(const compiler::Region& region) {
  Signature signature;
  for (const std::vector<op::Port>* ports : {&region.inputs, &region.outputs}) {
    for (const op::Port& port : *ports) {
      (ports == &region.inputs ? signature.inputs : signature.outputs)
          .push_back(model::boundary_type(port.carrier).value());
      signature.formats.push_back(port.formats.front());
    }
  }
  return tensorrt::combination_of(signature);
}

}  // namespace

class RegionCompiler::Generated final : public op::Implementation {
 public:
  Generated(const compiler::Region& region, size_t tactics) : compiled(compiler::compile(region)), tactics(tactics) {}

  op::PluginType plugin() const override {
    return {compiled.name, Operator::kVersion, compiled.identifier, "", op::Remedy::kGenerated};
  }
  std::string source(const std::string& name, const std::set<std::string>& combinations) const override {
    std::vector<const compiler::Compiled*> offered;
    std::ranges::transform(combinations, std::back_inserter(offered),
                           [&](const std::string& combination) { return &shared->alternatives.at(combination); });
    return compiler::emit(shared->emitted, name, offered, {.count = tactics});
  }
  std::string dump_ir() const override { return compiler::dump_passes(shared->emitted); }

  const compiler::Compiled compiled;
  const size_t tactics;
  std::shared_ptr<Shared> shared;
};

const RegionCompiler::Outcome& RegionCompiler::compile(const compiler::Region& region) {
  const auto [entry, is_new] = outcomes_.try_emplace(compiler::fingerprint(region));
  const bool has_tactics = options_.optimize && !options_.target.is_legacy();  // TensorRT 8 times none.
  try {
    if (is_new) {
      const auto generated = std::make_shared<Generated>(region, has_tactics ? kMostTactics : 1);
      const compiler::Compiled& own = generated->compiled;
      generated->shared = shared_.try_emplace(own.name, std::make_shared<Shared>(Shared{own})).first->second;
      // A stage too many costs one pass over memory, but a reduction that is not split may leave the GPU idle.
      if (own.stages > generated->shared->emitted.stages && !own.needs_scratch_output) {
        generated->shared->emitted = own;
      }
      entry->second = generated;
    }
  } catch (const compiler::NodeRefusal& refusal) {
    entry->second = RegionRefusal{refusal.what(), refusal.node};
  } catch (const compiler::Refusal& refusal) {
    entry->second = RegionRefusal{refusal.what()};
  }
  return entry->second;
}

/// One that would need other inputs or outputs than the plugin has is passed over.
void RegionCompiler::offer_alternatives(const compiler::Region& region, const model::Scope& scope, Generated& generated,
                                        PluginCall& call) const {
  const compiler::Compiled& own = generated.compiled;
  const auto has_type = [](const op::Port& port) { return port.element() != Proto::UNDEFINED; };
  if (own.extra_outputs > 0 || !std::ranges::all_of(region.outputs, has_type)) {
    return;
  }
  for (const compiler::Region& alternative : combinations_.alternatives(region, scope)) {
    const std::string combination = combination_of(alternative);
    try {
      // The code for padded channels also serves whole vectors.
      const auto known = generated.shared->alternatives.find(combination);
      if (known == generated.shared->alternatives.end() ||
          (alternative.pads_channels && !known->second.region.pads_channels)) {
        generated.shared->alternatives.insert_or_assign(combination, compiler::compile(alternative));
      }
    } catch (const compiler::Refusal&) {
      return;
    }
    const compiler::Compiled& other = generated.shared->alternatives.at(combination);
    if (other.extra_outputs > 0 || other.given_extents != own.given_extents ||
        (other.needs_scratch_output && !own.needs_scratch_output)) {
      return;
    }
    call.combinations.push_back(combination);
  }
}

std::variant<PluginCall, RegionRefusal> RegionCompiler::call_for(const compiler::Region& region,
                                                                 const model::Scope& scope,
                                                                 const std::vector<size_t>& sites) {
  if (std::string reason = missing_integer_type(region, scope); !reason.empty()) {
    return RegionRefusal{reason};
  }
  const Outcome& outcome = compile(region);
  if (const auto* refusal = std::get_if<RegionRefusal>(&outcome)) {
    return *refusal;
  }
  const auto& generated = std::get<std::shared_ptr<Generated>>(outcome);
  const compiler::Compiled& compiled = generated->compiled;
  const model::Site& first = scope.site(sites[0]);
  PluginCall call{{}, generated, boundary_of(region, compiled, options_.target), region.function(), compiled.sizes};
  for (const std::string& reason :
       {beyond_limits(call.boundary, first, options_.target), unfit_sizes(region, compiled, scope, options_.target)}) {
    if (!reason.empty()) {
      return RegionRefusal{reason};
    }
  }

  for (const size_t site : sites) {
    call.nodes.push_back(scope.site(site).id);
  }
  offer_alternatives(region, scope, *generated, call);
  call.needs_scratch_output =
      first.in_subgraph() || compiled.needs_scratch_output || generated->shared->emitted.needs_scratch_output;
  if (options_.portable) {
    call.portable_body = bodies_.try_emplace(compiled.name, call.original).first->second;
    call.portable_body->clear_value_info();
    call.portable_body->clear_doc_string();
  }
  return call;
}

}  // namespace plugsmith::plan
