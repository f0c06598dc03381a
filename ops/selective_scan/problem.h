// One call of the selective scan, as the kernel sees it.
#pragma once

#include <cstdint>

#include "plugsmith/device/untyped.h"
#include "plugsmith/operator.h"

namespace plugsmith::selective_scan {

constexpr int kMostStates = 256;

/// A sequence is one channel of one item of the batch. What may be absent is then null.
struct Problem {
  int64_t batch = 0;
  int32_t channels = 0;
  int32_t groups = 0;
  int32_t states = 0;
  int32_t length = 0;
  bool softplus = false;

  // Of the data's type
  const void* input = nullptr;  ///< [batch, channels, length], as are the steps, the gate and the output
  const void* steps = nullptr;
  const void* input_maps = nullptr;   ///< [batch, groups, states, length]
  const void* output_maps = nullptr;  ///< Likewise
  const void* gate = nullptr;

  Untyped rates;  ///< [channels, states]
  Untyped skip;   ///< [channels]
  Untyped bias;   ///< [channels]

  void* output = nullptr;
  bool has_float32_output = false;
  float* last_state = nullptr;  ///< [batch, channels, states]
};

Status scan(const Problem& problem, DataType type, Stream stream);

}  // namespace plugsmith::selective_scan
