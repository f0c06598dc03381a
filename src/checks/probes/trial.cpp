#include "checks/probes/trial.h"

#include "plugsmith/tensorrt/plugin.h"

namespace plugsmith::checks {
namespace {

/// Forces 64-bit offsets, if they are wanted, while it lives.
class WideOffsets {
 public:
  WideOffsets(const runtime::Library& library, bool wanted) : library_(library) { library.force_wide_offsets(wanted); }
  WideOffsets(const WideOffsets&) = delete;
  WideOffsets& operator=(const WideOffsets&) = delete;
  ~WideOffsets() { library_.force_wide_offsets(false); }

 private:
  const runtime::Library& library_;
};

}  // namespace

runtime::Bindings Trial::bind(const std::vector<Value>& inputs, const runtime::Tensors& tensors,
                              size_t workspace_bytes) const {
  runtime::Bindings bindings(device(), test.node, inputs, tensors, workspace_bytes);
  bindings.fill(0, 0);
  return bindings;
}

Outputs Trial::results(const runtime::Bindings& bindings) const {
  bindings.finish();
  std::vector<Value> values = bindings.outputs();
  if (creator.is_ours && model::int_attribute(test.node, tensorrt::kScratchField, 0) != 0) {
    values.pop_back();
  }
  Outputs outputs = on_host(values);
  if (creator.is_ours) {
    test.semantics.contract().drop_spare_rows(
        [&](size_t input) -> const model::Array& { return bindings.inputs().at(input).on_host(); }, outputs);
  }
  return outputs;
}

Outputs Trial::run(const Conditions& conditions, const std::vector<Value>& inputs) const {
  runtime::Invocation invocation(plugins, test.node, inputs, test.axes, conditions.life, conditions.formats);
  runtime::Bindings& bindings = invocation.bindings;
  bindings.fill(conditions.output_fill, conditions.workspace_fill);
  bindings.remember_inputs();
  plugins.reverse_threads(conditions.reverse);
  const WideOffsets wide(plugins.library_of(creator), conditions.wide_offsets);
  invocation.prepare(invocation.tactics().at(conditions.tactic));
  invocation.enqueue();
  plugins.reverse_threads(false);
  Outputs outputs = results(bindings);
  if (const auto input = bindings.find_changed_input()) {
    throw Flaw("input_modified", fmt::format("enqueue changed input {}, which other layers may still read", *input),
               "work on a copy in the workspace or in an output");
  }
  return outputs;
}

void Trial::expect_same(const Outputs& got, const Outputs& usual, const std::string& kind, const std::string& when,
                        const std::string& fix, const std::function<Outputs()>& again) const {
  Tolerance own = tolerance;
  own.is_chain = true;
  if (are_identical(got, usual) || compare_all(got, usual, own).kind.empty() || test.semantics.is_random()) {
    return;
  }
  if (const Outputs second = again ? again() : run({}); !are_identical(second, usual)) {
    own.slack = 50;  // It sums in an order of its own.
    if (!compare_all(second, usual, own).kind.empty()) {
      return log.note("its results differ from run to run, so runs were not compared with each other");
    }
  }
  if (const Comparison difference = compare_all(got, usual, own); !difference.kind.empty()) {
    throw Flaw(kind, fmt::format("{}, {}", when, difference.message), fix, difference.picture);
  }
}

Outputs Trial::vary(const Conditions& changed, const Conditions& before, const Outputs& usual, const std::string& kind,
                    const std::string& when, const std::string& fix) const {
  log.suspect(kind, when, fix);
  Outputs outputs = run(changed);
  log.suspect("");
  expect_same(outputs, usual, kind, when, fix, [&] { return run(before); });
  return outputs;
}

}  // namespace plugsmith::checks
