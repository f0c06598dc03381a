// The probes at the case's own shapes.
#include "checks/probes/probes.h"

#include "checks/error_locations.h"

namespace plugsmith::checks {
namespace {

using runtime::kPoison;
using runtime::Life;

/// Elements that kept both fills. They become zeros in `poisoned`.
Mask take_unwritten(const model::Array& zeroed, model::Array& poisoned) {
  const size_t size = model::size_of(zeroed.element);
  const std::string zero(size, '\0');
  const std::string poison(size, static_cast<char>(kPoison));
  Mask unwritten(zeroed.size());
  for (size_t index = 0; zeroed.extents == poisoned.extents && index < unwritten.size(); ++index) {
    if (zeroed.bytes.compare(index * size, size, zero) == 0 &&
        poisoned.bytes.compare(index * size, size, poison) == 0) {
      unwritten[index] = true;
      poisoned.bytes.replace(index * size, size, zero);
    }
  }
  return unwritten;
}

/// Overwrites what an `enqueue` left on the stack.
[[gnu::noinline]] void spoil_stack() {
  volatile char below[1 << 16];
  for (volatile char& byte : below) {
    byte = 0x7f;
  }
}

}  // namespace

void probe_clone(const Trial& trial) {
  Outputs original;
  trial.log.suspect(kInconclusive);
  try {
    original = trial.run({Life::kCreated});
  } catch (const Fault&) {
    trial.device().finish();  // If the GPU is lost, this throws again.
    return trial.log.suspect("");
  }
  trial.vary({Life::kCloned}, {Life::kCreated}, original, "clone", "in a clone, unlike in the plugin that was created");
}

Outputs probe_serialization(const Trial& trial) {
  const Outputs built = trial.run({Life::kAttached});
  trial.log.looked_for({"crash", "hang", "misaligned", "overrun", "input_modified", "serialization"});
  return trial.vary({}, {Life::kAttached}, built, "serialization",
                    "once it is restored from what an engine stores, unlike before");
}

void probe_memory(const Trial& trial, const Outputs& usual) {
  const std::string when = "when the outputs start as NaN and not as zeros";
  const std::string fix = "assign each element before adding to it, or clear it with cudaMemsetAsync on the stream";
  trial.log.looked_for({"unwritten", "uninitialised"});
  trial.log.suspect("uninitialised", when, fix);
  Outputs poisoned = trial.run({.output_fill = kPoison});
  trial.log.suspect("");
  std::vector<Mask> unwritten;
  std::ranges::transform(usual, poisoned, std::back_inserter(unwritten), take_unwritten);
  trial.expect_same(poisoned, usual, "uninitialised", when, fix);
  for (size_t index = 0; index < usual.size(); ++index) {
    if (const auto count = std::count(unwritten[index].begin(), unwritten[index].end(), true); count > 0) {
      const Pattern place = find_place(unwritten[index], usual[index].extents);
      throw Flaw("unwritten",
                 fmt::format("output {} has {} of {} elements never written{}", index, count, usual[index].size(),
                             place.text.empty() ? "" : "; " + place.text),
                 place.fix, picture_of(unwritten[index], usual[index].extents));
    }
  }
  if (trial.build(trial.test.inputs).workspace_bytes() > 0) {
    trial.vary({.workspace_fill = kPoison}, {}, usual, "uninitialised",
               "when the workspace starts as NaN and not as zeros", fix);
  }
}

void probe_capture(const Trial& trial, const Outputs& usual) {
  runtime::Device& device = trial.device();
  if (!device.is_gpu() && !trial.plugins.library_of(trial.creator).is_emulated()) {
    return trial.log.note("streams and capture were not checked, which needs a GPU");
  }
  const std::string fix =
      "take scratch memory from the workspace, keep counts on the device, and never wait in enqueue";
  runtime::Invocation invocation = trial.invoke();
  runtime::Bindings& bindings = invocation.bindings;
  bindings.fill(0, 0);
  invocation.prepare(invocation.tactics().front());
  if (device.is_gpu()) {  // As TensorRT asks, it has run once before it is captured.
    invocation.enqueue();
    device.finish();
  }
  bindings.fill(kPoison, kPoison);
  const std::string before = bindings.contents();

  trial.log.looked_for({"stream", "capture"});
  trial.log.suspect("capture", "while enqueue was captured in a CUDA graph", fix);
  runtime::Recording recording = device.record([&](Stream stream) { invocation.context.enqueue(bindings.on(stream)); });
  if (recording.stray.empty() && device.is_gpu() && bindings.contents() != before) {
    recording.stray = "work that writes its outputs or workspace";
  }
  if (!recording.stray.empty()) {
    trial.log.found({"stream",
                     fmt::format("enqueue puts {} on another stream than it was given, where it races with the "
                                 "layers around it",
                                 recording.stray),
                     "pass enqueue's stream to every launch, copy and library handle"});
  }
  if (!recording.blocker.empty()) {
    throw Flaw("capture", "enqueue cannot be captured in a CUDA graph: " + recording.blocker, fix);
  }
  if (recording.replay && recording.stray.empty()) {
    spoil_stack();
    recording.replay();
    trial.expect_same(
        trial.results(bindings), usual, "capture", "when its CUDA graph is replayed",
        "pass values as a kernel's arguments: a captured copy reads the host's memory again at each replay");
  }
  trial.log.suspect("");
}

}  // namespace plugsmith::checks
