// Chooses a convolution's kernel from its type and channels, and prepares the operands that are not as that needs them.
#include "sparse/direct.cuh"
#include "sparse/plain.cuh"
#include "sparse/spread.cuh"

namespace plugsmith::sparse {
namespace {

__global__ void __launch_bounds__(kThreads) pack_kernel(const Half* weights, Packing packing, Half* packed) {
  pdl_wait_and_trigger();
  for_each_item(packing.size(), [&](int64_t offset) {
    const int64_t source = packing.source(offset);
    packed[offset] = source >= 0 ? weights[source] : Half{};
  });
}

/// Pads rows with zeros to `parts` times 8 channels.
__global__ void __launch_bounds__(kThreads) pad_kernel(const Convolution problem, int parts) {
  pdl_wait_and_trigger();
  for_each_item(int64_t{problem.feature_rows} * parts, [&](int64_t item) {
    const Half* row = static_cast<const Half*>(problem.features) + item / parts * problem.channels;
    const int first = static_cast<int>(item % parts) * 8;
    Vector<Half, 8> values;
    PLUGSMITH_UNROLL
    for (int index = 0; index < 8; ++index) {
      values[index] = first + index < problem.channels ? row[first + index] : Half{};
    }
    store(static_cast<Half*>(problem.spare_features) + item * 8, values);
  });
}

/// Queues the direct kernel, with tilings chosen on an H100. More warps beat loading further ahead, and wide layers
/// have so few sites that warps share the taps.
Status run_direct(const Convolution& problem) {
  const Packing packing = problem.packing();
  if (packing.chunk() == kTile) {
    return packing.tiles() == 1 ? launch_direct<Tiling<16, 1, 4, 3, 1, 4, 5>>(problem)
                                : launch_direct<Tiling<16, 2, 4, 3, 1, 4, 5>>(problem);
  }
  switch (packing.tiles()) {
    case 1: return launch_direct<Tiling<32, 1, 6, 2, 1, 6, 2>>(problem);
    case 2: return launch_direct<Tiling<32, 2, 6, 2, 1, 6, 2>>(problem);
    case 4: return launch_direct<Tiling<32, 4, 5, 1, 2, 3, 2>>(problem);
    default: return launch_direct<Tiling<32, 4, 5, 1, 3, 2, 2>>(problem);
  }
}

Status run_float16(Convolution problem) {
  if (!problem.packed) {
    PLUGSMITH_TRY(launch_with_pdl(pack_kernel, spread(problem.packing().size()), problem.stream,
                                  static_cast<const Half*>(problem.weights), problem.packing(),
                                  static_cast<Half*>(problem.spare_weights)));
    problem.weights = problem.spare_weights;
  }
  if (problem.channels % problem.packing().chunk() != 0) {
    const int parts = problem.packing().steps() * kTile / 8;
    PLUGSMITH_TRY(
        launch_with_pdl(pad_kernel, spread(int64_t{problem.feature_rows} * parts), problem.stream, problem, parts));
    problem.features = problem.spare_features;
    problem.channels = 8 * parts;
  }
  if (!is_aligned(problem.features, problem.packing().chunk() / 2) || !is_aligned(problem.weights, 16)) {
    return Status::error("float16 features and packed weights must be aligned to 16 bytes");
  }
  return run_direct(problem);
}

}  // namespace

Status run(const Convolution& problem) {
  if (problem.type == DataType::kFloat16) {
    return run_float16(problem);
  }
  return problem.outputs <= 16   ? launch_plain<16>(problem)
         : problem.outputs <= 32 ? launch_plain<32>(problem)
                                 : launch_plain<64>(problem);
}

}  // namespace plugsmith::sparse
