// A lane's channels of one texel, in registers, with as few instructions as a tap can take.
#pragma once

#include "plugsmith/device.h"

// A miss in L2 also brings the texel's other heads, which other blocks are about to read.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define PLUGSMITH_WIDE_FILL ".L2::256B"
#else
#define PLUGSMITH_WIDE_FILL ""
#endif

namespace plugsmith::deform_attention {

/// Width is 1, or what fills 16 bytes. It starts as zeros.
template <class T, int Width>
class Packet {
 public:
  /// Reads texel `index`, at `stride` bytes each. With a negative index it keeps what it has, which saves clearing it:
  /// such a tap has no weight, and a value that is not finite has spoilt the same sums before.
  PLUGSMITH_DEVICE void fetch(const T* base, int32_t index, uint32_t stride) {
    const T* address = advance(base, static_cast<uint32_t>(index), stride);
#ifdef __CUDA_ARCH__
    if constexpr (Width > 1) {
      asm volatile("{.reg .pred p; setp.ge.s32 p, %5, 0; @p ld.global.nc" PLUGSMITH_WIDE_FILL
                   ".v4.b32 {%0, %1, %2, %3}, [%4];}"
                   : "+r"(words_[0]), "+r"(words_[1]), "+r"(words_[2]), "+r"(words_[3])
                   : "l"(address), "r"(index));
      return;
    }
#endif
    if (index >= 0) {
      words_ = load_read_only<Words>(address);
    }
  }

  PLUGSMITH_DEVICE float operator[](int channel) const {
    if constexpr (Width == 1) {
      return static_cast<float>(words_[0]);
    } else if constexpr (std::is_same_v<T, float>) {
      return bit_cast<float>(words_[channel]);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return bit_cast<float>(channel % 2 == 0 ? words_[channel / 2] << 16 : words_[channel / 2] & 0xffff0000U);
    } else {
      auto halves = bit_cast<Vector<Half, 2>>(words_[channel / 2]);
#ifdef __CUDA_ARCH__  // The conversion can then read either half in place; the compiler would shift it down first.
      asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0].bits), "=h"(halves[1].bits) : "r"(words_[channel / 2]));
#endif
      return static_cast<float>(halves[channel % 2]);
    }
  }

 private:
  using Words = std::conditional_t<Width == 1, Vector<T, 1>, Vector<uint32_t, 4>>;
  Words words_ = {};
};

}  // namespace plugsmith::deform_attention
