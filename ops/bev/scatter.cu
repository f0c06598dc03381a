// Pillar scatter, as a gather: a map says which pillar owns each cell, and then the output is written once, in order.
// Clearing it and scattering afterwards would revisit a sector of memory for each single value.
#include "bev/clear.cuh"

namespace plugsmith::bev {
namespace {

// The map holds the complement of a pillar's row, so that 0 is none and the least is the last.

__global__ void clear_owners(Scattering problem) {
  pdl_trigger();
  clear(problem.owners, problem.batch * problem.height * problem.width);
}

__global__ void claim_cells(Scattering problem) {
  pdl_trigger();
  const int64_t row = thread_in_grid();
  int64_t cell = -1;
  if (row < problem.batch * problem.pillars) {
    const int64_t image = row / problem.pillars;
    const int64_t y = problem.coordinates.integer(4 * row + 2);
    const int64_t x = problem.coordinates.integer(4 * row + 3);
    if (row % problem.pillars < problem.counts.integer(image) && is_below(y, problem.height) &&
        is_below(x, problem.width)) {
      cell = (image * problem.height + y) * problem.width + x;
    }
  }
  pdl_wait();
  if (cell >= 0) {
    atomic_min(problem.owners + cell, ~static_cast<int32_t>(row));
  }
}

/// Channels from `first` on, or zeros for a negative row. As words, since each element would else hold a register.
template <class T>
PLUGSMITH_DEVICE Packet<uint32_t> read_channels(const Scattering& problem, int32_t row, int64_t first, bool as_packet) {
  if (row < 0) {
    return {};
  }
  const T* source = static_cast<const T*>(problem.features) + row * problem.channels + first;
  if (as_packet) {
    return load_read_only<Packet<uint32_t>>(source);
  }
  constexpr int kPerWord = 4 / sizeof(T);
  Packet<uint32_t> words{};
  for (int index = 0; index < 4 * kPerWord; ++index) {
    if (index < problem.channels - first) {
      words[index / kPerWord] |= uint32_t{load_read_only<T>(source + index)} << (index % kPerWord * 16);
    }
  }
  return words;
}

/// A thread transposes a packet of channels for each of a packet of cells. Where planes are not whole packets, its
/// cells lie a warp apart, so that single stores still coalesce.
template <class T, bool StoresPackets>
__global__ void __launch_bounds__(kThreads, 4)
    paint(Scattering problem, Divisor<uint32_t> slices, Divisor<uint32_t> tiles, bool loads_packets) {
  constexpr int kStep = kPacketBytes / sizeof(T);
  constexpr int kApart = StoresPackets ? 1 : kWarpSize;
  const uint32_t place = slices.divide(blockIdx.x);
  const int64_t image = tiles.divide(place);
  const int64_t channel = int64_t{blockIdx.x - place * slices.value()} * kStep;
  const int64_t thread = (place - image * tiles.value()) * kThreads + threadIdx.x;
  const int64_t first = thread / kApart * kApart * kStep + thread % kApart;
  const int64_t plane = problem.height * problem.width;
  pdl_wait();
  if (first >= plane) {
    return;
  }

  Vector<int32_t, 4> owners[kStep / 4];
  for (int cell = 0; cell < kStep; ++cell) {
    const int32_t* owner = problem.owners + image * plane + first;
    if constexpr (!StoresPackets) {
      owners[cell / 4][cell % 4] = first + cell * kApart < plane ? owner[cell * kApart] : 0;
    } else if (cell % 4 == 0) {
      owners[cell / 4] = load<Vector<int32_t, 4>>(owner + cell);
    }
  }
  Packet<uint32_t> values[kStep];
  for (int cell = 0; cell < kStep; ++cell) {
    values[cell] = read_channels<T>(problem, ~owners[cell / 4][cell % 4], channel, loads_packets);
  }
  for (int index = 0; index < kStep; ++index) {
    if (channel + index < problem.channels) {
      T* target = static_cast<T*>(problem.output) + (image * problem.channels + channel + index) * plane + first;
      Packet<T> line;
      for (int cell = 0; cell < kStep; ++cell) {
        line[cell] = bit_cast<Packet<T>>(values[cell])[index];
        if (!StoresPackets && first + cell * kApart < plane) {
          target[cell * kApart] = line[cell];
        }
      }
      if constexpr (StoresPackets) {
        store(target, line);
      }
    }
  }
}

/// Queues the scatter. T is an unsigned integer of the elements' size.
template <class T>
Status scatter_as(const Scattering& problem) {
  constexpr int kStep = kPacketBytes / sizeof(T);
  const int64_t plane = problem.height * problem.width;
  const int64_t rows = problem.batch * problem.pillars;
  const int64_t slices = divide_up(problem.channels, kStep);
  const int64_t tiles = divide_up(plane, kThreads * kStep);
  if (rows > kMostItems || problem.batch * tiles * slices > kMostItems) {
    return Status::error("there must be fewer than 2^31 pillars, and fewer than 2^31 values in the output");
  }
  const auto over = [&](int64_t blocks, bool overlaps) {
    return Launch{dim3(static_cast<uint32_t>(blocks)), dim3(kThreads), 0, problem.stream, overlaps};
  };
  const bool loads_packets = problem.channels % kStep == 0 && is_aligned(problem.features, kPacketBytes);
  const bool stores_packets = plane % kStep == 0 && is_aligned(problem.output, kPacketBytes);
  PLUGSMITH_TRY(launch(clear_owners, over(device_limits().multiprocessors, false), problem));
  PLUGSMITH_TRY(launch(claim_cells, over(divide_up(rows, kThreads), true), problem));
  return launch(stores_packets ? paint<T, true> : paint<T, false>, over(problem.batch * tiles * slices, true), problem,
                Divisor<uint32_t>(static_cast<uint32_t>(slices)), Divisor<uint32_t>(static_cast<uint32_t>(tiles)),
                loads_packets);
}

}  // namespace

Status scatter(const Scattering& problem, DataType type) {
  if (problem.batch * problem.channels == 0) {
    return {};
  }
  return size_of(type) == 2 ? scatter_as<uint16_t>(problem) : scatter_as<uint32_t>(problem);
}

}  // namespace plugsmith::bev
