// The plugins of sparse convolution: their attributes, types and shapes. docs/sparse.md describes them for users.
//
// Tensors of sites have a fixed number of rows. How many are in use is an int32 [1] tensor, the count, which never
// leaves the device.
#pragma once

#include <vector>

#include "plugsmith/operator.h"
#include "sparse/attributes.h"
#include "sparse/problem.h"

namespace plugsmith::sparse {

constexpr DataType kInt32 = DataType::kInt32;

inline Status check_count(const Shape& count) {
  return count.rank() == 1 && !differ(count[0], 1) ? Status()
                                                   : Status::error("a count must be [1], but is ", count.text());
}

inline Status check_sites(const Shape& indices, const Shape& count, const List& extents) {
  if (indices.rank() != 2 || differ(indices[1], static_cast<int64_t>(extents.size()) + 1)) {
    return Status::error("the indices of a ", extents.size(), "-D grid must be [n,", extents.size() + 1, "], but are ",
                         indices.text());
  }
  return check_count(count);
}

inline Status check_map_size(const Dim& rows, const Dim& taps) {
  const Dim entries = rows * taps;
  return entries.known() && entries.value() > kMostMapEntries
             ? Status::error("rows times taps must be at most 2^30, but is ", entries.value())
             : Status();
}

/// Kernels find a row by a 32-bit offset, after padding it to whole chunks.
inline Status check_features(const Shape& features) {
  const Dim elements = features[0] * (features[1] + 2 * kTile);
  return elements.known() && elements.value() > INT32_MAX
             ? Status::error("the features must have fewer than 2^31 elements, but are ", features.text())
             : Status();
}

inline Status check_layer(const Shape& features, const Shape& map, const Shape& count) {
  if (features.rank() != 2 || map.rank() != 2) {
    return Status::error("the features must be [n,channels] and the map [taps,m], but they are ", features.text(),
                         " and ", map.text());
  }
  PLUGSMITH_TRY(check_features(features));
  PLUGSMITH_TRY(check_map_size(map[1], map[0]));
  return check_count(count);
}

template <class T>
const T* input_of(const Call& call, int index) {
  return static_cast<const T*>(call.inputs[index].data);
}

inline int32_t* integers_of(const Call& call, int output) { return static_cast<int32_t*>(call.outputs[output].data); }

/// The indices are input `first`, and their count is the next.
inline Sites sites_of(const Call& call, int first, const Lattice& lattice) {
  return {input_of<int32_t>(call, first), input_of<int32_t>(call, first + 1),
          static_cast<int32_t>(call.inputs[first].extent(0)), lattice};
}

/// The first three inputs are the features, the map and the count.
inline Layer layer_of(const Call& call) {
  const Input& features = call.inputs[0];
  const Input& map = call.inputs[1];
  return {features.type,
          features.data,
          static_cast<int32_t>(features.extent(0)),
          static_cast<int>(features.extent(1)),
          input_of<int32_t>(call, 1),
          static_cast<int>(map.extent(0)),
          input_of<int32_t>(call, 2),
          static_cast<int32_t>(map.extent(1)),
          call.outputs[0].data,
          call.stream};
}

/// What both kinds of map are given.
struct MapOperator : Operator {
  int32_t batch_size = 1;
  List input_shape;
  List output_shape;
  WindowLists window;
  bool transposed = false;

  std::vector<Attribute> attributes() {
    return {{"batch_size", &batch_size},           {"input_shape", &input_shape, true},
            {"output_shape", &output_shape, true}, {"kernel_size", &window.size, true},
            {"stride", &window.stride, true},      {"padding", &window.padding, true},
            {"dilation", &window.dilation, true},  {"transposed", &transposed}};
  }

  Status validate() const {
    PLUGSMITH_TRY(check_lattice("input_shape", batch_size, input_shape));
    PLUGSMITH_TRY(check_list("output_shape", output_shape, input_shape.size(), 1));
    PLUGSMITH_TRY(check_lattice("output_shape", batch_size, output_shape));
    return window.check(transposed ? input_shape : output_shape);
  }

  Lattice input_lattice() const { return lattice_of(batch_size, input_shape); }
  Lattice output_lattice() const { return lattice_of(batch_size, output_shape); }
  int taps() const { return window.window().taps(); }
};

/// The map of a submanifold or inverse layer, from (input indices, count, output indices, count).
struct LookUp : MapOperator {
  static constexpr const char* kName = "PlugsmithSparseLookUp";

  std::vector<Signature> signatures() const { return {{{kInt32, kInt32, kInt32, kInt32}, {kInt32}}}; }

  Status shapes(Shapes& shapes) const {
    PLUGSMITH_TRY(check_sites(shapes.inputs[0], shapes.inputs[1], input_shape));
    PLUGSMITH_TRY(check_sites(shapes.inputs[2], shapes.inputs[3], output_shape));
    PLUGSMITH_TRY(check_map_size(max(shapes.inputs[0][0], shapes.inputs[2][0]), taps()));
    shapes.outputs[0] = {taps(), shapes.inputs[2][0]};
    return {};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    plan.add<int64_t>(TreePlan(input_lattice()).scratch_words(shapes.inputs[0][0]));
  }

  Status enqueue(const Call& call) const {
    return run(Lookup{sites_of(call, 0, input_lattice()), sites_of(call, 2, output_lattice()), window.window(),
                      transposed, integers_of(call, 0), call.buffer<int64_t>(0), call.stream});
  }
};

/// The sites of a strided or transposed layer: (indices, count) give (indices, count, overflow, map). With an inner
/// kernel, a fifth output is the map of submanifold layers on the new sites, which comes from the same index.
struct Resample : MapOperator {
  static constexpr const char* kName = "PlugsmithSparseResample";

  int32_t capacity = 0;
  List inner_size;
  List inner_dilation;

  std::vector<Attribute> attributes() {
    std::vector<Attribute> all = MapOperator::attributes();
    all.insert(
        all.end(),
        {{"capacity", &capacity, true}, {"inner_kernel_size", &inner_size}, {"inner_dilation", &inner_dilation}});
    return all;
  }

  bool has_inner() const { return !inner_size.empty(); }
  Window inner_window() const { return centred_window(inner_size, inner_dilation); }

  Status validate() const {
    PLUGSMITH_TRY(MapOperator::validate());
    PLUGSMITH_TRY(check_list("capacity", {capacity}, 1, 1));
    return has_inner() ? WindowLists::centred(inner_size, inner_dilation).check(output_shape) : Status();
  }

  std::vector<Signature> signatures() const {
    return {{{kInt32, kInt32}, std::vector<DataType>(has_inner() ? 5 : 4, kInt32)}};
  }

  Status shapes(Shapes& shapes) const {
    PLUGSMITH_TRY(check_sites(shapes.inputs[0], shapes.inputs[1], input_shape));
    const Dim& given = shapes.inputs[0][0];
    const Dim rows =
        min(given * (transposed ? taps() : window.reach()), std::min<int64_t>(capacity, output_lattice().cells()));
    PLUGSMITH_TRY(check_map_size(max(given, rows), taps()));
    shapes.outputs[0] = {rows, static_cast<int64_t>(output_shape.size()) + 1};
    shapes.outputs[1] = shapes.outputs[2] = {1};
    shapes.outputs[3] = {taps(), rows};
    if (has_inner()) {
      shapes.outputs[4] = {inner_window().taps(), rows};
    }
    return check_map_size(rows, inner_window().taps());
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    plan.add<int64_t>(TreePlan(output_lattice()).scratch_words(shapes.outputs[0][0]));
  }

  Status enqueue(const Call& call) const {
    return run(Resampling{sites_of(call, 0, input_lattice()), output_lattice(), window.window(), transposed,
                          static_cast<int32_t>(call.outputs[0].extent(0)), integers_of(call, 0), integers_of(call, 1),
                          integers_of(call, 2), integers_of(call, 3), inner_window(),
                          has_inner() ? integers_of(call, 4) : nullptr, call.buffer<int64_t>(0), call.stream});
  }
};

/// (features [n,inputs], map, count, weights, float32 affine [2,outputs], residual [m,outputs]?) give [m,outputs].
struct Conv : Operator {
  static constexpr const char* kName = "PlugsmithSparseConv";
  static constexpr int64_t kMostChannels = 1 << 16;

  Activation activation = Activation::kNone;
  float alpha = 0;
  bool residual = false;
  bool packed = false;  ///< The weights are float16 as in packing.h, and not [outputs, taps..., inputs].

  std::vector<Attribute> attributes() {
    return {{"activation", Choice(&activation, {"none", "relu", "sigmoid", "leaky_relu"})},
            {"alpha", &alpha},
            {"residual", &residual},
            {"packed", &packed}};
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> signatures;
    for (const DataType type : {DataType::kFloat16, DataType::kFloat32}) {
      if (type == DataType::kFloat16 || !packed) {
        signatures.push_back({{type, kInt32, kInt32, type, DataType::kFloat32, type}, {type}});
        signatures.back().inputs.resize(residual ? 6 : 5);
      }
    }
    return signatures;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& map = shapes.inputs[1];
    const Shape& affine = shapes.inputs[4];
    PLUGSMITH_TRY(check_layer(shapes.inputs[0], map, shapes.inputs[2]));
    if (affine.rank() != 2 || differ(affine[0], 2)) {
      return Status::error("the scales and biases must be [2,channels], but are ", affine.text());
    }
    PLUGSMITH_TRY(check_weights(shapes.inputs[3], map[0], shapes.inputs[0][1], affine[1]));
    shapes.outputs[0] = {map[1], affine[1]};
    const Shape& added = shapes.inputs.back();
    if (residual && (added.rank() != 2 || differ(added[0], map[1]) || differ(added[1], affine[1]))) {
      return Status::error("the residual must be ", shapes.outputs[0].text(), ", but is ", added.text());
    }
    return {};
  }

  /// Float16 operands are copied if they are not as the tensor cores' kernel needs them.
  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const Shape& features = shapes.inputs[0];
    const Dim inputs = choose(less(kTile, features[1]), ceil_div(features[1], 2 * kTile) * 2 * kTile, kTile);
    plan.add<Half>(features[0] * inputs * less(features[1], inputs));
    plan.add<Half>(packed ? 0 : shapes.inputs[1][0] * inputs * (shapes.inputs[4][1] + 63));
  }

  Status enqueue(const Call& call) const {
    return run(Convolution{layer_of(call), static_cast<int>(call.outputs[0].extent(1)), call.inputs[3].data, packed,
                           input_of<float>(call, 4), residual ? call.inputs[5].data : nullptr, activation, alpha,
                           call.buffer<Half>(0), call.buffer<Half>(1)});
  }

 private:
  Status check_weights(const Shape& weights, const Dim& taps, const Dim& inputs, const Dim& outputs) const {
    if (!taps.known() || !inputs.known() || !outputs.known()) {
      return {};
    }
    const Packing packing{static_cast<int>(taps.value()), static_cast<int>(inputs.value()),
                          static_cast<int>(outputs.value())};
    if (std::min({taps.value(), inputs.value(), outputs.value()}) < 1 ||
        std::max({taps.value(), inputs.value(), outputs.value()}) > kMostChannels || packing.size() > INT32_MAX) {
      return Status::error("a layer must have 1 to 2^16 taps and channels, and fewer than 2^31 weights, but this has ",
                           taps.value(), " taps from ", inputs.value(), " to ", outputs.value(), " channels");
    }
    const bool fits = packed ? !differ(weights.volume(), packing.size())
                             : weights.rank() >= 2 && !differ(weights[0], outputs) &&
                                   !differ(weights[weights.rank() - 1], inputs) &&
                                   !differ(weights.volume(1), taps * inputs);
    return fits ? Status()
                : Status::error("the weights must be for ", taps.value(), " taps from ", inputs.value(), " to ",
                                outputs.value(), " channels, but are ", weights.text());
  }
};

inline std::vector<Signature> row_signatures() {
  return {{{DataType::kFloat16, kInt32, kInt32}, {DataType::kFloat16}},
          {{DataType::kFloat32, kInt32, kInt32}, {DataType::kFloat32}}};
}

/// (features [n,channels], map, count) give [m,channels].
struct MaxPool : Operator {
  static constexpr const char* kName = "PlugsmithSparseMaxPool";

  std::vector<Signature> signatures() const { return row_signatures(); }

  Status shapes(Shapes& shapes) const {
    PLUGSMITH_TRY(check_layer(shapes.inputs[0], shapes.inputs[1], shapes.inputs[2]));
    shapes.outputs[0] = {shapes.inputs[1][1], shapes.inputs[0][1]};
    return {};
  }

  Status enqueue(const Call& call) const { return run_max_pool(layer_of(call)); }
};

/// (features, indices, count) give the dense tensor [batch, channels, spatial...], transposed by `order`, and then
/// reshaped to `shape`.
struct Densify : Operator {
  static constexpr const char* kName = "PlugsmithSparseDensify";

  int32_t batch_size = 1;
  List spatial_shape;
  List order;
  std::vector<int64_t> shape;

  std::vector<Attribute> attributes() {
    return {{"batch_size", &batch_size},
            {"spatial_shape", &spatial_shape, true},
            {"order", &order, true},
            {"shape", &shape, true}};
  }

  Status validate() const {
    PLUGSMITH_TRY(check_lattice("spatial_shape", batch_size, spatial_shape));
    List axes(spatial_shape.size() + 2);
    std::iota(axes.begin(), axes.end(), 0);
    if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
      return Status::error("attribute \"order\" must name each of the ", axes.size(), " axes once");
    }
    double elements = shape.size() <= kMaxRank ? 1 : 0;
    std::for_each(shape.begin(), shape.end(), [&](int64_t extent) { elements *= std::max<int64_t>(extent, 0); });
    return elements > 0 && elements < kMostKeys && static_cast<int64_t>(elements) % lattice().cells() == 0
               ? Status()
               : Status::error("attribute \"shape\" must have up to 8 extents, which hold whole channels of ",
                               lattice().cells(), " cells");
  }

  Lattice lattice() const { return lattice_of(batch_size, spatial_shape); }
  std::vector<Signature> signatures() const { return row_signatures(); }

  Status shapes(Shapes& shapes) const {
    const Shape& features = shapes.inputs[0];
    PLUGSMITH_TRY(check_sites(shapes.inputs[1], shapes.inputs[2], spatial_shape));
    Shape& output = shapes.outputs[0] = {};
    std::for_each(shape.begin(), shape.end(), [&](int64_t extent) { output.push_back(extent); });
    const int64_t channels = output.volume().value() / lattice().cells();
    if (features.rank() != 2 || differ(features[1], channels)) {
      return Status::error("the features must be [n,", channels, "], but are ", features.text());
    }
    PLUGSMITH_TRY(check_features(features));
    return check_map_size(shapes.inputs[1][0], 1);
  }

  void workspace(const Shapes& /*shapes*/, WorkspacePlan& plan) const { plan.add<uint32_t>(lattice().cells()); }

  Status enqueue(const Call& call) const {
    const Input& features = call.inputs[0];
    Densification problem{features.type, sites_of(call, 1, lattice()), features.data,
                          static_cast<int>(features.extent(1))};
    problem.sites.rows = static_cast<int32_t>(std::min<int64_t>(problem.sites.rows, features.extent(0)));
    int64_t stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (*axis == 1) {
        problem.inner = stride;
      } else {
        problem.strides[*axis == 0 ? 0 : *axis - 1 + kAxes - spatial_shape.size()] = stride;
        stride *= *axis == 0 ? batch_size : spatial_shape[*axis - 2];
      }
    }
    problem.output = call.outputs[0].data;
    problem.owners = call.buffer<uint32_t>(0);
    problem.stream = call.stream;
    return run(problem);
  }
};

/// (rows, count) give the rows that are in use, and their number as a size tensor. One that `follows` has indices that
/// are trimmed already as a third input, and no size tensor, so that TensorRT knows the two lengths to be equal.
struct Trim : Operator {
  static constexpr const char* kName = "PlugsmithSparseTrim";

  bool follows = false;

  std::vector<Attribute> attributes() { return {{"follows", &follows}}; }

  std::vector<Signature> signatures() const {
    std::vector<Signature> signatures;
    for (const DataType type : {DataType::kFloat16, DataType::kFloat32, kInt32}) {
      signatures.push_back(follows ? Signature{{type, kInt32, kInt32}, {type}}
                                   : Signature{{type, kInt32}, {type, kInt32}});
    }
    return signatures;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& rows = shapes.inputs[0];
    if (rows.rank() == 0 || (follows && shapes.inputs[2].rank() == 0)) {
      return Status::error("the inputs must have rows, but one is a scalar");
    }
    PLUGSMITH_TRY(check_map_size(rows[0], 1));
    shapes.outputs[0] = rows;
    shapes.outputs[0][0] = follows ? shapes.inputs[2][0] : shapes.data_dependent(1, ceil_div(rows[0], 2), rows[0]);
    return check_count(shapes.inputs[1]);
  }

  Status enqueue(const Call& call) const {
    const Input& input = call.inputs[0];
    return run(Trimming{input.data, input_of<int32_t>(call, 1),
                        static_cast<int32_t>(std::min(input.extent(0), call.outputs[0].extent(0))),
                        input.shape.volume(1).value() * static_cast<int64_t>(size_of(input.type)), call.outputs[0].data,
                        follows ? nullptr : integers_of(call, 1), call.stream});
  }
};

}  // namespace plugsmith::sparse
