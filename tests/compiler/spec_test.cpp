// The parsers of specs and formulas, on seeded random input.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/text.h"
#include "model/make.h"
#include "model/weights.h"
#include "spec/apply.h"
#include "spec/print.h"
#include "spec/read.h"

namespace plugsmith::spec {
namespace {

/// A formula in full parentheses, and its value for N = 7.
std::pair<std::string, double> random_formula(std::mt19937& random, int depth) {
  if (depth == 0) {
    const int number = static_cast<int>(random() % 19) - 9;
    return number == 0 ? std::pair<std::string, double>("N", 7) : std::pair(std::to_string(number), double(number));
  }
  const auto [left, a] = random_formula(random, depth - 1);
  const auto [right, b] = random_formula(random, static_cast<int>(random() % depth));
  switch (random() % (b == 0 ? 4 : 7)) {
    case 0: return {fmt::format("({} + {})", left, right), a + b};
    case 1: return {fmt::format("({}-{})", left, right), a - b};
    case 2: return {fmt::format("({}*{})", left, right), a * b};
    case 3: return {fmt::format("min({}, {})", left, right), std::min(a, b)};
    case 4: return {fmt::format("({} // {})", left, right), std::floor(a / b)};
    case 5: return {fmt::format("({} % {})", left, right), a - std::floor(a / b) * b};
    default: return {fmt::format("ceil_div({},{})", left, right), std::ceil(a / b)};
  }
}

int64_t value_of(const std::string& text) {
  return parse_formula({Yaml::Kind::kScalar, "here", text}).evaluate([](const Formula&) { return Dim(7); }).value();
}

TEST(Formula, AgreesWithPlainArithmetic) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const auto [text, value] = random_formula(random, 4);
    ASSERT_EQ(value_of(text), value) << text;
  }
  EXPECT_EQ(value_of("1 - N - 2 * N / 3 * -2"), 2);
  EXPECT_THROW(value_of("281474976710656 * 281474976710656"), Error);
}

TEST(Spec, DamagedTextIsReadOrRefusedWithItsPlace) {
  const std::string whole = read_file(SAMPLE_SPEC);
  const std::vector<std::string> pieces =
      split("[ ] { } , : \n \t - * &a *a <<: \" ( ) ... -1 0 N ? \xff --- at_most 9999999999999999999", ' ');
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string text = whole;
    text.replace(random() % text.size(), random() % 6, pieces[random() % pieces.size()]);
    try {
      for (const auto& spec : parse_specs(text, "spec.yaml")) {
        EXPECT_EQ(print_operator(*spec, "kernel.cu").size(), 3);
      }
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("spec.yaml:")) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 300);
}

TEST(Spec, InventedExampleIsAsLongAsTheFormulasNeed) {
  const Specs specs = parse_specs(R"(Op: {attributes: {pads: {datatype: "int32[]"}}, inputs: {x: {shape: [N]}},
      outputs: {y: {shape: ["N + pads[3]"]}}, support_format_combination: float32+float32})",
                                  "spec.yaml");
  EXPECT_EQ(example_model(specs).proto.graph().node(0).attribute(0).ints_size(), 4);
}

TEST(Spec, DefinitionGetsWideIntegersExactly) {
  const ScratchFolder folder(fs::temp_directory_path());
  const Specs specs = parse_specs(R"(Op: {attributes: {end: {datatype: int64, default_value: 9223372036854775807}},
      inputs: {}, outputs: {y: {shape: []}}, support_format_combination: int64, definition: op.onnx})",
                                  folder.path() / "spec.yaml");
  model::Model whole = example_model(specs);
  onnx::ModelProto definition = whole.proto;
  onnx::GraphProto& graph = *definition.mutable_graph();
  graph.add_input()->set_name("end");
  *graph.mutable_input(0)->mutable_type() = *graph.mutable_output(0)->mutable_type() =
      model::tensor_type(onnx::TensorProto::INT64, {});
  *graph.mutable_node(0) = model::make_node("Identity", {"end"}, {graph.output(0).name()});
  write_file(folder.path() / "op.onnx", definition.SerializeAsString());
  plan::Registry registry;
  register_with(registry, specs);
  expand_definitions(whole, specs, registry.operators);
  EXPECT_EQ(model::read_tensor(model::values_of_constant(whole.proto.graph().node(0)).value(), {}).integer(0),
            INT64_MAX);
}

}  // namespace
}  // namespace plugsmith::spec
