// The evaluator refuses the vector accesses that a GPU would, which is what lets it test schedules.
#include <gtest/gtest.h>

#include "compiler/ir/evaluator.h"

namespace plugsmith::compiler {
namespace {

/// A lane of a vector of four floats, from a buffer of ten in which each element holds its own offset.
double lane_of_four(int64_t start, int64_t lane) {
  const Arena arena;
  Buffer buffer{Buffer::Kind::kInput, "x", Proto::FLOAT, {10}};
  Evaluator evaluator([](const Buffer* /*buffer*/, int64_t offset) {
    if (offset >= 10) {
      throw Error("beyond the end");
    }
    return Number{0, static_cast<double>(offset)};
  });
  evaluator.bind_symbol(width_symbol(), {4});
  return evaluator.value(lane_of(vector_load(buffer, true, start, 1), lane)).real;
}

TEST(VectorLoad, GivesTheElementOfItsLane) { EXPECT_EQ(lane_of_four(4, 3), 7); }

TEST(VectorLoad, MustBeAlignedAndWhollyInside) {
  EXPECT_THROW(lane_of_four(2, 0), Error);
  EXPECT_THROW(lane_of_four(8, 0), Error);
  EXPECT_THROW(lane_of_four(0, 4), Error);
}

}  // namespace
}  // namespace plugsmith::compiler
