#include "compiler/extents.h"

#include <cmath>

#include "compiler/lower/region.h"

namespace plugsmith::compiler {
namespace {

/// Counts the work of stages, for given values of the inputs' extents.
class WorkCounter {
 public:
  WorkCounter(const Exprs& symbols, const Exprs& values) : substitute_(substitution(symbols, values)) {}

  double length(Expr extent) {
    constexpr int64_t kUnknownLength = 8;  // It depends on an input's values.
    return static_cast<double>(substitute_(extent).integer().value_or(kUnknownLength));
  }

  /// The work of the largest stage, over all the steps of the loops that it is in.
  double of_largest(const std::vector<Stage>& stages) {
    constexpr double kWorkOfLaunch = 256;
    double most = 0;
    for (const Stage& stage : stages) {
      if (const auto* loop = std::get_if<routine::Loop>(&stage.routine)) {
        most = std::max(most, length(loop->steps) * 8 * of_largest(loop->body));  // A step has many stages.
      } else {
        most = std::max({most, of_stage(stage), kWorkOfLaunch});
      }
    }
    return most;
  }

 private:
  double of_stage(const Stage& stage) {
    double reads = 1;
    for (const Expr& e : stage.expressions()) {
      reads = std::max(reads, reduced(e));
    }
    const Exprs sizes = stage.sizes();
    if (stage.is<routine::Map>()) {
      return reads * volume(stage.shape());
    }
    if (stage.is<routine::Product>()) {
      return reads * of_product(sizes);
    }
    if (const auto* filter = std::get_if<routine::Filter>(&stage.routine)) {
      return reads * volume({filter->planes, filter->rows}) *
             (volume({filter->width, filter->line_taps}) + volume({filter->columns, filter->column_taps}));
    }
    if (stage.is<routine::Eliminate>()) {
      return volume(sizes) * length(sizes[1]);
    }
    return reads * volume(sizes.slice(0, 2)) * (stage.is<routine::Fourier>() ? 4 : 1);
  }

  double volume(const Exprs& shape) {
    double product = 1;
    for (const Expr& extent : shape) {
      product *= length(extent);
    }
    return product;
  }

  /// For the batches, rows, columns and depth. Tiles are computed whole, but their loop is quick.
  double of_product(const Exprs& sizes) {
    const auto padded = [&](int position, double tile) { return std::ceil(length(sizes[position]) / tile) * tile; };
    return length(sizes[0]) * padded(1, 64) * padded(2, 64) * padded(3, 16) / 128;
  }

  /// The steps of its deepest nest of reductions.
  double reduced(Expr e) {
    if (!e->reduces) {
      return 1;
    }
    if (!reduced_.contains(e)) {
      double steps = 1;
      for (const Expr& part : e->args) {
        steps = std::max(steps, reduced(part));
      }
      reduced_[e] = steps * (e->op == Op::kReduce ? length(extent_of(e->args[0])) : 1);
    }
    return reduced_[e];
  }

  Transform substitute_;
  ExprMap<double> reduced_;
};

}  // namespace

struct ExtentAnalysis::Lowered {
  explicit Lowered(Region given) : source(std::move(given)), region(source, true), program(region.lower(false)) {}

  Arena arena;
  Region source;
  LoweredRegion region;
  const Program& program;
  ExprMap<InputAxis> axes;
};

ExtentAnalysis::ExtentAnalysis(const Region& region) : lowered_(std::make_unique<Lowered>(region)) {
  LoweredRegion& lowered = lowered_->region;
  ExprMap<InputAxis>& axes = lowered_->axes;
  for (int input = 0; input < std::ssize(lowered.shapes); ++input) {
    for (int axis = 0; axis < lowered.shapes[input].rank(); ++axis) {
      if (const Expr extent = lowered.shapes[input][axis]; !extent.integer()) {
        axes[extent] = {input, axis};
      }
    }
  }
  try {
    if (lowered.may_speculate) {
      lowered.lower(true);
    }
  } catch (const Refusal&) {
    lowered.assumed.clear();  // What looked likely cannot all hold at once.
  }
  for (const bool is_required : {true, false}) {
    for (const Equation& equation : is_required ? lowered.certain : lowered.assumed) {
      if (!axes.contains(equation.symbol)) {  // A condition: see `expect`
        continue;
      }
      if (const auto number = equation.value.integer()) {
        ties_.push_back({axes.at(equation.symbol), std::nullopt, *number, is_required});
      } else if (axes.contains(equation.value)) {
        ties_.push_back({axes.at(equation.symbol), axes.at(equation.value), 0, is_required});
      }
    }
  }
}

ExtentAnalysis::~ExtentAnalysis() = default;

double ExtentAnalysis::work(const std::vector<model::Extents>& inputs) const {
  Exprs symbols;
  Exprs values;
  for (const auto& [symbol, place] : lowered_->axes) {
    symbols.push_back(symbol);
    values.push_back(inputs[place.input][place.axis]);
  }
  return WorkCounter(symbols, values).of_largest(lowered_->program.stages);
}

}  // namespace plugsmith::compiler
