// A size that depends on the data stops the stream, and rules out CUDA graphs. Where all that follows from it ends in
// tensors of fixed shapes, such a tensor becomes one of its capacity, beside a count that stays on the device.
#include "model/definitions.h"
#include "plan/rewrites/ragged_scope.h"

namespace plugsmith::plan {
namespace {

using SiteSet = std::set<size_t>;

/// One pass over the main graph, from some data-dependent nodes.
class Counter final : public RaggedScope {
 public:
  using RaggedScope::RaggedScope;

  Value capacity(const Extent& extent) override {
    if (!extent.bound) {
      throw Error("nothing bounds it");
    }
    return extent.bound;
  }

  /// Gives the sources whose sizes reach a node or an output that needs them. What it wrote is then of no use.
  SiteSet follow(const SiteSet& sources) {
    std::map<std::string, SiteSet> origins;
    for (const size_t index : scope_.sites) {
      const onnx::NodeProto& node = *scope_.site(index).node;
      SiteSet own = sources.contains(index) ? SiteSet{index} : SiteSet();
      for (const std::string& name : model::reads_of(node)) {
        if (varying_.contains(name)) {
          own.insert(origins[name].begin(), origins[name].end());
        }
      }
      if (!own.empty() && !take(index, sources.contains(index))) {
        return own;
      }
      std::ranges::for_each(node.output(), [&](const std::string& name) { origins[name] = own; });
    }
    return {};
  }

  /// Gives a source's outputs their true sizes at once, through TensorRT's own NonZero.
  void size_exactly(size_t index) {
    start(scope_.site(index));
    for (const auto& [name, tensor] : ragged_) {
      const auto axis = std::ranges::find_if(tensor.extents, &Extent::varies) - tensor.extents.begin();
      const Extent& count = tensor.extents.at(axis);
      const Value rows = writer.op("NonZero", {less(range(count.bound), count.value)}, {}, Proto::INT64);
      define(name, gather(dense(tensor), squeeze(rows, {0}), axis));
    }
  }

 private:
  void start(const model::Site& site) {
    if (site.node->op_type() != "Unique") {
      visit(site, true);
      return;
    }
    const std::vector<Ragged> results = unique_elements(site, *this);
    for (int output = 0; output < site.node->output_size(); ++output) {
      const std::string& name = site.node->output(output);
      if (name.empty()) {
        continue;
      }
      varying_.insert(name);
      replaced_.insert(name);
      if (results.at(output).varies()) {
        ragged_.emplace(name, results[output]);
      } else {
        define(name, dense(results[output]));
      }
    }
  }

  /// Two axes of a capacity each could take far more memory than the model does.
  bool take(size_t index, bool is_source) {
    const model::Site& site = scope_.site(index);
    try {
      if (is_source) {
        start(site);
      } else {
        visit(site, false);
      }
    } catch (const Error&) {
      return false;
    }
    return std::ranges::none_of(site.node->output(), [&](const std::string& name) {
      return ragged_.contains(name) &&
             (scope_.is_output(name) || std::ranges::count_if(ragged_.at(name).extents, &Extent::varies) > 1);
    });
  }
};

/// TensorRT's own scans, sorts and scatters are slow, or are loops that no CUDA graph can hold.
void put_in_place(Round& round, Writer& writer, const SiteSet& sources, const std::set<std::string>& replaced,
                  const char* how) {
  const model::Scope& scope = round.graph.scopes().front();
  std::set<size_t> gone;
  std::ranges::transform(replaced, std::inserter(gone, gone.end()),
                         [&](const std::string& name) { return scope.producer(name).value(); });
  for (onnx::NodeProto& node : writer.take_nodes()) {
    std::ranges::for_each(node.output(), [&](const std::string& name) { round.graph.may_drop(name); });
    const bool needs_plugin = model::is_standard(node, "CumSum ScatterElements TopK");
    const onnx::NodeProto& added = round.graph.add(*gone.begin(), std::move(node), {sources.begin(), sources.end()});
    if (needs_plugin) {
      round.planning.options.selection.labels.insert(model::label_of(added));
    }
  }
  for (const size_t index : gone) {
    round.graph.remove(index);
    round.cure(index, how);
  }
}

}  // namespace

void keep_counts_on_device(Round& round) {
  const model::Scope& scope = round.graph.scopes().front();
  const Options& options = round.planning.options;
  const auto has_no_plugin = [&](size_t index) {
    return !options.target.has_size_tensors() && round.obstacle(index) != nullptr;
  };
  SiteSet sources;
  for (const size_t index : scope.sites) {
    const model::Site& site = round.site(index);
    const bool is_wanted =
        options.optimizes(*site.node) && !options.selection.has(*site.node) && !round.graph.is_added(site.id);
    if (model::is_data_dependent(*site.node) && round.can_write() && (is_wanted || has_no_plugin(index))) {
      sources.insert(index);
    }
  }
  const SiteSet all = sources;
  while (!sources.empty()) {
    Writer writer = round.graph.writer(*sources.begin());
    Counter counter(writer, scope);
    const SiteSet failed = counter.follow(sources);
    if (failed.empty()) {
      put_in_place(round, writer, sources, counter.replaced(), "to a capacity and a count on the device");
      return;
    }
    std::erase_if(sources, [&](size_t index) { return failed.contains(index); });
  }
  for (const size_t index : all) {
    if (!has_no_plugin(index) || round.site(index).node->op_type() == "NonZero" || options.target.lacks({8, 5})) {
      continue;
    }
    Writer writer = round.graph.writer(index);
    Counter counter(writer, scope);
    try {
      counter.size_exactly(index);
      put_in_place(round, writer, {index}, counter.replaced(), "to a capacity, which a NonZero then cuts to size");
    } catch (const Error& error) {
      round.advise(index, error.what());
    }
  }
}

}  // namespace plugsmith::plan
