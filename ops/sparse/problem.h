// What the plugins ask of the kernels.
//
// A map is int32 [taps, rows]: for each tap and each row of a layer's output, the row of its input, or -1. Rows from
// the count on are neither read nor written, in any tensor.
#pragma once

#include "plugsmith/dim.h"
#include "plugsmith/scalar.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"
#include "sparse/geometry.h"
#include "sparse/packing.h"

namespace plugsmith::sparse {

/// The sizes of the tree that indexes a lattice's sites. See tree.cuh.
struct TreePlan {
  static constexpr int kBitsPerLevel = 5;
  static constexpr int64_t kMostTopWords = 1 << 19;
  static constexpr int kMostScanBlocks = 256;
  static constexpr int kLedgerWords = kMostScanBlocks / 2 + 1;  ///< The ledger's words for each level

  int64_t top_words;
  int levels = 1;

  explicit TreePlan(const Lattice& lattice)
      : top_words(lattice.cells() / lattice.extents[2] * ((lattice.extents[2] + 31) / 32)) {
    for (; top_words > kMostTopWords; ++levels) {
      top_words = (top_words + 31) / 32;
    }
  }

  /// The size in 8-byte words, for up to `sites`.
  Dim words(const Dim& sites) const { return (sites + 1) * (levels - 1) + (levels * kLedgerWords + top_words); }
  Dim scratch_words(const Dim& sites) const { return words(sites) + sites + 1; }
};

/// The map between two sets of sites that both exist. The sources are on the fine grid, unless it is transposed.
struct Lookup {
  Sites sources;
  Sites targets;
  Window window;
  bool transposed = false;
  int32_t* map = nullptr;
  int64_t* scratch = nullptr;
  Stream stream = nullptr;
};

/// The sites that the sources reach, in ascending order, and the map to them.
struct Resampling {
  Sites sources;
  Lattice lattice;
  Window window;
  bool transposed = false;
  int32_t capacity = 0;
  int32_t* indices = nullptr;
  int32_t* count = nullptr;
  int32_t* overflow = nullptr;
  int32_t* map = nullptr;
  Window inner_window;  ///< The window of submanifold layers on the new sites
  int32_t* inner_map = nullptr;
  int64_t* scratch = nullptr;
  Stream stream = nullptr;
};

/// What convolution and pooling share.
struct Layer {
  DataType type = DataType::kFloat16;
  const void* features = nullptr;
  int32_t feature_rows = 0;
  int channels = 0;
  const int32_t* map = nullptr;
  int taps = 0;
  const int32_t* count = nullptr;
  int32_t rows = 0;
  void* output = nullptr;
  Stream stream = nullptr;
};

enum class Activation : int32_t { kNone, kRelu, kSigmoid, kLeakyRelu };

/// output = activation(sum * scale + bias + residual)
struct Convolution : Layer {
  int outputs = 0;
  const void* weights = nullptr;
  bool packed = false;
  const float* affine = nullptr;  ///< The scales, then the biases
  const void* residual = nullptr;
  Activation activation = Activation::kNone;
  float alpha = 0;
  void* spare_features = nullptr;  ///< Room for float16 rows that are not whole chunks
  void* spare_weights = nullptr;   ///< Room for float16 weights that are not packed

  PLUGSMITH_HOST_DEVICE Packing packing() const { return {taps, channels, outputs}; }
};

/// The output is [cells / inner, channels, inner], and a site's cell is the sum of its indices times `strides`.
struct Densification {
  DataType type = DataType::kFloat16;
  Sites sites;
  const void* features = nullptr;
  int channels = 0;
  int64_t strides[kAxes + 1] = {};
  int64_t inner = 1;
  void* output = nullptr;
  uint32_t* owners = nullptr;  ///< One for each cell
  Stream stream = nullptr;
};

/// Copies the rows that are in use, and says how many they are if there is a `length`.
struct Trimming {
  const void* input = nullptr;
  const int32_t* count = nullptr;
  int32_t rows = 0;
  int64_t row_bytes = 0;
  void* output = nullptr;
  int32_t* length = nullptr;
  Stream stream = nullptr;
};

Status run(const Lookup& problem);
Status run(const Resampling& problem);
Status run(const Convolution& problem);
Status run(const Densification& problem);
Status run(const Trimming& problem);
Status run_max_pool(const Layer& problem);

}  // namespace plugsmith::sparse
