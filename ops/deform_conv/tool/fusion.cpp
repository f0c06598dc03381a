// A deformable convolution takes in the nodes that DCNv2's layers have around it: before it, those that cut one
// convolution's result into offsets and a mask; after it, a batch norm and a Relu.
#include "deform_conv/tool/nodes.h"
#include "operator/plugin_node.h"
#include "plan/rewrites/constants.h"
#include "target/verdict.h"

namespace plugsmith::deform_conv {
namespace {

using model::Array;

/// Some consecutive channels of a tensor.
struct Channels {
  std::string tensor;
  int64_t first;
  int64_t end;

  bool operator==(const Channels&) const = default;
};

int64_t channels_of(const model::Scope::Tensor& tensor) {
  return tensor.type.rank() == 4 ? tensor.type.extents()[1] : -1;
}

bool is_channel_axis(int64_t axis) { return axis == 1 || axis == -3; }

std::optional<int64_t> start_of_slice(const model::Site& site) {
  const auto only = [&](int input) -> std::optional<int64_t> {
    const std::optional<Array> values = site.known(input);
    return values && values->size() == 1 ? std::optional(values->integer(0)) : std::nullopt;
  };
  const std::optional<int64_t> start = only(1);
  if (!start || !is_channel_axis(only(3).value_or(0)) || (model::has_input(*site.node, 4) && only(4) != 1)) {
    return std::nullopt;
  }
  return *start < 0 ? *start + channels_of(site.input(0)) : *start;
}

/// Looks back through Split, Slice, and a Concat of neighbours.
Channels origin_of(const model::Scope& scope, const std::string& name) {
  Channels own{name, 0, channels_of(scope.find(name))};
  const std::optional<size_t> producer = scope.producer(name);
  if (!producer || own.end < 0) {
    return own;
  }
  const model::Site& site = scope.site(*producer);
  const onnx::NodeProto& node = *site.node;
  const bool is_across =
      model::is_standard(node, "Concat Split") && is_channel_axis(model::int_attribute(node, "axis", 0));
  std::optional<int64_t> start = model::is_standard(node, "Slice") ? start_of_slice(site) : std::nullopt;
  if (is_across) {
    start = 0;
    for (int output = 0; node.output(output) != name; ++output) {
      *start += channels_of(site.output(output));
    }
  }
  if (!start) {
    return own;
  }
  Channels whole = origin_of(scope, node.input(0));
  for (int input = 1; node.op_type() == "Concat" && input < node.input_size(); ++input) {
    const Channels next = origin_of(scope, node.input(input));
    if (next.tensor != whole.tensor || next.first != std::exchange(whole.end, next.end)) {
      return own;
    }
  }
  return {whole.tensor, whole.first + *start, whole.first + *start + own.end};
}

class Fusion {
 public:
  Fusion(plan::Planning& planning, plan::Constants& constants, size_t index, const ConvolutionNode& tuned)
      : planning_(planning),
        graph_(planning.graph),
        constants_(constants),
        site_(graph_.sites()[index]),
        scope_(*site_.scope),
        op_(tuned.op),
        inputs_(tuned.pick_operands(std::vector(site_.node->input().begin(), site_.node->input().end()))),
        sites_{index},
        output_(site_.node->output(0)) {
    std::erase(inputs_, "");
    take_mask();
    take_normalization();
    take_activation();
  }

  bool pays() const { return sites_.size() > 1; }

  void write(const plan::Diagnosis& diagnosis) {
    onnx::NodeProto node = model::make_node(DeformConv::kName, inputs_, {output_});
    node.set_domain(model::kPluginDomain);
    node.set_name(graph_.node_names.fresh(model::label_of(*site_.node) + "_fused"));
    op::write_attributes(op_.attributes(), node);
    graph_.add(sites_[0], std::move(node), sites_);
    for (const size_t index : sites_) {
      graph_.remove(index);
      plan::Diagnosis& own =
          planning_.diagnoses.emplace_back(index == sites_[0] ? diagnosis : plan::diagnosis_of(graph_.sites()[index]));
      own.remedy = diagnosis.remedy;
      own.plugin = diagnosis.plugin;
    }
  }

 private:
  /// The tensor's only reader, if it is of those types and may be taken.
  std::optional<size_t> fusible_reader(const std::string& name, std::string_view op_types) const {
    const std::vector<size_t>& readers = scope_.readers(name);
    const bool is_fusible = readers.size() == 1 && !scope_.is_output(name) && may_take(readers[0], op_types) &&
                            scope_.site(readers[0]).node->input(0) == name;
    return is_fusible ? std::optional(readers[0]) : std::nullopt;
  }

  bool may_take(size_t index, std::string_view op_types) const {
    const onnx::NodeProto& node = *scope_.site(index).node;
    return model::is_standard(node, op_types) && node.output_size() == 1 && planning_.options.optimizes(node) &&
           !target::is_held_to_float32(node);
  }

  void take_mask() {
    const std::optional<size_t> sigmoid = op_.has_mask ? scope_.producer(inputs_.back()) : std::nullopt;
    if (!sigmoid || !may_take(*sigmoid, "Sigmoid") || scope_.readers(inputs_.back()).size() > 1 ||
        scope_.is_output(inputs_.back())) {
      return;
    }
    const Channels offsets = origin_of(scope_, inputs_[2]);
    const int64_t third = offsets.end / 2;
    if (offsets.first == 0 && channels_of(scope_.find(offsets.tensor)) == 3 * third &&
        origin_of(scope_, scope_.site(*sigmoid).node->input(0)) == Channels{offsets.tensor, 2 * third, 3 * third}) {
      inputs_[2] = offsets.tensor;
      inputs_.pop_back();
      op_.has_mask = false;
      op_.has_joined_mask = true;
      sites_.push_back(*sigmoid);
    }
  }

  /// It is folded into the weights and the bias.
  void take_normalization() {
    const std::optional<size_t> reader = fusible_reader(output_, "BatchNormalization");
    std::optional<Array> weights = reader ? constants_.of(sites_[0], inputs_[1]) : std::nullopt;
    if (!weights || weights->size() == 0) {
      return;
    }
    std::optional<Array> bias =
        op_.has_bias ? constants_.of(sites_[0], inputs_[3]) : Array::zeros(weights->element, {weights->extents[0]});
    if (!bias || !constants_.fold_normalization(*reader, *weights, *bias)) {
      return;
    }
    inputs_[1] = add_weights("_weights", *weights);
    if (!std::exchange(op_.has_bias, true)) {
      inputs_.emplace(inputs_.begin() + 3);
    }
    inputs_[3] = add_weights("_bias", *bias);
    take(*reader);
  }

  void take_activation() {
    const std::optional<size_t> reader = fusible_reader(output_, "LeakyRelu Relu");
    if (reader) {
      const onnx::NodeProto& node = *scope_.site(*reader).node;
      op_.negative_slope = node.op_type() == "Relu" ? 0 : model::float_attribute(node, "alpha", 0.01F);
      take(*reader);
    }
  }

  void take(size_t reader) {
    sites_.push_back(reader);
    output_ = scope_.site(reader).node->output(0);
  }

  std::string add_weights(const std::string& suffix, const Array& values) {
    std::string name = graph_.tensor_names.fresh(site_.node->output(0) + suffix);
    graph_.add_initializer(graph_.edit_scope(sites_[0]), name, model::tensor_of(values));
    return name;
  }

  plan::Planning& planning_;
  model::Graph& graph_;
  plan::Constants& constants_;
  const model::Site& site_;
  const model::Scope& scope_;
  DeformConv op_;
  std::vector<std::string> inputs_;  ///< In the plugin's order
  std::vector<size_t> sites_;        ///< The convolution's comes first.
  std::string output_;
};

}  // namespace

bool fuse_neighbours(plan::Planning& planning, const plan::Examination& found) {
  plan::Constants constants(planning.graph, planning.options);
  bool has_changed = false;
  for (const auto& [index, tuned] : found.operators) {
    const auto* convolution = dynamic_cast<const ConvolutionNode*>(tuned.get());
    if (convolution == nullptr || planning.graph.node(index).domain() == model::kPluginDomain) {
      continue;
    }
    if (Fusion fusion(planning, constants, index, *convolution); fusion.pays()) {
      fusion.write(found.diagnoses.at(index));
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace plugsmith::deform_conv
