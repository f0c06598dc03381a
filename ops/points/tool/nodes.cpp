// This folder's plugins as the tool sees them, and the nodes that they answer to.
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"
#include "points/tool/reference.h"
#include "points/tool/unrolled.h"

namespace plugsmith::points {
namespace {

using model::Array;
using model::Extents;
using model::Type;
using Proto = onnx::TensorProto;

template <class Op>
class CloudNode : public op::TunedAs<Op> {
 public:
  std::optional<std::string> adapt(const std::vector<Type>& inputs) override {
    this->op.fp32_points = inputs[0].element() == Proto::FLOAT;
    return std::nullopt;
  }
  std::optional<onnx::FunctionProto> definition(int /*opset*/, const std::vector<Type>& /*inputs*/) const override {
    return std::nullopt;
  }
};

class SamplingNode final : public CloudNode<FurthestPoints> {
 public:
  op::PluginType plugin() const override {
    return {FurthestPoints::kName, FurthestPoints::kVersion, "points", "FurthestPoints"};
  }

  /// The batch and the points. The last two reach the kernels for sorted clouds. The reference takes a pass over the
  /// cloud for each sample, so those are tried only if there are few.
  std::vector<Extents> sample_extents(const std::vector<Type>& /*inputs*/) const override {
    std::vector<Extents> all = {{1, 37}, {2, 38}, {1, 1}, {2, 1100}, {1, 4300}, {1, 33000}};
    all.resize(op.stride == 0 && op.samples <= 64 ? 6 : 4);
    return all;
  }

  std::vector<Array> sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                            std::mt19937& random) const override {
    const Extents cloud = {recipe.extent(0, inputs[0], 0), recipe.extent(1, inputs[0], 1), 3};
    std::vector<Array> arrays = {op::random_array(inputs[0], cloud, recipe.scale, random)};
    if (op.has_first) {
      std::vector<int64_t> firsts(cloud[0]);
      std::ranges::generate(firsts, [&] { return static_cast<int64_t>(random() % (cloud[1] + 2)) - 1; });
      arrays.push_back(op::index_array(inputs[1], {cloud[0]}, firsts));
    }
    return arrays;
  }

  std::vector<Array> reference(const std::vector<Array>& inputs) const override {
    const Extents& cloud = inputs[0].extents;
    const int64_t samples = op.stride > 0 ? cloud[1] / op.stride : op.samples;
    return {model::integer_array({cloud[0], samples},
                                 reference_samples(op, cloud[0], cloud[1], samples, op::values_of(inputs[0]),
                                                   op.has_first ? inputs[1].integers() : Extents()),
                                 Proto::INT32)};
  }
};

class QueryNode final : public CloudNode<BallQuery> {
 public:
  bool has_centres_first = false;

  op::PluginType plugin() const override { return {BallQuery::kName, BallQuery::kVersion, "points", "BallQuery"}; }
  std::vector<int> operands() const override { return has_centres_first ? std::vector{1, 0} : std::vector{0, 1}; }

  /// The batch, the points and the centres.
  std::vector<Extents> sample_extents(const std::vector<Type>& /*inputs*/) const override {
    return {{1, 37, 5}, {2, 38, 6}, {1, 1, 1}, {2, 900, 21}};
  }

  std::vector<Array> sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                            std::mt19937& random) const override {
    const int64_t batch = recipe.extent(0, inputs[0], 0, inputs[1], 0);
    const double reach = std::min(1.25 * op.radius, 1e4);
    std::vector<Array> arrays;
    for (const int role : operands()) {
      const Type& type = inputs[arrays.size()];
      arrays.push_back(op::random_array(type, {batch, recipe.extent(1 + role, type, 1), 3}, reach, random));
    }
    return arrays;
  }

  std::vector<Array> reference(const std::vector<Array>& inputs) const override {
    const std::vector<Array> own = pick_operands(inputs);
    const Extents& centres = own[1].extents;
    const auto [counts, indices] = reference_balls(op, centres[0], op::values_of(own[0]), op::values_of(own[1]));
    const std::vector<Array> outputs = {
        model::integer_array({centres[0], centres[1]}, counts, Proto::INT32),
        model::integer_array({centres[0], centres[1], op.samples}, indices, Proto::INT32)};
    return {outputs.begin() + (op.has_counts ? 0 : 1), outputs.end()};
  }
};

std::unique_ptr<op::Tuned> read_sampling(const onnx::NodeProto& node) {
  auto tuned = std::make_unique<SamplingNode>();
  FurthestPoints& op = tuned->op;
  if (node.domain() == model::kPluginDomain) {
    op::read_attributes(node, op.attributes());
  } else {
    op::check_attribute_names(node, {"npoint", "num_sample", "sample_num", "stride", "skips_origin"});
    for (const char* name : {"npoint", "num_sample", "sample_num"}) {
      op.samples = op::int32_attribute(node, name, op.samples);
    }
    op.stride = op::int32_attribute(node, "stride", 0);
    op.skips_origin = op::flag_attribute(node, "skips_origin", false);
  }
  op::check_arity(node, op.has_first ? 2 : 1, 1);
  op::check_status(node, op.validate());
  return tuned;
}

std::unique_ptr<op::Tuned> read_query(const onnx::NodeProto& node) {
  auto tuned = std::make_unique<QueryNode>();
  BallQuery& op = tuned->op;
  if (node.domain() == model::kPluginDomain) {
    op::read_attributes(node, op.attributes());
  } else {
    op::check_attribute_names(node, {"radius", "min_radius", "nsample"});
    op.radius = model::float_attribute(node, "radius", 0);
    op.least_radius = model::float_attribute(node, "min_radius", 0);
    op.samples = op::int32_attribute(node, "nsample", 0);
    op.has_counts = node.domain() == "rd3d";
    tuned->has_centres_first = model::is_standard(node.domain());
  }
  op::check_arity(node, 2, op.has_counts ? 2 : 1);
  op::check_status(node, op.validate());
  return tuned;
}

std::unique_ptr<op::Tuned> match(const onnx::NodeProto& node) {
  const std::string& name = node.op_type();
  const std::string& domain = node.domain();
  if (name == "FurthestPointSampling" || (name == "FPSampling" && domain == "rd3d") ||
      (name == "FPS" && domain == "hpenet") || op::is_plugin_node(node, FurthestPoints::kName)) {
    return read_sampling(node);
  }
  const bool is_known_query =
      name == "BallQuery" && (model::is_standard(domain) || domain == "rd3d" || domain == "hpenet" || domain == "mmcv");
  return is_known_query || op::is_plugin_node(node, BallQuery::kName) ? read_query(node) : nullptr;
}

}  // namespace

void register_with(plan::Registry& registry) {
  registry.operators.add_spelling(match);
  registry.passes.push_back({replace_unrolled_sampling});
}

}  // namespace plugsmith::points
