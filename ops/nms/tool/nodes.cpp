#include "nms/tool/nodes.h"

#include "model/graph.h"
#include "nms/tool/reference.h"
#include "operator/tuned_support.h"

namespace plugsmith::nms {
namespace {

using model::Array;
using model::Extents;
using model::Type;
using Proto = onnx::TensorProto;

/// Images, classes and boxes. The last two have several tiles of boxes, and lists that are sorted by merging.
const std::vector<Extents> kNmsExtents = {{1, 3, 37}, {2, 4, 38}, {1, 1, 1}, {3, 5, 9}, {2, 4, 520}, {1, 1, 2100}};

/// Near enough to each other that many overlap. Whole corners keep every area exact, so that no rounding decides a
/// pair.
Array sample_boxes(const Options& options, const Type& type, const Extents& extents, int64_t boxes_of_image,
                   std::mt19937& random) {
  Array boxes = op::random_array(type, extents, 3, random);
  const int64_t side = std::clamp<int64_t>(std::lround(3 * std::sqrt(boxes_of_image)), 24, 200);
  const bool has_sizes = options.boxes == Boxes::kCentres || columns_of(options.boxes) == 5;
  for (int64_t row = 0, count = boxes.size(); row < count; row += extents.back()) {
    for (const int64_t at : {row, row + 1}) {
      const auto place = static_cast<double>(random() % side);
      boxes.set(at, place);
      boxes.set(at + 2, (has_sizes ? 0 : place) + static_cast<double>(8 + random() % 16));
    }
  }
  return boxes;
}

/// As with a detector, few of many pass the threshold.
Array sample_scores(float threshold, const Type& type, const Extents& extents, std::mt19937& random) {
  constexpr double kMostPassing = 4000;
  Array scores = op::random_array(type, extents, 1, random);
  std::bernoulli_distribution passes(std::min(0.75, kMostPassing / static_cast<double>(scores.size())));
  const double middle = std::abs(threshold) < 100 ? threshold : 0;
  for (int64_t index = 0, count = scores.size(); index < count; ++index) {
    scores.set(index, middle + std::abs(scores.get(index)) * (passes(random) ? 1 : -1));
  }
  return scores;
}

Array sample_scalar(const Type& type, model::Element usual, double value) {
  Array scalar =
      Array::zeros(type.element() != Proto::UNDEFINED ? type.element() : usual, Extents(type.rank().value_or(1), 1));
  scalar.set(0, value);
  return scalar;
}

int32_t limit_in(const Array& scalar, int32_t bound) {
  return static_cast<int32_t>(std::clamp<int64_t>(scalar.integer(0), 0, bound));
}

}  // namespace

std::vector<Type> NmsNode::present(const std::vector<Type>& inputs) const {
  std::vector<Type> own;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (std::ssize(inputs) != node_.input_size() || model::has_input(node_, index)) {
      own.push_back(inputs[index]);
    }
  }
  return own;
}

/// A constant limit bounds the output, and with it the memory of all that follows.
void NmsNode::bind(const model::Site& site) {
  const std::optional<Array> limit = op.has(Nms::kMostPerClass) ? site.constant(2) : std::nullopt;
  if (limit && limit->size() == 1 && !model::is_float(limit->element)) {
    op.options.most_per_class = limit_in(*limit, INT32_MAX);
  }
}

std::optional<std::string> NmsNode::adapt(const std::vector<Type>& inputs) {
  op.fp32_boxes = inputs[0].element() == Proto::FLOAT;
  return std::nullopt;
}

/// The outputs' ranks are known even where the inputs' are not, as is usual after a detector's reshapes.
std::vector<onnx::TypeProto> NmsNode::infer(const std::vector<Type>& inputs) const {
  std::vector<onnx::TypeProto> outputs = Tuned::infer(present(inputs));
  if (!Type(outputs.data()).rank()) {
    outputs[0] = model::tensor_type(Proto::INT64, op.listing == Listing::kIndices ? Extents{-1} : Extents{-1, 3});
    std::fill(outputs.begin() + 1, outputs.end(), model::tensor_type(Proto::INT32, {}));
  }
  return outputs;
}

/// The node itself, and the plugin's size tensor.
std::optional<onnx::FunctionProto> NmsNode::definition(int opset, const std::vector<Type>& /*inputs*/) const {
  if (op.listing == Listing::kPadded || node_.domain() == model::kPluginDomain) {
    return std::nullopt;
  }
  onnx::FunctionProto function = op::parse_function(std::max(opset, 10), "() => (kept, count)", R"(
      kept = Placeholder ()
      extents = Shape (kept)
      first = Constant <value = int64 {0}> ()
      rows = Gather (extents, first)
      count = Cast <to = 6> (rows))");
  onnx::NodeProto& call = *function.mutable_node(0);
  call.set_op_type(node_.op_type());
  call.set_domain(node_.domain());
  *call.mutable_attribute() = node_.attribute();
  for (int index = 0; index < node_.input_size(); ++index) {
    call.add_input(model::has_input(node_, index) ? *function.add_input() = fmt::format("input{}", index) : "");
  }
  model::import_opset(*function.mutable_opset_import(), node_.domain(), 1);
  return function;
}

std::vector<Extents> NmsNode::sample_extents(const std::vector<Type>& /*inputs*/) const { return kNmsExtents; }

std::vector<Array> NmsNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const {
  const bool is_single = op.listing == Listing::kIndices;
  const int64_t count = recipe.extent(2, inputs[0], is_single ? 0 : 1, inputs[1], is_single ? 0 : 2);
  Extents boxes = {count, columns_of(op.options.boxes)};
  Extents scores = {count};
  if (!is_single) {
    boxes.insert(boxes.begin(), recipe.extent(0, inputs[0], 0, inputs[1], 0));
    scores.insert(scores.begin(), {boxes[0], recipe.extent(1, inputs[1], 1)});
  }
  std::vector<Array> arrays = {sample_boxes(op.options, inputs[0], boxes, count, random),
                               sample_scores(op.options.score_threshold, inputs[1], scores, random)};
  const std::vector<Type> own = present(inputs);
  for (const auto& [scalar, value] :
       {std::pair<Nms::Scalar, double>(Nms::kMostPerClass, std::min(op.options.most_per_class, 1000)),
        {Nms::kIouThreshold, 0.4},
        {Nms::kScoreThreshold, 0.125}}) {
    if (op.has(scalar)) {
      arrays.push_back(
          sample_scalar(own[arrays.size()], scalar == Nms::kMostPerClass ? Proto::INT64 : Proto::FLOAT, value));
    }
  }
  return arrays;
}

bool NmsNode::undefined_for(const std::vector<Array>& inputs) const {
  return op::has_value_beyond(inputs[0], 1e18) ||
         std::ranges::any_of(op::values_of(inputs[1]), [](double score) { return std::isnan(score); });
}

std::vector<Array> NmsNode::reference(const std::vector<Array>& inputs) const {
  Options options = op.options;
  auto scalar = inputs.begin() + 2;
  options.most_per_class =
      op.has(Nms::kMostPerClass) ? limit_in(*scalar++, options.most_per_class) : options.most_per_class;
  options.iou_threshold = op.has(Nms::kIouThreshold) ? static_cast<float>(scalar++->get(0)) : options.iou_threshold;
  options.score_threshold = op.has(Nms::kScoreThreshold) ? static_cast<float>(scalar->get(0)) : options.score_threshold;
  options.has_score_threshold |= op.has(Nms::kScoreThreshold);

  const bool is_single = op.listing == Listing::kIndices;
  const Extents lines = is_single ? Extents{1, 1, inputs[1].size()} : inputs[1].extents;
  std::vector<int64_t> rows = reference_list(
      options, op.listing, {lines[0], lines[1], lines[2], op::values_of(inputs[0]), op::values_of(inputs[1])});
  if (op.listing == Listing::kPadded) {
    rows.resize(3 * lines[0] * lines[1] * most_kept(op.options, lines[2]).value(), -1);
  }
  const Extents extents = is_single ? Extents{std::ssize(rows)} : Extents{std::ssize(rows) / 3, 3};
  std::vector<Array> outputs = {model::integer_array(extents, rows)};
  if (op.listing != Listing::kPadded) {
    outputs.push_back(model::integer_array({}, {extents[0]}, Proto::INT32));
  }
  return outputs;
}

std::optional<std::string> BatchedNmsNode::adapt(const std::vector<Type>& inputs) {
  op.fp32_boxes = inputs[0].element() == Proto::FLOAT;
  return std::nullopt;
}

std::vector<Extents> BatchedNmsNode::sample_extents(const std::vector<Type>& /*inputs*/) const { return kNmsExtents; }

std::vector<Array> BatchedNmsNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                          std::mt19937& random) const {
  const int64_t images = recipe.extent(0, inputs[0], 0, inputs[1], 0);
  const int64_t count = recipe.extent(2, inputs[0], 1, inputs[1], 1);
  const int64_t variants = op::known_extent_or(inputs[0], 2, 1);
  const int64_t classes = op.classes > 0 ? op.classes : variants > 1 ? variants : recipe.extent(1, inputs[1], 2);
  return {sample_boxes(op.options, inputs[0], {images, count, variants, columns_of(op.options.boxes)}, count, random),
          sample_scores(op.options.score_threshold, inputs[1], {images, count, classes}, random)};
}

std::vector<Array> BatchedNmsNode::reference(const std::vector<Array>& inputs) const {
  const Extents& scores = inputs[1].extents;
  const auto [detections, labels, places] =
      reference_detections(op, {scores[0], scores[2], scores[1], op::values_of(inputs[0]), op::values_of(inputs[1]),
                                inputs[0].extents[2] != 1, true});
  std::vector<Array> outputs = {op::array_of({scores[0], op.keep_top_k, columns_of(op.options.boxes) + 1}, detections),
                                op::array_of({scores[0], op.keep_top_k}, labels).converted(Proto::INT32),
                                op::array_of({scores[0], op.keep_top_k}, places).converted(Proto::INT32)};
  outputs.resize(op.return_index ? 3 : 2);
  return outputs;
}

std::optional<std::string> DetectNode::adapt(const std::vector<Type>& inputs) {
  op.fp32_boxes = inputs[0].element() == Proto::FLOAT;
  return std::nullopt;
}

std::vector<Extents> DetectNode::sample_extents(const std::vector<Type>& /*inputs*/) const { return kNmsExtents; }

/// With anchors, those are the boxes, and the first input moves them a little.
std::vector<Array> DetectNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                      std::mt19937& random) const {
  Extents boxes = {recipe.extent(0, inputs[0], 0, inputs[1], 0), recipe.extent(2, inputs[0], 1, inputs[1], 1),
                   columns_of(op.options.boxes)};
  const Extents anchors = {op.has_anchors && op::known_extent_or(inputs[2], 0, 0) == 1 ? 1 : boxes[0], boxes[1], 4};
  const int64_t variants = inputs[0].rank() == 4 ? op::known_extent_or(inputs[0], 2, 1) : 1;
  Extents scores = {boxes[0], boxes[1], variants > 1 ? variants : recipe.extent(1, inputs[1], 2)};
  scores.resize(inputs[1].rank().value_or(3), 1);
  if (inputs[0].rank() == 4) {
    boxes.insert(boxes.begin() + 2, variants);
  }
  std::vector<Array> arrays = {op.has_anchors ? op::random_array(inputs[0], boxes, 0.2, random)
                                              : sample_boxes(op.options, inputs[0], boxes, boxes[1], random),
                               sample_scores(op.options.score_threshold, inputs[1], scores, random)};
  if (op.has_anchors) {
    arrays.push_back(sample_boxes(op.options, inputs[2], anchors, boxes[1], random));
  }
  return arrays;
}

}  // namespace plugsmith::nms
