// The adapter's side of TensorRT's contract. tests/test_sdk.py puts it before the real TensorRT.
#include <gtest/gtest.h>

#include "base/error.h"
#include "grid_sample/op.h"
#include "plugsmith/tensorrt/legacy_plugin.h"
#include "plugsmith/tensorrt/library.h"
#include "runtime/driver/instance.h"

namespace plugsmith {
namespace {

using tensorrt::FieldList;

std::string last_error;

struct Everything : Operator {
  static constexpr const char* kName = "Everything";
  enum class Colour : int32_t { kRed, kGreen };

  int32_t small = 0;
  int64_t large = 0;
  float real = 0;
  bool flag = false;
  Colour colour = Colour::kRed;
  std::string text;
  std::vector<int64_t> list = {9};

  static inline const Everything* last_run = nullptr;
  static inline Call last_call;

  std::vector<Attribute> attributes() {
    return {{"small", &small},
            {"large", &large},
            {"real", &real, true},
            {"flag", &flag},
            {"colour", Choice(&colour, {"red", "green"})},
            {"text", &text},
            {"list", &list}};
  }
  std::vector<Signature> signatures() const {
    return {{{DataType::kFloat32}, {DataType::kInt64}}, {{DataType::kFloat16}, {DataType::kInt32}}};
  }
  Status shapes(Shapes& shapes) const {
    shapes.outputs[0] = {ceil_div(shapes.inputs[0][0], 4), small};
    return {};
  }
  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    plan.add<char>(shapes.inputs[0].volume());
    plan.add<double>(100);
  }
  int tactics() const { return 2; }
  Status enqueue(const Call& call) const {
    last_run = this;
    last_call = call;
    return {};
  }
};

class Adapter : public testing::Test {
 protected:
  Adapter() {
    tensorrt::error_handler = [](const char* message) { last_error = message; };
    fields.add("real", std::vector<float>{2.5});
  }

  std::string creation_error(abi::Phase phase = abi::Phase::kBuild) {
    const std::unique_ptr<abi::Plugin> plugin(creator.create("layer", fields.view(), phase));
    return plugin == nullptr ? last_error : "";
  }

  runtime::Instance build(const runtime::TensorSpec& input) {
    return {*runtime::v3_creator(creator), {fields, {input}}};
  }

  tensorrt::Creator<Everything> creator{"tests"};
  FieldList fields;
};

TEST_F(Adapter, EveryKindOfAttributeSurvivesAnEngine) {
  fields.add("small", std::vector<int32_t>{3});
  fields.add("large", std::string("1099511627777"));
  fields.add("flag", std::vector<int32_t>{1});
  fields.add("colour", std::string("green"));
  fields.add("text", std::string("a\0b", 3));
  fields.add("list", std::vector<int32_t>{});
  runtime::Instance instance = build({DataType::kFloat16, {10}});
  EXPECT_EQ(instance.most().outputs[0].type, DataType::kInt32);
  EXPECT_EQ(instance.most().outputs[0].extents, (std::vector<int64_t>{3, 3}));

  void* pointer = nullptr;
  runtime::Context context = instance.attach();
  context.prepare(0, instance.most());
  context.enqueue({&pointer, &pointer, nullptr, nullptr});
  const Everything& op = *Everything::last_run;
  EXPECT_EQ(op.large, (int64_t{1} << 40) + 1);
  EXPECT_EQ(op.real, 2.5);
  EXPECT_TRUE(op.flag);
  EXPECT_EQ(op.colour, Everything::Colour::kGreen);
  EXPECT_EQ(op.text, std::string("a\0b", 3));
  EXPECT_TRUE(op.list.empty());
}

TEST_F(Adapter, BuffersAreAlignedInAWorkspaceThatIsNot) {
  runtime::Instance instance = build({DataType::kFloat32, {300}});
  EXPECT_EQ(instance.tactics(), (std::vector<int32_t>{1, 2}));
  std::vector<char> memory(instance.workspace_bytes() + 1);
  void* pointer = nullptr;
  runtime::Context context = instance.attach();
  context.prepare(2, instance.most());
  context.enqueue({&pointer, &pointer, memory.data() + 1, nullptr});

  const Call& call = Everything::last_call;
  EXPECT_EQ(call.tactic, 2);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(call.buffer<char>(0)) % 256, 0U);
  EXPECT_GT(call.buffer<char>(0), memory.data());
  EXPECT_EQ(call.buffer<char>(1) - call.buffer<char>(0), 512);
  EXPECT_LE(call.buffer<char>(1) + 800, memory.data() + memory.size());
}

TEST_F(Adapter, FieldsMayBeUnalignedAndWiderThanTheMember) {
  alignas(8) char bytes[9] = {};
  const double real = 0.25;
  std::memcpy(bytes + 1, &real, sizeof real);
  const abi::Field field{"real", bytes + 1, abi::FieldType::kFloat64, 1};
  const abi::Fields view{1, &field};
  Everything op;
  ASSERT_TRUE(tensorrt::read_fields(&view, op.attributes()).ok());
  EXPECT_EQ(op.real, 0.25);
  EXPECT_EQ(op.list, std::vector<int64_t>{9});
}

TEST_F(Adapter, MissingRequiredAttributeIsNamed) {
  fields = {};
  EXPECT_EQ(creation_error(), "Everything: attribute \"real\" is required, but was not given");
}

TEST_F(Adapter, BadValuesAreNamed) {
  const auto error_with = [&](const char* name, const auto& value) {
    const FieldList good = fields;
    fields.add(name, value);
    std::string error = creation_error();
    fields = good;
    return error;
  };
  EXPECT_EQ(error_with("colour", std::vector<int32_t>{2}),
            "Everything: attribute \"colour\" must be one of 0 (red), 1 (green), but is 2");
  EXPECT_EQ(error_with("small", std::vector<int64_t>{int64_t{1} << 31}),
            "Everything: attribute \"small\" is out of range: 2147483648");
  EXPECT_EQ(error_with("small", std::vector<int32_t>{1, 2}),
            "Everything: attribute \"small\" must hold one value, but holds 2");
  EXPECT_NE(error_with("small", std::vector<float>{1}).find("must hold integers"), std::string::npos);
  EXPECT_NE(error_with("large", std::string("12x")).find("holds the text \"12x\""), std::string::npos);
}

TEST_F(Adapter, FieldsOfALaterFormatAreRefused) {
  fields.add("plugsmith_format", std::vector<int32_t>{2});
  EXPECT_NE(creation_error(abi::Phase::kRuntime).find("have format 2, but this library reads up to 1"),
            std::string::npos);
}

TEST_F(Adapter, WrongTypeListsTheAcceptedOnes) {
  EXPECT_THROW(build({DataType::kInt32, {1}}), Fault);
  EXPECT_EQ(last_error, "Everything: the inputs' types must be one of float32, float16, but are int32");
}

TEST_F(Adapter, TimingCacheIdFollowsTheAttributes) {
  const auto id = [&] {
    const std::unique_ptr<abi::Plugin> plugin(creator.create("layer", fields.view(), abi::Phase::kBuild));
    return std::string(static_cast<abi::Build*>(plugin->capability(abi::Capability::kBuild))->timing_cache_id());
  };
  const std::string first = id();
  EXPECT_EQ(id(), first);
  fields.add("small", std::vector<int32_t>{1});
  EXPECT_NE(id(), first);
}

/// These are the fields that engines of format 1 hold. They must load for good.
TEST(StoredFields, GridSampleOfFormat1) {
  FieldList stored;
  for (const auto& [name, value] : {std::pair("mode", 2),
                                    {"padding_mode", 1},
                                    {"align_corners", 1},
                                    {"grid_layout", 1},
                                    {"fp32_grid", 1},
                                    {"kernel", 3}}) {
    stored.add(name, std::vector<int32_t>{value});
  }
  stored.add("grid_range", std::vector<float>{10});
  grid_sample::GridSample op;
  ASSERT_TRUE(tensorrt::read_fields(stored.view(), op.attributes()).ok());
  EXPECT_EQ(op.options.mode, grid_sample::Mode::kCubic);
  EXPECT_EQ(op.options.padding, grid_sample::Padding::kBorder);
  EXPECT_EQ(op.options.grid_layout, grid_sample::GridLayout::kChannelFirst);
  EXPECT_EQ(op.options.kernel, grid_sample::Kernel::kRepacked);
  EXPECT_EQ(op.options.grid_range, 10);
  EXPECT_TRUE(op.options.align_corners && op.fp32_grid);
}

TEST_F(Adapter, FailuresWithoutAReasonStillFail) {
  EXPECT_EQ(tensorrt::guarded("Quiet", [] { return Status::error(""); }), 1);
  EXPECT_EQ(tensorrt::guarded("Quiet", []() -> Status { throw 7; }), 1);
}

TEST(StoredFields, ForeignDoublesAreNotReadPastTheirEnd) {
  const tensorrt::FieldHeader header{abi::FieldType::kFloat64, 1};
  FieldList fields;
  const std::string start(reinterpret_cast<const char*>(&header), sizeof header);
  EXPECT_FALSE(tensorrt::read_bytes(start + "real" + '\0' + "1234", fields).ok());
}

struct Increment : Operator {
  static constexpr const char* kName = "Increment";

  std::vector<Signature> signatures() const { return {{{DataType::kFloat32}, {DataType::kFloat32}}}; }
  Status shapes(Shapes& shapes) const {
    shapes.outputs[0] = shapes.inputs[0];
    return {};
  }
  Status enqueue(const Call& call) const {
    const auto* input = static_cast<const float*>(call.inputs[0].data);
    std::transform(input, input + call.inputs[0].size(), static_cast<float*>(call.outputs[0].data),
                   [](float value) { return value + 1; });
    return {};
  }
};

TEST(LegacyAdapter, RunsInAnEngineThatStoredFloat16Ports) {
  tensorrt::LegacyCreator<Increment> creator("tests", {});
  FieldList fields;
  const std::unique_ptr<tensorrt::LegacyPlugin<Increment>> plugin(creator.create("layer", fields.view()));
  const abi::v2::TensorDesc32 desc{{1, {2}}, DataType::kFloat16, abi::Format::kLinear, 1};
  const abi::v2::DynamicTensorDesc32 range{desc, desc.dims, desc.dims};
  plugin->configure(&range, 1, &range, 1);
  std::vector<char> workspace(plugin->workspace_size(&desc, 1, &desc, 1));
  const Half input[] = {Half(7), Half(254)};
  Half output[] = {Half(0), Half(0)};
  const void* from = input;
  void* to = output;
  ASSERT_EQ(plugin->enqueue(&desc, &desc, &from, &to, workspace.data(), nullptr), 0);
  EXPECT_EQ(static_cast<float>(output[0]), 8);
  EXPECT_EQ(static_cast<float>(output[1]), 255);
}

constexpr Definition named(const char* name) { return {name, 0, nullptr, nullptr, nullptr, nullptr, nullptr}; }
constexpr Definition kAlone = named("Alone");
constexpr Definition kListed = named("Listed");
constexpr const Definition* kList[] = {&kListed, nullptr};

TEST(Library, TakesGeneratedPluginsAloneOrInAList) {
  tensorrt::Library<tensorrt::Creator, Defined<kAlone>, AllDefined<kList>> library("tests", false);
  int32_t count = 0;
  void* const* creators = library.hand_over(count);
  ASSERT_EQ(count, 2);
  EXPECT_STREQ(static_cast<abi::Creator*>(creators[0])->name(), "Alone");
  EXPECT_STREQ(static_cast<abi::Creator*>(creators[1])->name(), "Listed");
}

TEST(Dim, DivisionRoundsAsNamed) {
  EXPECT_EQ(floor_div(Dim(-7), 2).value(), -4);
  EXPECT_EQ(ceil_div(Dim(-7), 2).value(), -3);
  EXPECT_EQ(floor_div(Dim(7), 2).value(), 3);
  EXPECT_EQ(ceil_div(Dim(7), 2).value(), 4);
  EXPECT_EQ(ceil_div(Dim(0), 2).value(), 0);
}

}  // namespace
}  // namespace plugsmith
