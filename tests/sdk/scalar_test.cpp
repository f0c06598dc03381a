// The host's 16-bit floats, against the values that their formats define.
#include "plugsmith/scalar.h"

#include <gtest/gtest.h>

#include <cmath>

namespace plugsmith {
namespace {

template <class T>
float value_of(uint32_t bits) {
  return static_cast<float>(bit_cast<T>(static_cast<uint16_t>(bits)));
}

/// Every finite value comes back, and each midpoint goes to the even one of its neighbours.
template <class T>
void expect_nearest_even(uint32_t infinity) {
  for (uint32_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = value_of<T>(bits);
    const float middle = low + (value_of<T>(bits + 1) - low) / 2;
    ASSERT_EQ(T(low).bits, bits);
    ASSERT_EQ(T(-low).bits, bits | 0x8000);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(T(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(T(INFINITY).bits, infinity);
  EXPECT_EQ(value_of<T>(infinity), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(NAN))));
}

TEST(Scalar, HalfHasTheValuesOfBinary16) {
  for (uint32_t bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = static_cast<int>(bits >> 10);
    const auto fraction = static_cast<float>(bits & 0x3ff);
    ASSERT_EQ(value_of<Half>(bits),
              exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25));
  }
  EXPECT_EQ(static_cast<float>(Half(65519.0F)), 65504);
  EXPECT_EQ(static_cast<float>(Half(65520.0F)), INFINITY);
}

TEST(Scalar, HalfRoundsToNearestEven) { expect_nearest_even<Half>(0x7c00); }
TEST(Scalar, BFloat16RoundsToNearestEven) { expect_nearest_even<BFloat16>(0x7f80); }

}  // namespace
}  // namespace plugsmith
