#include "checks/examine.h"

#include "checks/probes/probes.h"
#include "runtime/driver/calls.h"

namespace plugsmith::checks {
namespace {

constexpr size_t kMostBytesToProbeOnEmulator = 4 << 20;
constexpr size_t kMostBytesToDraw = 16 << 20;
constexpr size_t kMostBytesWithWideOffsets = 32 << 10;

/// The emulator takes time in proportion to the work, and a GPU may first have to compile PTX.
double patience(const Trial& trial, size_t bytes) {
  const double on_host = trial.creator.is_ours ? 1e3 : 1e5;  // In bytes a second
  return 30 + static_cast<double>(bytes) / (trial.device().is_gpu() ? 1e8 : on_host);
}

/// A generated plugin has a version of each kernel for tensors of 2^31 elements, unless its model rules those out.
void add_wide_run(const Trial& trial, Conditions conditions, std::vector<Run>& runs) {
  const Case& test = trial.test;
  const auto is_dynamic = [](const std::vector<runtime::Axis>& axes) {
    return std::ranges::count(axes, runtime::Axis::kFixed) < std::ssize(axes);
  };
  if (!trial.creator.is_ours || !test.semantics.may_force_wide_offsets() ||
      std::ranges::none_of(test.axes, is_dynamic) ||
      trial.build(test.inputs).most().bytes() > kMostBytesWithWideOffsets) {
    return;
  }
  conditions.wide_offsets = true;
  try {
    runs.push_back({" with the 64-bit offsets of large tensors", trial.run(conditions)});
  } catch (const runtime::Misfit&) {
    return;
  }
}

/// Runs each tactic, and on the emulator each again backwards, which a kernel with a race does not survive.
std::vector<Run> run_all_ways(const Trial& trial, const std::vector<int32_t>& tactics, const Conditions& base,
                              Outputs usual) {
  std::vector<Run> runs = {{"", std::move(usual)}};
  for (size_t index = 0; index < tactics.size(); ++index) {
    const std::string setting = index == 0 ? "" : fmt::format(" with tactic {}", tactics[index]);
    Conditions changed = base;
    changed.tactic = index;
    if (index > 0) {
      trial.log.looked_for({"tactic"});
      runs.push_back({setting, trial.vary(changed, base, runs[0].outputs, "tactic",
                                          fmt::format("with tactic {}, unlike with {}", tactics[index], tactics[0]))});
    }
    if (trial.plugins.library_of(trial.creator).is_emulated()) {
      changed.reverse = true;
      runs.push_back({setting + " when threads run in reverse order (is a barrier missing?)", trial.run(changed)});
    }
  }
  add_wide_run(trial, base, runs);
  return runs;
}

/// Draws with one context, as an engine would.
bool check_distribution(const Trial& trial, Judge& judge) {
  runtime::Invocation invocation = trial.invoke();
  invocation.prepare(invocation.tactics().front());
  const auto draw = [&] {
    invocation.bindings.fill(runtime::kPoison, runtime::kPoison);
    invocation.enqueue();
    return trial.results(invocation.bindings);
  };
  return invocation.instance.most().bytes() <= kMostBytesToDraw && judge.check_distribution(draw, trial.log);
}

void compare_values(const Trial& trial, const std::vector<Run>& runs, Judge& judge) {
  const Semantics& semantics = trial.test.semantics;
  if (semantics.is_random() ? check_distribution(trial, judge) : judge.check_values(runs, trial.log)) {
    trial.log.looked_for({"shape", "mismatch"});
    return;
  }
  trial.log.note("it ran, but " + (any_mapped(trial.test.inputs)
                                       ? "its values were not compared, which takes more memory"
                                       : semantics.why_no_oracle()));
  for (const Run& run : runs) {
    trial.expect_same(run.outputs, runs[0].outputs, "mismatch", "it differs from itself" + run.setting);
  }
}

/// Only the user's own inputs say whether a capacity is enough.
void check_capacity(const Case& test, const Outputs& outputs) {
  const auto output = [&](size_t index) -> const model::Array& { return outputs.at(index); };
  const bool is_made_up = test.source == kGenerated || test.source == kFromGenerated;
  if (const auto overflow = is_made_up ? std::nullopt : test.semantics.contract().overflow(output)) {
    throw Flaw("overflow", *overflow);
  }
}

void check_architecture(const Trial& trial) {
  const auto* gpu = dynamic_cast<runtime::Gpu*>(&trial.device());
  const runtime::Image& image = trial.plugins.library_of(trial.creator).image();
  if (gpu != nullptr && !trial.creator.is_ours && !image.runs_on(gpu->architecture())) {  // Ours say so themselves.
    throw Flaw("unwritten",
               fmt::format("the library has no code for this GPU (sm_{}), so no kernel of it starts; it has {}",
                           gpu->architecture(), image.code_text()),
               fmt::format("compile it with -gencode=arch=compute_{0},code=sm_{0}", gpu->architecture()));
  }
}

/// Without a GPU, a plugin that calls CUDA as it is made cannot even be asked for its shapes.
void examine_without_running(const Trial& trial, Judge& judge) {
  trial.log.note("its kernels were not run, because they need a GPU");
  try {
    const auto outputs = trial.build(trial.test.inputs, runtime::Life::kCloned).most().outputs;
    trial.log.looked_for({"format"});
    if (!trial.creator.needs_gpu) {  // The reference of a Triton kernel may need the GPU too.
      judge.check_shapes(outputs);
      trial.log.looked_for({"shape"});
    }
  } catch (const Fault& fault) {
    if (fault.kind() == "format" || dynamic_cast<const Flaw*>(&fault) != nullptr) {
      throw;
    }
    trial.log.note(fmt::format("{}; it may need a GPU for that too", fault.what()));
  }
}

void examine_running(const Trial& trial, const Settings& settings, Depth depth, Judge& judge) {
  check_architecture(trial);
  if (depth.is_thorough && depth.may_run_unattached && !trial.creator.is_ours) {
    probe_clone(trial);
  }
  const auto [tensors, tactics] = [&] {
    const runtime::Instance instance = trial.build(trial.test.inputs, runtime::Life::kCloned);
    return std::pair(instance.most(), instance.tactics());
  }();
  trial.log.looked_for({"format"});
  runtime::watch().seconds = settings.timeout.value_or(patience(trial, tensors.bytes()));
  if (trial.test.oracle || !trial.test.semantics.has_trusted_shapes()) {
    judge.check_shapes(tensors.outputs);
  }
  if (any_mapped(trial.test.inputs)) {
    trial.log.note(fmt::format(
        "`build` holds a weight of over {} MB only once, and so leaves checks out; `plugsmith check` does not",
        trial.plugins.weight_budget().megabytes.value()));
    depth.is_thorough = false;
  }
  if (depth.is_thorough && trial.creator.is_ours && !trial.device().is_gpu() &&
      tensors.bytes() > kMostBytesToProbeOnEmulator) {
    trial.log.note("it is large for the emulator, so it was only run and compared");
    depth.is_thorough = false;
  }
  const Conditions base = depth.is_thorough
                              ? Conditions()
                              : Conditions{.output_fill = runtime::kPoison, .workspace_fill = runtime::kPoison};
  const Outputs usual = depth.is_thorough ? probe_serialization(trial) : trial.run(base);
  if (depth.is_thorough) {
    probe_memory(trial, usual);
  }
  compare_values(trial, run_all_ways(trial, tactics, base, usual), judge);
  probe_combinations(trial);
  check_capacity(trial.test, usual);
  if (depth.is_thorough) {
    probe_contexts(trial, usual);
    probe_empty(trial, usual);
    probe_capture(trial, usual);
  }
}

}  // namespace

void examine(const runtime::Plugins& plugins, const Case& test, const Settings& settings, Depth depth, Judge& judge,
             Log& log) {
  const size_t before = log.findings();
  const Trial trial{plugins, plugins.creator_for(test.node), test, judge.tolerance(), log};
  size_t input_bytes = 0;
  for (const Value& input : test.inputs) {
    input_bytes += input.bytes();
  }
  runtime::watch() = {settings.trace, settings.timeout.value_or(patience(trial, input_bytes))};
  log.looked_for({"not_found"});
  probe_attributes(trial.creator, test.node, log);
  try {
    if (plugins.can_run(trial.creator)) {
      examine_running(trial, settings, depth, judge);
    } else {
      examine_without_running(trial, judge);
    }
  } catch (const Fault& fault) {
    plugins.reverse_threads(false);
    if (dynamic_cast<const runtime::Misfit*>(&fault) == nullptr) {
      throw;
    }
    if (const std::optional<std::string> oracle = judge.acceptor()) {
      throw Flaw("shape", fmt::format("it refuses shapes that {} takes: {}", *oracle, fault.what()),
                 "if the model never has such shapes, declare its extents, with one name for those that are equal");
    }
    log.note("some inputs had shapes that its nodes do not take");
    return;
  }
  if (settings.timings && test.variant.empty() && plugins.device().is_gpu() && log.findings() == before) {
    log.timed(time_case(plugins, test));
  }
}

}  // namespace plugsmith::checks
