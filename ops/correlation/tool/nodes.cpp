// This folder's plugins as the tool sees them, and the nodes that they answer to.
#include "correlation/tool/reference.h"
#include "correlation/tool/volume.h"
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"

namespace plugsmith::correlation {
namespace {

using model::Array;
using model::Extents;
using model::Type;

/// What this plugin cannot take, float32 for one, is left to the compiler.
class LocalNode final : public op::TunedAs<LocalCorrelation> {
 public:
  op::PluginType plugin() const override {
    return {LocalCorrelation::kName, LocalCorrelation::kVersion, "correlation", "LocalCorrelation"};
  }
  std::optional<std::string> adapt(const std::vector<Type>& inputs) override {
    op.fp32_centres = inputs[2].element() == onnx::TensorProto::FLOAT;
    const Status status = op.validate();
    return status.ok() ? std::nullopt : std::optional<std::string>(status.message());
  }
  std::optional<onnx::FunctionProto> definition(int /*opset*/, const std::vector<Type>& /*inputs*/) const override {
    return std::nullopt;
  }

  /// The batch, the height, the width and the channels. The last takes two passes over its channels.
  std::vector<Extents> sample_extents(const std::vector<Type>& /*inputs*/) const override {
    return {{1, 5, 11, 19}, {2, 4, 10, 16}, {1, 1, 1, 1}, {1, 3, 9, 264}};
  }

  std::vector<Array> sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                            std::mt19937& random) const override {
    const Extents first = {recipe.extent(0, inputs[0], 0, inputs[2], 0), recipe.extent(1, inputs[0], 1, inputs[2], 2),
                           recipe.extent(2, inputs[0], 2, inputs[2], 3), recipe.extent(3, inputs[0], 3)};
    Extents second = {first[0], count_texels(op, first[1], first[2]), first[3]};
    second.resize(std::max(inputs[1].rank().value_or(2), 3), 1);
    for (; std::ssize(second) > std::max(inputs[1].rank().value_or(2), 1); second.pop_back()) {
      second[second.size() - 2] *= second.back();
    }
    const auto reach = static_cast<double>(std::max(first[1], first[2]));
    Array centres = op::random_array(inputs[2], {first[0], 2, first[1], first[2]}, reach, random);
    for (int64_t index = 0; index < centres.size(); ++index) {
      centres.set(index, centres.get(index) + reach / 2);
    }
    return {op::random_array(inputs[0], first, recipe.scale, random), op::random_array(inputs[1], second, 1, random),
            std::move(centres)};
  }

  std::vector<Array> reference(const std::vector<Array>& inputs) const override {
    const Extents& first = inputs[0].extents;
    const int64_t count = 2 * op.radius + 1;
    return {op::array_of({first[0], op.levels, count * count, first[1], first[2]},
                         reference_correlation(op, first, op::values_of(inputs[0]), op::values_of(inputs[1]),
                                               op::values_of(inputs[2])))};
  }
};

/// Fast-FoundationStereo's.
std::unique_ptr<op::Tuned> read_volume(const onnx::NodeProto& node) {
  auto tuned = std::make_unique<VolumeNode>();
  GroupVolume& op = tuned->op;
  if (node.domain() == model::kPluginDomain) {
    op::read_attributes(node, op.attributes());
  } else {
    op::check_attribute_names(node, {"cv_group", "max_disp", "normalize"});
    op.groups = op::int32_attribute(node, "cv_group", 0);
    op.disparities = op::int32_attribute(node, "max_disp", 0);
    op.normalizes = op::flag_attribute(node, "normalize", true);
  }
  op::check_arity(node, 2, 1);
  op::check_status(node, op.validate());
  return tuned;
}

/// localcorr's.
std::unique_ptr<op::Tuned> read_local(const onnx::NodeProto& node) {
  auto tuned = std::make_unique<LocalNode>();
  LocalCorrelation& op = tuned->op;
  if (node.domain() == model::kPluginDomain) {
    op::read_attributes(node, op.attributes());
  } else {
    op::check_attribute_names(node, {"radius", "levels", "dilation", "ymajor"});
    op.radius = op::int32_attribute(node, "radius", -1);
    op.levels = op::int32_attribute(node, "levels", 0);
    op.dilation = op::int32_attribute(node, "dilation", 1);
    op.has_x_innermost = op::flag_attribute(node, "ymajor", false);
  }
  op::check_arity(node, 3, 1);
  return tuned;
}

std::unique_ptr<op::Tuned> match(const onnx::NodeProto& node) {
  if (model::is_standard(node, "FFSGWCVolume") || op::is_plugin_node(node, GroupVolume::kName)) {
    return read_volume(node);
  }
  const bool is_vendors = node.domain() == "custom_ops" && node.op_type() == "LocalCorrCudaPyramid";
  return is_vendors || op::is_plugin_node(node, LocalCorrelation::kName) ? read_local(node) : nullptr;
}

}  // namespace

void register_with(plan::Registry& registry) {
  registry.operators.add_spelling(match);
  std::ranges::move(volume_patterns(), std::back_inserter(registry.patterns));
}

}  // namespace plugsmith::correlation
