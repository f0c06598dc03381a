#include "checks/whole_model/wrong_layers.h"

namespace plugsmith::checks {
namespace {

using Sites = std::vector<size_t>;
using Kind = WrongLayers::Kind;

/// The fewest nodes that spoil the outputs, given that `fine` of them do not and that `spoiling` do. A number at which
/// TensorRT refuses the part says nothing, so the search goes round it.
size_t bisect(size_t fine, size_t spoiling, const std::function<Hybrid::Outcome(size_t)>& outcome_of) {
  std::vector<size_t> open;
  for (size_t count = fine + 1; count < spoiling; ++count) {
    open.push_back(count);
  }
  while (!open.empty()) {
    const auto middle = open.begin() + std::ssize(open) / 2;
    const Hybrid::Outcome outcome = outcome_of(*middle);
    if (outcome == Hybrid::Outcome::kWrong) {
      spoiling = *middle;
      open.erase(middle, open.end());
    } else {
      open.erase(outcome == Hybrid::Outcome::kRight ? open.begin() : middle, middle + 1);
    }
  }
  return spoiling;
}

Sites first_of(const Sites& sites, size_t count) {
  return {sites.begin(), sites.begin() + static_cast<int64_t>(count)};
}
Sites last_of(const Sites& sites, size_t count) { return {sites.end() - static_cast<int64_t>(count), sites.end()}; }

class LayerSearch {
 public:
  LayerSearch(const model::Graph& graph, Hybrid& hybrid) : scope_(graph.scopes().front()), hybrid_(hybrid) {}

  WrongLayers find(const fs::path& reproducer) {
    Sites all = scope_.sites;
    std::erase_if(all, [&](size_t site) { return scope_.site(site).output(0).is_constant; });
    // The builder chooses each layer's type by its speed, so an overflow comes and goes as the model is cut.
    const Sites overflowing = hybrid_.has_16_bits(all) ? find_overflows() : Sites();
    if (hybrid_.has_16_bits(overflowing)) {
      const std::string evidence = hybrid_.last_difference();
      if (hybrid_.outcome_of(all, overflowing) == Hybrid::Outcome::kRight) {
        return {Kind::kRange, overflowing, evidence};
      }
    }
    const Sites prefix =
        first_of(all, bisect(0, all.size(), [&](size_t count) { return hybrid_.outcome_of(first_of(all, count)); }));

    // Nodes that merely share an input are seldom fused, so they are only tried if the last node's own ancestors fail.
    Sites found = shortest_suffix(with_ancestors(prefix));
    found = found.empty() ? shortest_suffix(prefix) : found;
    WrongLayers wrong{found.size() > 1 ? Kind::kFusion : Kind::kLayer, found.empty() ? last_of(prefix, 1) : found,
                      hybrid_.last_difference()};
    if (hybrid_.has_16_bits(wrong.sites) && hybrid_.outcome_of(wrong.sites, wrong.sites) == Hybrid::Outcome::kRight) {
      const bool overflows = std::ranges::find_first_of(wrong.sites, overflowing) != wrong.sites.end();
      wrong.kind = overflows ? Kind::kRange : Kind::kPrecision;
    }
    hybrid_.write_reproducer(found.empty() ? prefix : found, reproducer);
    return wrong;
  }

 private:
  /// The last node, and those that it depends on.
  Sites with_ancestors(const Sites& prefix) const {
    std::set<size_t> needed = {prefix.back()};
    Sites sites;
    for (auto site = prefix.rbegin(); site != prefix.rend(); ++site) {
      if (!needed.contains(*site)) {
        continue;
      }
      sites.push_back(*site);
      for (const std::string& name : model::reads_of(*scope_.site(*site).node)) {
        needed.insert(scope_.producer(name).value_or(*site));
      }
    }
    std::ranges::reverse(sites);
    return sites;
  }

  /// Faults are mostly short, so it doubles the length first. Empty if even all of the nodes are right.
  Sites shortest_suffix(const Sites& sites) {
    const auto outcome_of = [&](size_t count) { return hybrid_.outcome_of(last_of(sites, count)); };
    for (size_t fine = 0; fine < sites.size();) {
      const size_t count = std::clamp<size_t>(2 * fine, 1, sites.size());
      if (outcome_of(count) == Hybrid::Outcome::kWrong) {
        return last_of(sites, bisect(fine, count, outcome_of));
      }
      fine = count;
    }
    return {};
  }

  /// The nodes that make or read a float32 tensor which float16 cannot hold. One overflow hides those after it, but the
  /// model's activations show all of them at once.
  Sites find_overflows() const {
    constexpr double kLargestFloat16 = 65504;
    std::set<std::string> reals;
    for (const auto& [name, tensor] : scope_.tensors) {
      if (tensor.type.element() == onnx::TensorProto::FLOAT && !tensor.is_constant) {
        reals.insert(name);
      }
    }
    std::set<size_t> sites;
    for (const auto& [name, magnitude] : hybrid_.magnitudes(reals)) {
      if (magnitude > kLargestFloat16) {
        sites.insert(scope_.readers(name).begin(), scope_.readers(name).end());
        if (const std::optional<size_t> producer = scope_.producer(name)) {
          sites.insert(*producer);
        }
      }
    }
    return {sites.begin(), sites.end()};
  }

  const model::Scope& scope_;  ///< The main graph's
  Hybrid& hybrid_;
};

}  // namespace

WrongLayers find_wrong_layers(const WholeModel& whole, const model::Graph& graph, runtime::TensorRt& tensorrt,
                              const EngineSettings& engine, const runtime::Profile& profile, const Settings& settings,
                              const fs::path& reproducer, Deadline deadline) {
  const auto search = [&] {
    tensorrt.warm_up(engine.effort);
    Hybrid hybrid(whole, graph, tensorrt, engine, profile, settings.tolerance, deadline);
    WrongLayers wrong;
    try {
      hybrid.choose_case();
      wrong = LayerSearch(graph, hybrid).find(reproducer);
    } catch (const Error& error) {
      wrong.evidence = error.what();
    }
    return Json{
        {"kind", wrong.kind}, {"sites", wrong.sites}, {"evidence", wrong.evidence}, {"builds", hybrid.builds()}};
  };
  WrongLayers wrong;
  try {
    const Json answer = isolate(search);
    wrong = {answer["kind"], answer["sites"], answer["evidence"], answer["builds"]};
  } catch (const Fault& fault) {
    wrong.evidence = fault.what();
  }
  whole.subject.python->stop();
  return wrong;
}

}  // namespace plugsmith::checks
