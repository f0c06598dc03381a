// What the kernel tests of all tuned operators share: random tensors, calling an operator, and comparing.
#pragma once

#include <deque>
#include <random>

#include "device_array.h"
#include "plugsmith/operator.h"

namespace plugsmith {

using Extents = std::vector<int64_t>;

inline Shape shape_of(const Extents& extents) {
  Shape shape;
  for (const int64_t extent : extents) {
    shape.push_back(extent);
  }
  return shape;
}

template <class T>
std::vector<double> widen(const std::vector<T>& values) {
  std::vector<double> wide(values.size());
  std::transform(values.begin(), values.end(), wide.begin(), [](T value) { return static_cast<float>(value); });
  return wide;
}

template <class T>
T pick(std::initializer_list<T> values, std::mt19937& random) {
  return values.begin()[random() % values.size()];
}

/// One in six is a multiple of reach/8, for ties and edges. One in ten is taken from `extremes`, if there are any.
template <class T>
std::vector<T> random_values(int64_t count, float reach, const std::vector<float>& extremes, std::mt19937& random) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<T> values(count);
  for (T& value : values) {
    const float x = random() % 6 == 0 ? std::round(uniform(random) * 8) / 8 : uniform(random);
    value = T(!extremes.empty() && random() % 10 == 0 ? extremes[random() % extremes.size()] : x * reach);
  }
  return values;
}

/// The inputs of one call, and their memory.
class InputArrays {
 public:
  template <class T>
  void add(const std::vector<T>& values, const Extents& extents, int skew) {
    const char* bytes = reinterpret_cast<const char*>(values.data());
    const auto& array =
        arrays_.emplace_back(std::vector<char>(bytes, bytes + values.size() * sizeof(T)), skew * sizeof(T));
    inputs.push_back({array.data(), data_type_of<T>(), shape_of(extents)});
  }

  std::vector<Input> inputs;

 private:
  std::deque<DeviceArray<char>> arrays_;
};

/// Within the rounding of T, and `slack` for what float32 loses on the way.
template <class T>
void expect_close(const std::vector<T>& got, const std::vector<double>& expected, double slack = 4e-6) {
  const double half_step = std::is_same_v<T, float> ? 0x1p-24 : std::is_same_v<T, Half> ? 0x1p-11 : 0x1p-8;
  for (size_t index = 0; index < expected.size(); ++index) {
    ASSERT_NEAR(static_cast<float>(got[index]), expected[index], half_step * std::abs(expected[index]) + slack)
        << "element " << index;
  }
}

/// Calls an operator as the adapter would. The outputs get their shapes from its rule.
template <class Op>
Status invoke(const Op& op, const std::vector<Input>& inputs, const std::vector<Output>& outputs) {
  Shapes shapes;
  for (const Input& input : inputs) {
    shapes.inputs.push_back(input.shape);
    shapes.types.push_back(input.type);
  }
  shapes.outputs.resize(outputs.size());
  PLUGSMITH_TRY(op.shapes(shapes));
  Call call;
  call.inputs = inputs;
  for (const Output& output : outputs) {
    call.outputs.push_back({output.data, output.type, shapes.outputs[call.outputs.size()]});
  }
  call.shapes = &shapes;
  op.workspace(shapes, call.plan);
  const DeviceArray<char> workspace(call.plan.bytes().value());
  call.workspace = workspace.data();
  return op.enqueue(call);
}

/// With one output, of the first input's type.
template <class Op>
Status invoke(const Op& op, const std::vector<Input>& inputs, void* output) {
  return invoke(op, inputs, {Output{output, inputs[0].type, {}}});
}

}  // namespace plugsmith
