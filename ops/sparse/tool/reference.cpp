#include "sparse/tool/reference.h"

#include <array>
#include <cmath>
#include <map>
#include <set>

#include "base/parallel.h"

namespace plugsmith::sparse {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

/// The batch, and three coordinates.
using Cell = std::array<int64_t, kAxes + 1>;
using Cells = std::vector<std::optional<Cell>>;

bool is_inside(const Cell& cell, const Lattice& lattice) {
  return cell[0] >= 0 && cell[0] < lattice.batch &&
         std::equal(cell.begin() + 1, cell.end(), lattice.extents,
                    [](int64_t at, int64_t extent) { return at >= 0 && at < extent; });
}

int place_of_column(int column, const Lattice& lattice) { return column == 0 ? 0 : column + kAxes - lattice.rank; }

/// Nothing for a row that is outside the lattice.
Cells cells_of(const Array& indices, const Array& count, const Lattice& lattice) {
  Cells cells(counted(count, indices.extents[0]));
  for (int64_t row = 0; row < std::ssize(cells); ++row) {
    Cell cell{};
    for (int column = 0; column <= lattice.rank; ++column) {
      cell.at(place_of_column(column, lattice)) = indices.integer(row * (lattice.rank + 1) + column);
    }
    cells[row] = is_inside(cell, lattice) ? std::optional(cell) : std::nullopt;
  }
  return cells;
}

std::optional<Cell> follow(Cell cell, const Window& window, int tap, bool to_fine) {
  for (int axis = kAxes - 1; axis >= 0; tap /= window.size[axis--]) {
    const int64_t offset = int64_t{tap % window.size[axis]} * window.dilation[axis] - window.padding[axis];
    int64_t& at = cell.at(axis + 1);
    if (!to_fine && (at - offset) % window.stride[axis] != 0) {
      return std::nullopt;
    }
    at = to_fine ? at * window.stride[axis] + offset : (at - offset) / window.stride[axis];
  }
  return cell;
}

Array map_between(const Cells& sources, const Cells& targets, const Window& window, bool transposed) {
  std::map<Cell, int64_t> rows;
  for (int64_t row = 0; row < std::ssize(sources); ++row) {
    if (const auto& source = sources[row]) {
      rows.emplace(*source, row);
    }
  }
  Array map = Array::zeros(Proto::INT32, {window.taps(), std::ssize(targets)});
  for_each_in_parallel(map.size(), [&](int64_t entry) {
    const auto& target = targets[entry % targets.size()];
    const auto source =
        target ? follow(*target, window, static_cast<int>(entry / targets.size()), !transposed) : std::nullopt;
    const auto found = source ? rows.find(*source) : rows.end();
    map.set(entry, found != rows.end() ? static_cast<double>(found->second) : -1);
  });
  return map;
}

Array number_of(const model::Extents& extents, int64_t value) {
  return model::integer_array(extents, {value}, Proto::INT32);
}

/// Calls `visit(tap, source row)` for each source that a row of a layer has.
template <class Visit>
void for_each_source(const Arrays& inputs, int64_t row, const Visit& visit) {
  const Array& map = inputs[1];
  for (int64_t tap = 0; tap < map.extents[0]; ++tap) {
    if (const int64_t source = map.integer(tap * map.extents[1] + row); source >= 0 && source < inputs[0].extents[0]) {
      visit(tap, source);
    }
  }
}

/// As [outputs, taps, inputs].
std::vector<double> plain_weights(const Array& weights, const Packing& packing, bool packed) {
  std::vector<double> plain(int64_t{packing.outputs} * packing.taps * packing.inputs);
  for (int64_t offset = 0, count = weights.size(); offset < count; ++offset) {
    if (const int64_t source = packed ? packing.source(offset) : offset; source >= 0) {
      plain[source] = weights.get(offset);
    }
  }
  return plain;
}

double activated(const Conv& op, double value) {
  switch (op.activation) {
    case Activation::kRelu: return value < 0 ? 0 : value;
    case Activation::kSigmoid: return 1 / (1 + std::exp(-value));
    case Activation::kLeakyRelu: return value < 0 ? value * op.alpha : value;
    default: return value;
  }
}

}  // namespace

int64_t counted(const Array& count, int64_t rows) { return std::clamp<int64_t>(count.integer(0), 0, rows); }

Arrays reference_of(const LookUp& op, const Arrays& inputs) {
  return {map_between(cells_of(inputs[0], inputs[1], op.input_lattice()),
                      cells_of(inputs[2], inputs[3], op.output_lattice()), op.window.window(), op.transposed)};
}

Arrays reference_of(const Resample& op, const Arrays& inputs) {
  const Lattice lattice = op.output_lattice();
  const Window window = op.window.window();
  const Cells sources = cells_of(inputs[0], inputs[1], op.input_lattice());
  std::set<Cell> reached;
  for (const auto& source : sources) {
    for (int tap = 0; tap < window.taps(); ++tap) {
      if (const auto cell = source ? follow(*source, window, tap, op.transposed) : std::nullopt;
          cell && is_inside(*cell, lattice)) {
        reached.insert(*cell);
      }
    }
  }
  const int64_t count = std::min<int64_t>(std::ssize(reached), op.capacity);
  Array indices = Array::zeros(Proto::INT32, {count, lattice.rank + 1});
  Cells targets;
  for (auto cell = reached.begin(); std::ssize(targets) < count; targets.emplace_back(*cell++)) {
    for (int column = 0; column <= lattice.rank; ++column) {
      indices.set(std::ssize(targets) * (lattice.rank + 1) + column,
                  static_cast<double>(cell->at(place_of_column(column, lattice))));
    }
  }
  Arrays outputs = {indices, number_of({1}, count), number_of({1}, std::ssize(reached) > count ? 1 : 0),
                    map_between(sources, targets, window, op.transposed)};
  if (op.has_inner()) {
    outputs.push_back(map_between(targets, targets, op.inner_window(), false));
  }
  return outputs;
}

Arrays reference_of(const Conv& op, const Arrays& inputs) {
  const Array& affine = inputs[4];
  const Packing packing{static_cast<int>(inputs[1].extents[0]), static_cast<int>(inputs[0].extents[1]),
                        static_cast<int>(affine.extents[1])};
  const std::vector<double> weights = plain_weights(inputs[3], packing, op.packed);
  Array output = Array::zeros(Proto::DOUBLE, {counted(inputs[2], inputs[1].extents[1]), packing.outputs});
  for_each_in_parallel(output.extents[0], [&](int64_t row) {
    std::vector<double> features(packing.inputs);
    std::vector<double> sums(packing.outputs);
    for_each_source(inputs, row, [&](int64_t tap, int64_t source) {
      std::ranges::generate(features, [&, at = source * packing.inputs]() mutable { return inputs[0].get(at++); });
      for (int64_t channel = 0; channel < packing.outputs; ++channel) {
        sums[channel] += std::transform_reduce(features.begin(), features.end(),
                                               weights.begin() + (channel * packing.taps + tap) * packing.inputs, 0.0);
      }
    });
    for (int64_t channel = 0, at = row * packing.outputs; channel < packing.outputs; ++channel, ++at) {
      output.set(at, activated(op, sums[channel] * affine.get(channel) + affine.get(packing.outputs + channel) +
                                       (op.residual ? inputs[5].get(at) : 0)));
    }
  });
  return {output};
}

Arrays reference_of(const MaxPool& /*op*/, const Arrays& inputs) {
  const int64_t channels = inputs[0].extents[1];
  Array output = Array::zeros(Proto::DOUBLE, {counted(inputs[2], inputs[1].extents[1]), channels});
  for (int64_t at = 0, count = output.size(); at < count; ++at) {
    std::optional<double> largest;
    for_each_source(inputs, at / channels, [&](int64_t /*tap*/, int64_t source) {
      const double value = inputs[0].get(source * channels + at % channels);
      largest = !largest || std::isnan(value) ? value : std::max(*largest, value);
    });
    output.set(at, largest.value_or(0));
  }
  return {output};
}

Arrays reference_of(const Densify& op, const Arrays& inputs) {
  const Array& features = inputs[0];
  const Lattice lattice = op.lattice();
  const Cells cells = cells_of(inputs[1], inputs[2], lattice);
  Array output = Array::zeros(features.element, op.shape);
  for (int64_t row = std::min(std::ssize(cells), features.extents[0]) - 1; row >= 0; --row) {  // The first is last.
    const auto& cell = cells[row];
    for (int64_t channel = 0; cell && channel < features.extents[1]; ++channel) {
      int64_t offset = 0;
      for (const int axis : op.order) {
        offset = axis == 0   ? offset * lattice.batch + cell->at(0)
                 : axis == 1 ? offset * features.extents[1] + channel
                             : offset * op.spatial_shape[axis - 2] + cell->at(place_of_column(axis - 1, lattice));
      }
      output.set(offset, features.get(row * features.extents[1] + channel));
    }
  }
  return {output};
}

Arrays reference_of(const Trim& op, const Arrays& inputs) {
  Array rows = inputs[0];
  rows.extents[0] = counted(inputs[1], std::min(rows.extents[0], inputs[op.follows ? 2 : 0].extents[0]));
  rows.bytes.resize(rows.size() * model::size_of(rows.element));
  return op.follows ? Arrays{rows} : Arrays{rows, number_of({}, rows.extents[0])};
}

Array pack(const Array& weights) {
  const int64_t outputs = weights.extents.front();
  const int64_t inputs = weights.extents.back();
  const Packing packing{static_cast<int>(weights.size() / outputs / inputs), static_cast<int>(inputs),
                        static_cast<int>(outputs)};
  Array packed = Array::zeros(Proto::FLOAT16, {packing.taps, packing.steps(), packing.tiles(), kPieceSize});
  for (int64_t offset = 0; offset < packing.size(); ++offset) {
    if (const int64_t source = packing.source(offset); source >= 0) {
      packed.set(offset, weights.get(source));
    }
  }
  return packed;
}

}  // namespace plugsmith::sparse
