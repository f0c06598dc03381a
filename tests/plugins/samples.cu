// A library of small operators that between them use every feature of the sdk.
#include "plugsmith/device.h"
#include "plugsmith/tensorrt/library.h"

namespace {

using namespace plugsmith;

constexpr int kThreads = 64;

Launch over(int64_t count, const Call& call) { return {dim3(divide_up(count, kThreads)), kThreads, 0, call.stream}; }

__global__ void affine(const float* input, float* output, int64_t count, float factor, float shift) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index < count) {
    output[index] = input[index] * factor + shift;
  }
}

/// Attributes, tactics and a workspace: x * scale + shift, in one pass or in two.
struct Scale : Operator {
  static constexpr const char* kName = "SampleScale";
  float scale = 1;
  int64_t shift = 0;

  std::vector<Attribute> attributes() { return {{"scale", &scale, true}, {"shift", &shift}}; }
  std::vector<Signature> signatures() const { return {{{DataType::kFloat32}, {DataType::kFloat32}}}; }
  Status shapes(Shapes& shapes) const {
    shapes.outputs[0] = shapes.inputs[0];
    return {};
  }
  void workspace(const Shapes& shapes, WorkspacePlan& plan) const { plan.add<float>(shapes.inputs[0].volume()); }
  int tactics() const { return 2; }

  Status enqueue(const Call& call) const {
    const int64_t count = call.inputs[0].size();
    const auto* input = static_cast<const float*>(call.inputs[0].data);
    auto* output = static_cast<float*>(call.outputs[0].data);
    if (call.tactic == 2) {
      return launch(affine, over(count, call), input, output, count, scale, static_cast<float>(shift));
    }
    PLUGSMITH_TRY(launch(affine, over(count, call), input, call.buffer<float>(0), count, scale, 0.0F));
    return launch(affine, over(count, call), call.buffer<float>(0), output, count, 1.0F, static_cast<float>(shift));
  }
};

__global__ void spread(View<const float, 0> value, View<float, 2> output) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index < output.size()) {
    output(index / output.extent(1), index % output.extent(1)) = value();
  }
}

/// A shape input: a scalar and (rows, columns) give [rows, 2 * columns + 1] copies of the scalar.
struct Fill : Operator {
  static constexpr const char* kName = "SampleFill";

  std::vector<Signature> signatures() const { return {{{DataType::kFloat32}, {DataType::kFloat32}}}; }
  int shape_inputs() const { return 1; }
  Status shapes(Shapes& shapes) const {
    shapes.outputs[0] = {shapes.values[0][0], 2 * shapes.values[0][1] + 1};
    return {};
  }
  Status enqueue(const Call& call) const {
    return launch(spread, over(call.outputs[0].size(), call), call.inputs[0].view<float, 0>(),
                  call.outputs[0].view<float, 2>());
  }
};

__global__ void keep_positive(View<const float, 1> input, View<float, 1> kept, View<int32_t, 0> count) {
  count() = 0;
  for (int64_t index = 0; index < input.extent(0); ++index) {
    if (input(index) > 0) {
      kept(count()++) = input(index);
    }
  }
}

/// A size tensor: the positive elements of a vector, and their number.
struct Positive : Operator {
  static constexpr const char* kName = "SamplePositive";

  std::vector<Signature> signatures() const { return {{{DataType::kFloat32}, {DataType::kFloat32, DataType::kInt32}}}; }
  Status shapes(Shapes& shapes) const {
    const Dim length = shapes.inputs[0][0];
    shapes.outputs[0] = {shapes.data_dependent(1, floor_div(length, 2), length)};
    return {};
  }
  Status enqueue(const Call& call) const {
    return launch(keep_positive, {1, 1, 0, call.stream}, call.inputs[0].view<float, 1>(),
                  call.outputs[0].view<float, 1>(), call.outputs[1].view<int32_t, 0>());
  }
};

}  // namespace

PLUGSMITH_LIBRARY("samples", Scale, Fill, Positive)
