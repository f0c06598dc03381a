// The planner, on its value.
#include "plan/plan.h"

#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include "plan/apply.h"

namespace plugsmith::plan {
namespace {

using Strings = std::vector<std::string>;

model::Model parse(const std::string& text, int opset = 17) {
  const std::string whole = fmt::format(R"(<ir_version: 10, opset_import: ["": {}, "local": 1]> {})", opset, text);
  model::Model parsed;
  const auto status = onnx::OnnxParser::Parse(parsed.proto, whole);
  if (!status.IsOK()) {
    throw Error("{}", status.ErrorMessage());
  }
  return parsed;
}

Plan plan_of(const model::Model& model, const Options& options = {}) {
  return make_plan(model, built_in_registry(), options);
}

Rewired rewire(const model::Model& model, const Plan& plan) {
  return apply(model, plan, built_in_registry().operators, {"test"});
}

/// The types of the main graph's nodes, with "plugin" for each of ours.
Strings operators_of(const Rewired& rewired) {
  Strings types;
  for (const onnx::NodeProto& node : rewired.model.proto.graph().node()) {
    types.push_back(node.domain() == model::kPluginDomain ? "plugin" : node.op_type());
  }
  return types;
}

constexpr const char* kTwoRefused = R"(g (float[N, 3, 3] x) => (float[N] y) {
  [first] d = Det (x)
  [between] r = MatMul (x, x)
  [second] e = Det (r)
  y = Add (d, e)
})";

TEST(Plan, NamesTheUsersNodesAndWhy) {
  const Plan plan = plan_of(parse(kTwoRefused));
  ASSERT_EQ(plan.replacements.size(), 2);
  EXPECT_EQ(plan.replacements[0].labels.front(), "first");
  EXPECT_EQ(plan.replacements[1].labels.front(), "second");
  EXPECT_EQ(plan.replacements[1].nodes.front(), model::NodeId{2});
  EXPECT_EQ(plan.replacements[1].reason, target::Verdict::kRefused);
}

TEST(Plan, IsTheSameEachTime) {
  const model::Model model = parse(kTwoRefused);
  EXPECT_EQ(plan_of(model).dump(), plan_of(model).dump());
}

TEST(Plan, AppliesInPart) {
  const model::Model model = parse(kTwoRefused);
  Plan plan = plan_of(model);
  plan.replacements.pop_back();
  EXPECT_EQ(operators_of(rewire(model, plan)), (Strings{"plugin", "MatMul", "Det", "Add"}));
  plan.replacements.clear();
  EXPECT_EQ(operators_of(rewire(model, plan)), (Strings{"Det", "MatMul", "Det", "Add"}));
}

TEST(Plan, SelectedNodeHasNoReason) {
  const Plan plan = plan_of(parse("g (float[N] x) => (float[N] y) { y = Relu (x) }"), {.selection = {{"Relu"}}});
  ASSERT_EQ(plan.replacements.size(), 1);
  EXPECT_EQ(plan.replacements[0].reason, std::nullopt);
}

TEST(Plan, NodesThatShareASequenceAreOneReplacement) {
  const Plan plan = plan_of(parse(R"(g (float[2] a, float[2] b) => (float[4] y) {
    [make] list = SequenceConstruct (a, b)
    [join] y = ConcatFromSequence <axis = 0> (list)
  })"));
  ASSERT_EQ(plan.replacements.size(), 1);
  EXPECT_EQ(plan.replacements[0].labels, (Strings{"make", "join"}));
  EXPECT_TRUE(plan.replacements[0].calls.empty());
}

TEST(Plan, InlinesOnlyTheFunctionsThatHoldAReplacement) {
  const Plan plan = plan_of(parse(R"(g (float[N, 3, 3] x) => (float[N] y) { r = local.Plain (x)  y = local.Odd (r) }
    <domain: "local", opset_import: ["": 17]> Plain (a) => (b) { b = Relu (a) }
    <domain: "local", opset_import: ["": 17]> Odd (a) => (b) { b = Det (a) })"));
  ASSERT_EQ(plan.preparation.inlined.size(), 1);
  ASSERT_EQ(plan.preparation.inlined[0].size(), 1);
  EXPECT_NE(plan.preparation.inlined[0].begin()->find("Odd"), std::string::npos);
}

TEST(Plan, PortsFollowTheTarget) {
  const model::Model model = parse("g (int64[N] a, int64[N] b) => (int64[N] y) { y = BitwiseAnd (a, b) }", 18);
  const auto port_for = [&](const std::string& release) {
    return plan_of(model, {target::Target::parse(release)}).replacements.at(0).calls.at(0).boundary.inputs.at(0);
  };
  EXPECT_EQ(port_for("10.3").carrier, onnx::TensorProto::INT64);
  EXPECT_EQ(port_for("8.6").carrier, onnx::TensorProto::INT32);
  EXPECT_EQ(port_for("8.6").element(), onnx::TensorProto::INT64);
}

TEST(Plan, CanBeHeldToSelectedNodesOneByOne) {
  const model::Model model = parse("g (float[N, 3, 3] x) => (float[N] y) { a = Relu (x) b = Relu (a) y = Det (b) }");
  const Plan plan = plan_of(model, {.selection = {{"Relu"}}, .only_selected = true, .fuses = false});
  EXPECT_EQ(operators_of(rewire(model, plan)), (Strings{"plugin", "plugin", "Det"}));
}

}  // namespace
}  // namespace plugsmith::plan
