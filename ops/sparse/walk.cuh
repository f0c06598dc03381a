// Follows a window's taps from some sites to the leaves of a tree.
//
// A thread takes one site and a patch of Side x Side taps in one plane of the window. It finds each axis's positions
// once, and the taps of a line that lie in the same leaf, which is most, share one descent.
#pragma once

#include "sparse/tree.cuh"

namespace plugsmith::sparse {

template <int Side>
struct Patch {
  int32_t row;
  int first_tap;
  int width;  ///< The window's width
  int lines;  ///< The patch's own, at the window's edge
  int columns;
  int32_t x[Side];       ///< Each column's x, or -1 where it leads nowhere
  uint32_t bits[Side];   ///< The bits of all the columns in one leaf, if this is the first of them; else 0
  int64_t starts[Side];  ///< Each line's first leaf
  bool leads_on[Side];   ///< Whether it has one

  PLUGSMITH_DEVICE int64_t leaf(int index) const { return starts[index / Side] + (x[index % Side] >> 5); }

  /// Where `level` has each descent's word, or -1. The levels above must be complete.
  PLUGSMITH_DEVICE void descend(const Tree& tree, int level, int32_t (&slots)[Side * Side]) const {
    PLUGSMITH_UNROLL
    for (int index = 0; index < Side * Side; ++index) {
      slots[index] = leads_on[index / Side] && bits[index % Side] != 0 ? tree.top_slot(leaf(index)) : -1;
    }
    PLUGSMITH_NO_UNROLL
    for (int above = 0; above < level; ++above) {
      const Word* words = tree.words(above);
      PLUGSMITH_UNROLL
      for (int index = 0; index < Side * Side; ++index) {
        const int32_t below = gather(words, slots[index]).rank(tree.bit_towards(leaf(index), above));
        slots[index] = below <= tree.capacity() ? below : -1;
      }
    }
  }

  /// Enters the patch's sites in one level.
  PLUGSMITH_DEVICE void mark(const Tree& tree, int level, bool keep_numbers) const {
    int32_t slots[Side * Side];
    descend(tree, level, slots);
    Word* words = tree.words(level);
    const bool is_leaf = level == tree.leaf_level();
    PLUGSMITH_UNROLL
    for (int index = 0; index < Side * Side; ++index) {
      if (slots[index] >= 0) {
        atomic_or(&words[slots[index]].bits, is_leaf ? bits[index % Side] : 1U << tree.bit_towards(leaf(index), level));
        if (keep_numbers) {
          tree.leaf_numbers()[slots[index]] = leaf(index);
        }
      }
    }
  }

  /// Finds each site's rank, or -1 where the tree has no such site.
  PLUGSMITH_DEVICE void find(const Tree& tree, int32_t (&ranks)[Side * Side]) const {
    descend(tree, tree.leaf_level(), ranks);
    const Word* leaves = tree.words(tree.leaf_level());
    Word words[Side * Side];
    PLUGSMITH_UNROLL
    for (int index = 0; index < Side * Side; ++index) {
      words[index] = gather(leaves, ranks[index]);
    }
    PLUGSMITH_UNROLL
    for (int index = 0; index < Side * Side; ++index) {
      const int column = index % Side;
      PLUGSMITH_UNROLL
      for (int earlier = 0; earlier < column; ++earlier) {
        words[index] = x[earlier] >> 5 == x[column] >> 5 ? words[index - column + earlier] : words[index];
      }
      const int32_t rank = words[index].rank(x[column] & 31);
      ranks[index] = rank < tree.capacity() ? rank : -1;
    }
  }

  /// Calls `visit(offset, value)` for each tap that the window has. The offset is that of its line in a map.
  template <class Visit>
  PLUGSMITH_DEVICE void for_each(const int32_t (&values)[Side * Side], uint32_t pitch, const Visit& visit) const {
    const auto visit_if = [&](const auto& has) {
      PLUGSMITH_UNROLL
      for (int index = 0; index < Side * Side; ++index) {
        if (has(index / Side, index % Side)) {
          visit((first_tap + index / Side * width + index % Side) * pitch, values[index]);
        }
      }
    };
    if (lines >= Side && columns >= Side) {
      visit_if([](int /*line*/, int /*column*/) { return true; });
    } else {
      visit_if([&](int line, int column) { return line < lines && column < columns; });
    }
  }
};

/// Leads along one axis from a position and a tap to (position * factor + offset + tap * pace) / divisor.
class Step {
 public:
  Step(const Window& window, int axis, bool to_fine)
      : taps_(window.size[axis]),
        factor_(to_fine ? window.stride[axis] : 1),
        offset_(to_fine ? -window.padding[axis] : window.padding[axis]),
        pace_(to_fine ? window.dilation[axis] : -window.dilation[axis]),
        divisor_(to_fine ? 1 : window.stride[axis]) {}

  PLUGSMITH_HOST_DEVICE int taps() const { return taps_; }

  /// Where a tap leads, or -1 outside the window, outside the extent, or between cells. A negative sum wraps around to
  /// beyond the extent.
  PLUGSMITH_DEVICE int32_t operator()(uint32_t position, int tap, uint32_t extent) const {
    const uint32_t sum = position * factor_ + (offset_ + tap * pace_);
    const uint32_t cell = divisor_.divide(sum);
    const uint32_t limit = tap < taps_ ? extent : 0;
    const int32_t reached = cell < limit ? static_cast<int32_t>(cell) : -1;
    return cell * divisor_.value() == sum ? reached : -1;
  }

 private:
  int taps_;
  uint32_t factor_;
  uint32_t offset_;
  uint32_t pace_;
  Divisor<uint32_t> divisor_;
};

/// Rows of blocks for up to `sites` each. It is never empty, so that no kernel drops out of the chain of waits.
inline dim3 grid_for(int32_t sites, int rows) {
  const int64_t blocks = lesser<int64_t>(divide_up(sites, kThreads), divide_up(resident_blocks(kThreads), rows));
  return {static_cast<uint32_t>(greater<int64_t>(blocks, 1)), static_cast<uint32_t>(rows)};
}

template <int Side>
class Walk {
 public:
  Walk(const Sites& from, const Window& window, bool to_fine)
      : from_(from),
        steps_{{window, 0, to_fine}, {window, 1, to_fine}, {window, 2, to_fine}},
        down_(divide_up(window.size[1], Side)),
        across_(divide_up(window.size[2], Side)) {}

  /// Queues a kernel in which each row of blocks has one patch.
  template <class Kernel, class... Arguments>
  Status launch(Kernel kernel, Stream stream, const Arguments&... arguments) const {
    return plugsmith::launch(kernel, {grid_for(from_.rows, patches()), kThreads, 0, stream, true}, *this, arguments...);
  }

  PLUGSMITH_HOST_DEVICE int patches() const { return steps_[0].taps() * down_.value() * across_.value(); }

  PLUGSMITH_DEVICE int32_t rows() const { return from_.rows; }
  PLUGSMITH_DEVICE int32_t count() const { return rows_in_use(*from_.count, from_.rows); }

  /// Visits patch `number` of the thread's sites. Without `all`, a patch whose plane leads nowhere is passed over.
  ///
  /// It waits for the previous kernel only when it has read a site, so that kernel must not be what writes them.
  template <class Visit>
  PLUGSMITH_DEVICE void for_each_patch(const Tree& to, int32_t number, bool all, const Visit& visit) const {
    const int first[kAxes] = {number / across_ / down_, number / across_ % down_ * Side, number % across_ * Side};
    for_each_item(count(), [&](int32_t row) {
      const Point point = read_point(from_, row);
      const int32_t z = contains(from_.lattice, point) ? step(point, 0, first[0], to) : -1;
      if (z >= 0 || all) {
        const Patch<Side> patch = patch_of(row, point, z, first, to);
        pdl_wait_and_trigger();
        visit(patch);
      }
    });
    pdl_wait_and_trigger();
  }

 private:
  PLUGSMITH_DEVICE int32_t step(const Point& point, int axis, int tap, const Tree& to) const {
    return steps_[axis](point.at[axis], tap, to.lattice().extents[axis]);
  }

  PLUGSMITH_DEVICE Patch<Side> patch_of(int32_t row, const Point& point, int32_t z, const int (&first)[kAxes],
                                        const Tree& to) const {
    const int size[kAxes] = {steps_[0].taps(), steps_[1].taps(), steps_[2].taps()};
    Patch<Side> patch{row,
                      (first[0] * size[1] + first[1]) * size[2] + first[2],
                      size[2],
                      size[1] - first[1],
                      size[2] - first[2],
                      {},
                      {},
                      {},
                      {}};
    const int64_t plane = z >= 0 ? to.plane_of(point.batch, z) : 0;
    PLUGSMITH_UNROLL
    for (int index = 0; index < Side; ++index) {
      const int32_t y = step(point, 1, first[1] + index, to);
      patch.starts[index] = to.line_of(plane, y);
      patch.leads_on[index] = (z | y) >= 0;
      const int32_t x = patch.x[index] = step(point, 2, first[2] + index, to);
      uint32_t bit = x >= 0 ? 1U << (x & 31) : 0;
      PLUGSMITH_UNROLL
      for (int owner = 0; owner <= index; ++owner) {
        if (patch.x[owner] >> 5 == x >> 5) {
          patch.bits[owner] |= bit;
          bit = 0;
        }
      }
    }
    return patch;
  }

  Sites from_;
  Step steps_[kAxes];
  Radix<int32_t> down_;
  Radix<int32_t> across_;
};

}  // namespace plugsmith::sparse
