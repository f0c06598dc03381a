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

/// The channels that a lane loads at once. Width is 1, or what fills 16 bytes. It starts as zeros.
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

  /// The same for the packet `offset` bytes after that texel, which may itself be outside, unless `wanted` is 0.
  PLUGSMITH_DEVICE void fetch_if(uint32_t wanted, const T* base, int32_t index, int32_t stride, int offset) {
#ifdef __CUDA_ARCH__
    asm volatile("{.reg .pred p; setp.ne.s32 p, %5, 0; @p ld.global.nc" PLUGSMITH_WIDE_FILL
                 ".v4.b32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(words_[0]), "+r"(words_[1]), "+r"(words_[2]), "+r"(words_[3])
                 : "l"(reinterpret_cast<const char*>(base) + int64_t{index} * stride + offset), "r"(wanted));
#else
    if (wanted != 0) {
      words_ = load_read_only<Words>(reinterpret_cast<const char*>(base) + (int64_t{index} * stride + offset));
    }
#endif
  }

  PLUGSMITH_DEVICE float operator[](int channel) const {
    if constexpr (Width == 1) {
      return static_cast<float>(words_[0]);
    } else {
      return element_of<T>(words_, channel);
    }
  }

 private:
  using Words = std::conditional_t<Width == 1, Vector<T, 1>, Vector<uint32_t, 4>>;
  Words words_ = {};
};

}  // namespace plugsmith::deform_attention
