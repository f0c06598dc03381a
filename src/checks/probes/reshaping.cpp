// The probes that move one plugin between shapes: profiles, two contexts, leaks and empty tensors.
#include <malloc.h>

#include <chrono>
#include <climits>
#include <set>

#include "checks/error_locations.h"
#include "checks/probes/probes.h"
#include "runtime/runner.h"

namespace plugsmith::checks {
namespace {

using runtime::Axis;
using Values = std::vector<Value>;

constexpr int64_t kMostElements = 1 << 24;
constexpr size_t kMostBytesOnEmulator = 256 << 10;  // Of an enlarged case, which runs a dozen times

model::Array repeated(const model::Array& array, const model::Extents& extents) {
  model::Array result = model::Array::zeros(array.element, extents);
  const size_t size = model::size_of(array.element);
  for (int64_t index = 0, count = result.size(); index < count; ++index) {
    const model::Extents at = coordinates_of(index, extents);
    int64_t offset = 0;
    for (int axis = 0; axis < array.rank(); ++axis) {
      offset = offset * array.extents[axis] + at[axis] % array.extents[axis];
    }
    array.bytes.copy(&result.bytes[index * size], size, offset * size);
  }
  return result;
}

/// Multiplies the inputs' first dynamic extents, with `last_too` their last, and all that equal those. The values are
/// repeated, so that indices stay valid. Nothing if no extent may change, or if it is not known which others would.
std::optional<Values> rescaled(const Trial& trial, int64_t factor, bool last_too) {
  const Case& test = trial.test;
  const auto may_change = [&](size_t input, size_t axis) {
    return test.axes[input][axis] == Axis::kDynamic ||
           (trial.creator.is_ours && test.axes[input][axis] == Axis::kUnknown);
  };
  std::set<int64_t> chosen;
  for (size_t input = 0; input < test.inputs.size(); ++input) {
    const model::Extents& extents = test.inputs[input].extents();
    if (runtime::is_shape_input(test.node, static_cast<int>(input)) || test.semantics.has_derived_inputs() ||
        model::volume(extents) > kMostElements ||
        (!trial.creator.is_ours && std::ranges::count(test.axes[input], Axis::kUnknown) > 0)) {
      return std::nullopt;
    }
    std::vector<int64_t> own;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (may_change(input, axis)) {
        own.push_back(extents[axis]);
      }
    }
    if (!own.empty()) {
      chosen.insert({own.front(), last_too ? own.back() : own.front()});
    }
  }
  Values inputs;
  for (size_t input = 0; input < test.inputs.size() && !chosen.empty(); ++input) {
    model::Extents extents = test.inputs[input].extents();
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      extents[axis] *= may_change(input, axis) && chosen.contains(extents[axis]) ? factor : 1;
    }
    inputs.emplace_back(repeated(test.inputs[input].on_host(), extents));
  }
  return chosen.empty() || objection_to(test.semantics.contract(), inputs) ? std::nullopt : std::optional(inputs);
}

/// A plugin may refuse shapes that its model declares as possible, by saying so before it runs.
bool accepts(const Trial& trial, const Values& inputs) {
  try {
    runtime::Instance instance = trial.build(inputs);
    instance.attach().prepare(instance.tactics().front(), instance.most());
    return true;
  } catch (const Fault&) {
    return false;
  }
}

std::string shapes_text(const Values& inputs) { return fmt::format("{}", fmt::join(describe_all(inputs), ", ")); }

/// Larger inputs if that is possible. Else a copy, which for others' plugins has other values.
Values other_inputs(const Trial& trial, bool& is_larger) {
  const auto larger = rescaled(trial, 2, !trial.build(trial.test.inputs).is_batched());
  const bool is_slow = trial.creator.is_ours && !trial.device().is_gpu();
  is_larger =
      larger && accepts(trial, *larger) && (!is_slow || trial.build(*larger).most().bytes() <= kMostBytesOnEmulator);
  if (is_larger) {
    return *larger;
  }
  Values inputs;
  for (const Value& input : trial.test.inputs) {
    model::Array array = input.on_host();
    const bool is_scaled = model::is_float(array.element) && !trial.creator.is_ours;
    for (int64_t index = 0, count = is_scaled ? array.size() : 0; index < count; ++index) {
      array.set(index, 0.75 * array.get(index));
    }
    inputs.emplace_back(std::move(array));
  }
  return inputs;
}

int64_t heap_bytes() {
#if __GLIBC_PREREQ(2, 33)
  const struct mallinfo2 heap = mallinfo2();
#else
  const struct mallinfo heap = mallinfo();
#endif
  return static_cast<int64_t>(heap.uordblks) + static_cast<int64_t>(heap.hblkhd);
}

struct Growth {
  int64_t least = INT64_MAX;  ///< For each change, in any round
  int64_t most = 0;
  int fewest_changes = INT_MAX;  ///< In any round
};

/// It measures three rounds, so that a cache that fills does not count.
Growth growth_of(const std::function<void()>& change, const std::function<int64_t()>& measure, int most_changes) {
  Growth growth;
  for (int round = 0; round < 3 && growth.least > 0; ++round) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    const int64_t before = measure();
    int changes = 0;
    for (; changes < most_changes && (changes < 2 || std::chrono::steady_clock::now() < end); ++changes) {
      change();
    }
    const int64_t each = (measure() - before) / changes;
    growth.least = std::min(growth.least, each);
    growth.most = std::max(growth.most, each);
    growth.fewest_changes = std::min(growth.fewest_changes, changes);
  }
  return growth;
}

/// The driver only tells what all processes use together. A leak adds the same in every round, to within a page or two.
bool is_steady(const Growth& growth) {
  constexpr int64_t kTwoPages = 4 << 20;
  return growth.most - growth.least <= std::max(growth.least / 8, kTwoPages / growth.fewest_changes);
}

void probe_leak(const Trial& trial, const std::function<void()>& change) {
  constexpr int64_t kFewestBytes = 16;
  auto* gpu = dynamic_cast<runtime::Gpu*>(&trial.device());
  const auto report = [](int64_t bytes, const char* where) {
    if (bytes >= kFewestBytes) {
      throw Flaw(
          "leak",
          fmt::format("{} memory grows by {} bytes each time that it goes to other shapes and back", where, bytes),
          "free or reuse what onShapeChange, configurePlugin and enqueue allocate, or use the workspace");
    }
  };
  trial.log.looked_for({"leak"});
  if (gpu != nullptr) {
    const uint64_t before = gpu->count_allocations();
    change();
    if (gpu->count_allocations() != before + 1) {  // The GPU's memory comes in large pages, so this takes many.
      const Growth growth = growth_of(
          change, [&] { return gpu->bytes_in_use(); }, 8192);
      if (is_steady(growth)) {
        report(growth.least, "the GPU's");
      } else if (growth.least >= kFewestBytes) {
        trial.log.note(
            "the GPU's memory grew unevenly, as it does when other programs use it, so a leak may be hidden");
      }
    }
  }
  if (growth_of(change, heap_bytes, 1).least >= kFewestBytes) {
    report(growth_of(change, heap_bytes, 512).least, "the host's");
  }
}

}  // namespace

void probe_contexts(const Trial& trial, const Outputs& usual) {
  runtime::Device& device = trial.device();
  const Values& own = trial.test.inputs;
  bool is_larger = false;
  const Values other = other_inputs(trial, is_larger);
  const auto other_again = [&] { return trial.run({}, other); };
  const std::string profile = fmt::format("in a profile whose maximum is {}", shapes_text(other));
  Outputs alone;
  try {
    alone = other_again();
  } catch (const Fault& fault) {
    throw Flaw(fault.kind(), fmt::format("on {}, {}", shapes_text(other), fault.what()));
  }

  runtime::Instance instance = trial.build(other, runtime::Life::kRestored, &own);
  const int32_t tactic = instance.tactics().front();
  runtime::Context first = instance.attach();
  runtime::Bindings small = trial.bind(own, instance.least(), instance.workspace_bytes());
  runtime::Bindings large = trial.bind(other, instance.most(), instance.workspace_bytes());
  const auto run = [&](runtime::Bindings& bindings) {
    bindings.fill(0, 0);
    first.prepare(tactic, bindings.tensors());
    first.enqueue(bindings.on(device.stream()));
    return trial.results(bindings);
  };
  const std::string stale = "take the shapes from enqueue's descriptors, and keep nothing from one call to the next";
  try {
    trial.expect_same(run(large), alone, "mismatch", "at the maximum of a profile", stale, other_again);
    trial.expect_same(run(small), usual, "mismatch", is_larger ? profile : "after a call on other values", stale);
  } catch (const Flaw&) {
    throw;
  } catch (const Fault& fault) {
    throw Flaw(fault.kind(), fmt::format("{}, {}", profile, fault.what()));
  }

  const std::string when = "when a second context runs beside the first";
  trial.log.looked_for({"clone"});
  trial.log.suspect("clone", when);
  {
    runtime::Context second = instance.attach();
    second.prepare(tactic, large.tensors());
    for (int round = 0; round < (device.is_gpu() ? 8 : 1); ++round) {
      small.fill(0, 0);
      large.fill(0, 0);
      first.enqueue(small.on(device.stream(0)));
      second.enqueue(large.on(device.stream(1)));
      trial.expect_same(trial.results(small), usual, "clone", when);
      trial.expect_same(trial.results(large), alone, "clone", when, "", other_again);
    }
  }
  trial.log.suspect("clone", "after a second context is destroyed");
  trial.expect_same(run(small), usual, "clone", "after a second context is destroyed");
  trial.log.suspect("");

  probe_leak(trial, [&] {
    for (runtime::Bindings* bindings : {&large, &small}) {
      first.prepare(tactic, bindings->tensors());
      first.enqueue(bindings->on(device.stream()));
    }
    device.finish();
  });
}

void probe_empty(const Trial& trial, const Outputs& usual) {
  const auto empty = rescaled(trial, 0, false);
  if (!empty || (trial.creator.is_ours && !accepts(trial, *empty))) {
    return;
  }
  const std::string when = fmt::format("on the empty {}", shapes_text(*empty));
  const std::string fix =
      "return success before a launch with an empty grid, and write any count as 0; pointers may be null";
  trial.log.looked_for({"empty"});
  trial.log.suspect("empty", when, fix);
  runtime::Instance instance = trial.build(trial.test.inputs, runtime::Life::kRestored, &*empty);
  runtime::Context context = instance.attach();
  runtime::Bindings none = trial.bind(*empty, instance.least(), instance.workspace_bytes());
  runtime::Bindings some = trial.bind(trial.test.inputs, instance.most(), instance.workspace_bytes());
  none.fill(runtime::kPoison, 0);
  none.drop_empty();
  for (runtime::Bindings* bindings : {&none, &some}) {
    context.prepare(instance.tactics().front(), bindings->tensors());
    context.enqueue(bindings->on(trial.device().stream()));
    if (const Outputs outputs = trial.results(*bindings); bindings == &some) {
      trial.expect_same(outputs, usual, "empty", "after a call " + when, fix);
    }
  }
  trial.log.suspect("");
}

}  // namespace plugsmith::checks
