// Samples for a generated plugin. Nothing says which shapes and values a region's operators accept, so likely ones are
// tried until an oracle does. Weights are the model's own.
#include "checks/cases/invent.h"
#include "checks/oracle/defined.h"
#include "checks/semantics/generated.h"
#include "operator/tuned_support.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using model::Extents;

struct Guess {
  int64_t extent;  ///< Of the last axis, if it is dynamic
  int64_t spread;  ///< How much shorter each axis before that is
  ValueStyle style;
};

constexpr Guess kOdd[] = {{11, 2, {3, 0}}, {7, 0, {7, 0}},  {7, 0, {1, 1}},
                          {3, 0, {2, 0}},  {2, 0, {0, -1}}, {1, 0, {1, -1}}};
constexpr Guess kAligned[] = {{16, 4, {8, 0}}, {8, 0, {8, 0}},  {8, 0, {1, 1}},
                              {16, 0, {2, 0}}, {4, 0, {4, -1}}, {32, 0, {0, -1}}};

/// The longest pass what the skeletons hold in registers, scan in one block, or sort without selecting first.
const Extents kOddLengths = {8209, 4111, 1031, 521, 263, 131, 67, 35, 19, 11, 7, 5, 3};
const Extents kAlignedLengths = {16400, 8208, 4112, 1032, 520, 264, 136, 72, 40, 24, 16, 8};

/// As ExtentGroups::work, for one variant. It takes some milliseconds on the emulator.
constexpr double kWorkOfVariant = 36'000;

Extents lengths_for(const ExtentGroups& groups, const Guess& guess) {
  Extents lengths;
  for (size_t group = 0; group < groups.size(); ++group) {
    lengths.push_back(std::max<int64_t>(guess.extent - guess.spread * groups.depth(group), guess.spread == 0 ? 1 : 2));
  }
  return lengths;
}

/// Where an oracle has left its domain or overflowed, implementations differ in what follows.
bool is_useless(const Array& output, Magnitudes magnitudes) {
  const auto is_lost = [&](double value) {
    return std::isnan(value) || (magnitudes == Magnitudes::kHuge && std::isinf(value));
  };
  return output.size() == 0 ||
         (magnitudes != Magnitudes::kOrdinary && std::ranges::any_of(op::values_of(output), is_lost));
}

/// Makes up inputs, and asks an oracle whether they are valid.
class RegionSampler {
 public:
  /// Lengths and values that are valid.
  struct Found {
    Extents lengths;
    ValueStyle style;
    std::string arbiter;  ///< The oracle that took them
    Sample inputs;
  };

  RegionSampler(const GeneratedSemantics& semantics, const NodeContext& node)
      : semantics_(semantics), region_(semantics.region()), python_(node.python), analysis_(region_) {
    for (int input = 0; input < std::ssize(region_.inputs); ++input) {
      are_weights_.push_back(weights_.emplace_back(node.weights(input)).has_value());
    }
    regroup(false);
  }

  const ExtentGroups& groups() const { return *groups_; }

  void regroup(bool frees_declared) {
    frees_declared_ = frees_declared;
    groups_.emplace(region_, analysis_, are_weights_, frees_declared);
  }

  /// The oracles are asked in the order given. ONNX Runtime is the strictest.
  std::optional<Found> search(std::span<const Guess> guesses, std::initializer_list<std::string> arbiters) const {
    for (const std::string& arbiter : arbiters) {
      for (Guess guess : guesses) {
        const Extents lengths = lengths_for(groups(), guess);
        for (const Signs signs : {Signs::kAny, Signs::kPositive}) {
          guess.style.signs = signs;
          std::optional<Sample> inputs = attempt(groups().shapes(lengths), guess.style, arbiter, false);
          if (!inputs) {
            break;
          }
          if (is_defined(*inputs)) {
            return Found{lengths, guess.style, arbiter, std::move(*inputs)};
          }
        }
      }
    }
    return std::nullopt;
  }

  /// With values like those that were found, but of these magnitudes, and with integers as spread as may be.
  std::optional<Sample> vary(const Found& found, const InputExtents& shapes, Magnitudes magnitudes) const {
    std::vector<Signs> choices = {found.style.signs};
    if (magnitudes != Magnitudes::kOrdinary) {
      choices = {Signs::kAny, Signs::kNotNegative, Signs::kPositive};
    }
    for (const auto& [spreads, least] : {std::pair(true, found.style.least), {false, found.style.least}, {false, -1}}) {
      for (const Signs signs : choices) {
        auto inputs = attempt(shapes, {found.style.size, least, signs, magnitudes, spreads}, found.arbiter, true);
        if (inputs && is_defined(*inputs)) {
          return inputs;
        }
      }
      if (!has_integers()) {
        break;
      }
    }
    return std::nullopt;
  }

 private:
  bool is_defined(const Sample& inputs) const {
    return has_defined_result(semantics_.function(), semantics_.own_inputs(inputs), python_);
  }

  bool has_integers() const {
    for (int input = 0; input < std::ssize(region_.inputs); ++input) {
      if (!are_weights_[input] && !model::is_float(region_.inputs[input].element())) {
        return true;
      }
    }
    return false;
  }

  /// Shapes that the plugin will refuse are kept, and so become a finding, if the model and both of ONNX's
  /// implementations allow them. Each of those alone lets some invalid ones through.
  std::optional<Sample> attempt(const InputExtents& shapes, const ValueStyle& style, const std::string& arbiter,
                                bool is_variant) const {
    std::mt19937 random(1);
    Sample inputs;
    for (int input = 0; input < std::ssize(region_.inputs); ++input) {
      inputs.push_back(weights_[input] ? *weights_[input] : invent_input(region_, input, shapes, style, random));
    }
    const Sample own = semantics_.own_inputs(inputs);
    const std::optional<Sample> outputs = semantics_.ask(arbiter, own, python_);
    if (!outputs || !(frees_declared_ || semantics_.declares_outputs(*outputs))) {
      return std::nullopt;
    }
    const bool is_useful =
        std::ranges::none_of(*outputs, [&](const Array& output) { return is_useless(output, style.magnitudes); });
    if (is_variant && !is_useful) {
      return std::nullopt;
    }
    if (!compiler::fits(region_, own) &&
        (frees_declared_ || arbiter != kOnnxRuntime || !is_useful || !evaluator_agrees(own, *outputs))) {
      return std::nullopt;
    }
    std::ranges::move(semantics_.shape_inputs(own, python_), std::back_inserter(inputs));
    return inputs;
  }

  bool evaluator_agrees(const Sample& own, const Sample& outputs) const {
    if (std::ranges::count(region_.nodes, "GroupNormalization", &onnx::NodeProto::op_type) > 0) {
      return false;  // Both run its function, which broadcasts a scale that the operator's text forbids.
    }
    const std::optional<Sample> second = semantics_.ask(kEvaluator, own, python_);
    return second && std::ranges::equal(*second, outputs, {}, &Array::extents, &Array::extents);
  }

  const GeneratedSemantics& semantics_;
  const compiler::Region& region_;
  Python& python_;
  compiler::ExtentAnalysis analysis_;
  std::vector<std::optional<Array>> weights_;
  std::vector<bool> are_weights_;
  std::optional<ExtentGroups> groups_;
  bool frees_declared_ = false;
};

/// Collects the variants of one region, starting from a small, odd sample.
class RegionVariants {
 public:
  RegionVariants(const RegionSampler& sampler, RegionSampler::Found found, double budget)
      : sampler_(sampler), groups_(sampler.groups()), found_(std::move(found)), budget_(budget) {}

  void add_magnitudes() {
    add("zeros and ties", {found_.lengths}, Magnitudes::kEdges);
    add("large", {aligned(), found_.lengths}, Magnitudes::kLarge);
    add("huge", {found_.lengths}, Magnitudes::kHuge);
    add("tiny", {found_.lengths}, Magnitudes::kTiny);
  }

  void add_ones() {
    add("extents of 1", {Extents(groups_.size(), 1)});
    for (size_t group = 0; group < groups_.size() && groups_.size() > 1; ++group) {
      add("extents of 1",
          {with(group % 2 == 0 ? found_.lengths : aligned(), group, 1), with(found_.lengths, group, 1)});
    }
  }

  void add_broadcasts() {
    for (const std::vector<compiler::InputAxis>& axes : groups_.broadcasts()) {
      for (const Extents& lengths : {found_.lengths, aligned()}) {
        InputExtents shapes = groups_.shapes(lengths);
        for (const compiler::InputAxis& at : axes) {
          shapes[at.input][at.axis] = 1;
        }
        add_shapes("broadcast", shapes, Magnitudes::kOrdinary);
      }
    }
  }

  /// All extents at once, which gives several tiles in each direction.
  void add_medium(Magnitudes magnitudes) {
    for (const Extents* ladder : {&kOddLengths, &kAlignedLengths}) {
      const auto candidates = [&](int64_t length) {
        Extents unequal;
        for (size_t group = 0; group < groups_.size(); ++group) {
          unequal.push_back(ladder == &kOddLengths || groups_.depth(group) < 2 ? length + 8 * (group % 2) : 3);
        }
        return std::vector{unequal, Extents(groups_.size(), length)};
      };
      const auto first = std::ranges::find_if(*ladder, [](int64_t length) { return length < 600; });
      add_largest("several blocks", {first, ladder->end()}, candidates, magnitudes);
    }
  }

  /// Each extent in turn, while the others are as short as the operators allow.
  void add_long() {
    for (size_t group = 0; group < groups_.size(); ++group) {
      Extents others(groups_.size(), 1);
      others[group == 0 ? groups_.size() - 1 : 0] = 2;
      const auto odd = [&](int64_t length) {
        return std::vector{with(others, group, length), with(found_.lengths, group, length)};
      };
      add_largest("long", kOddLengths, odd, Magnitudes::kOrdinary);
      add_largest("tiny", std::span(kOddLengths).subspan(3), odd, Magnitudes::kTiny);
      if (groups_.depth(group) == 0) {
        add_largest("long", std::span(kOddLengths).subspan(2), odd, Magnitudes::kOrdinary);
        add_largest("long", std::span(kOddLengths).subspan(4), odd, Magnitudes::kOrdinary);  // A warp's share
        add_largest("long", kAlignedLengths, odd, Magnitudes::kOrdinary);
      } else {
        const auto wide = [&](int64_t length) { return std::vector<Extents>{with(with(others, 0, 8), group, length)}; };
        add_largest("long", kAlignedLengths, wide, Magnitudes::kOrdinary);
      }
    }
  }

  std::vector<Variant> take() { return std::move(variants_); }

 private:
  static Extents with(Extents lengths, size_t group, int64_t length) {
    lengths[group] = length;
    return lengths;
  }

  Extents aligned() const {
    Extents lengths;
    for (size_t group = 0; group < groups_.size(); ++group) {
      lengths.push_back(groups_.depth(group) < 2 ? 16 >> groups_.depth(group) : 2);
    }
    return groups_.work(lengths) <= std::max(budget_, groups_.work(found_.lengths)) ? lengths : found_.lengths;
  }

  bool add_shapes(const std::string& name, const InputExtents& shapes, Magnitudes magnitudes) {
    const auto [entry, is_new] = tried_.try_emplace({shapes, magnitudes}, false);
    if (std::optional<Sample> inputs = is_new ? sampler_.vary(found_, shapes, magnitudes) : std::nullopt) {
      variants_.push_back({name, std::move(*inputs)});
      entry->second = true;
    }
    return entry->second;
  }

  /// The first of the candidates that is valid.
  void add(const std::string& name, const std::vector<Extents>& candidates,
           Magnitudes magnitudes = Magnitudes::kOrdinary) {
    for (const Extents& lengths : candidates) {
      if (add_shapes(name, groups_.shapes(lengths), magnitudes)) {
        return;
      }
    }
  }

  /// The first of the candidates that is valid at the greatest length of the ladder that it can afford.
  void add_largest(const std::string& name, std::span<const int64_t> ladder,
                   const std::function<std::vector<Extents>(int64_t)>& candidates, Magnitudes magnitudes) {
    for (size_t choice = 0; choice < candidates(1).size(); ++choice) {
      const auto length =
          std::ranges::find_if(ladder, [&](int64_t one) { return groups_.work(candidates(one)[choice]) <= budget_; });
      if (length == ladder.end()) {
        continue;
      }
      const InputExtents shapes = groups_.shapes(candidates(*length)[choice]);
      if (add_shapes(name, shapes, magnitudes) || add_shapes(name, shapes, Magnitudes::kOrdinary)) {
        return;
      }
    }
  }

  const RegionSampler& sampler_;
  const ExtentGroups& groups_;
  RegionSampler::Found found_;
  double budget_;
  std::map<std::pair<InputExtents, Magnitudes>, bool> tried_;
  std::vector<Variant> variants_;
};

}  // namespace

std::optional<Sample> GeneratedSemantics::sample(const NodeContext& node, bool full_size) const {
  const bool is_dynamic = std::ranges::any_of(node.site.input_types(), &model::Type::has_dynamic_extent);
  if (!full_size && (!is_dynamic || node.is_too_large())) {
    return std::nullopt;
  }
  const RegionSampler sampler(*this, node);
  auto found = sampler.search(full_size ? kAligned : kOdd, {kOnnxRuntime, kEvaluator, kInterpreter});
  return found ? std::optional(std::move(found->inputs)) : std::nullopt;
}

std::vector<Variant> GeneratedSemantics::variants(const NodeContext& node) const {
  if (node.reads_mapped_weight) {
    return {};
  }
  RegionSampler sampler(*this, node);
  const bool is_dynamic = sampler.groups().size() > 0;
  const double work = sampler.groups().work(lengths_for(sampler.groups(), kOdd[0]));
  const auto search = [&] {
    auto found = sampler.search(kOdd, {kOnnxRuntime, kInterpreter});
    return found ? found : sampler.search(kAligned, {kOnnxRuntime});
  };
  std::optional<RegionSampler::Found> found;
  if (work > 4 * kWorkOfVariant) {  // The same kernels serve smaller extents than the model's, if its operators do.
    sampler.regroup(true);
    found = search();
  }
  if (!found && work <= 64 * kWorkOfVariant) {
    sampler.regroup(false);
    found = search();
  }
  if (!found) {
    return {};
  }
  if (is_random()) {  // Each variant is run a hundred times.
    RegionVariants variants(sampler, std::move(*found), kWorkOfVariant / 16);
    if (is_dynamic) {
      variants.add_medium(Magnitudes::kOrdinary);
    }
    return variants.take();
  }
  const double budget = found->arbiter == kOnnxRuntime ? kWorkOfVariant : kWorkOfVariant / 4;
  RegionVariants variants(sampler, std::move(*found), budget);
  variants.add_magnitudes();
  variants.add_broadcasts();
  if (sampler.groups().size() > 0) {
    variants.add_medium(Magnitudes::kEdges);
  }
  if (is_dynamic) {
    variants.add_ones();
    variants.add_long();
  }
  return variants.take();
}

}  // namespace plugsmith::checks
