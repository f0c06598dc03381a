// TensorRT's tensor formats, read in pieces, against the formulas in TensorRT's description of them.
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "plugsmith/generated.h"
#include "plugsmith/tensorrt/combinations.h"
#include "plugsmith/tensorrt/layouts.h"
#include "runtime/driver/formats.h"

namespace plugsmith {
namespace {

/// Element k of the row-major tensor is k + 1, and padding is 0. Channel-last formats are the array
/// [N][pixels][padded C], and the others [N][padded C / vector][pixels][vector].
std::vector<int32_t> numbered(const tensorrt::Layout& layout, int64_t batch, int64_t channels, int64_t pixels) {
  const int64_t vectors = (channels + layout.vector - 1) / layout.vector;
  const int64_t groups = layout.is_channel_last ? 1 : vectors;
  const int64_t lanes = vectors * layout.vector / groups;
  std::vector<int32_t> values;
  for (int64_t slab = 0; slab < batch * groups; ++slab) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      for (int64_t channel = slab % groups * lanes; channel < (slab % groups + 1) * lanes; ++channel) {
        const int64_t index = (slab / groups * channels + channel) * pixels + pixel;
        values.push_back(channel < channels ? static_cast<int32_t>(index + 1) : 0);
      }
    }
  }
  return values;
}

TEST(Layouts, AnyPieceIsRightAndReadsNothingOutside) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(random); };
  for (int round = 0; round < 300; ++round) {
    const tensorrt::Layout& layout = tensorrt::kLayouts.at(up_to(tensorrt::kLayouts.size() - 1));
    const int64_t batch = up_to(3);
    const int64_t channels = up_to(40);
    const int64_t pixels = up_to(round % 2 == 0 ? 4 : 3000);
    runtime::TensorSpec tensor{DataType::kInt32, {batch, channels, pixels}, 0, layout.format};
    tensor.extents.resize(1 + layout.axes, 1);
    const std::vector<int32_t> linear = numbered(tensorrt::kLayouts[0], batch, channels, pixels);
    const std::string_view bytes(reinterpret_cast<const char*>(linear.data()), 4 * linear.size());
    const ReadPart read = runtime::in_layout(tensor, [&](uint64_t offset, uint64_t count) {
      EXPECT_LE(offset + count, bytes.size());
      return std::string(bytes.substr(offset, count));
    });

    const std::vector<int32_t> expected = numbered(layout, batch, channels, pixels);
    ASSERT_EQ(tensor.bytes(), 4 * expected.size());
    const int64_t first = up_to(std::ssize(expected)) - 1;
    std::vector<int32_t> piece(up_to(std::ssize(expected) - first));
    std::memcpy(piece.data(), read(4 * first, 4 * piece.size()).data(), 4 * piece.size());
    ASSERT_TRUE(std::equal(piece.begin(), piece.end(), expected.begin() + first)) << layout.name << ", round " << round;
    ASSERT_TRUE(runtime::from_layout(tensor, read(0, tensor.bytes())) == bytes) << layout.name << ", round " << round;
  }
}

using tensorrt::kHwc8;

template <bool IsChannelLast, int Bytes>
Definition needing(const Definition* const* alternatives = nullptr) {
  const auto signature = [] {
    return Signature{
        {DataType::kFloat16}, {DataType::kFloat16}, std::vector(2, IsChannelLast ? kHwc8 : Format::kLinear)};
  };
  return {"Sample", 0, signature, nullptr, nullptr, [](const Shapes&) { return Dim(Bytes); }, nullptr, alternatives};
}

TEST(Layouts, AGeneratedPluginAsksOnlyForTheWorkspaceOfItsChosenFormats) {
  const Definition channel_last = needing<true, 1 << 10>();
  const Definition* const alternatives[] = {&channel_last, nullptr};
  const Definition linear = needing<false, 1 << 20>(alternatives);
  const auto bytes_for = [&](const std::vector<Format>& formats) {
    Shapes shapes;
    shapes.formats = formats;
    WorkspacePlan plan;
    Generated(&linear).workspace(shapes, plan);
    return plan.bytes().value();
  };
  EXPECT_GE(bytes_for({}), 1 << 20);
  EXPECT_GE(bytes_for({Format::kLinear, Format::kLinear}), 1 << 20);
  EXPECT_GE(bytes_for({kHwc8, kHwc8}), 1 << 10);
  EXPECT_LT(bytes_for({kHwc8, kHwc8}), 1 << 11);
}

}  // namespace
}  // namespace plugsmith
