#include "host/cases.h"

#include <cmath>
#include <deque>
#include <set>

#include "base/text.h"
#include "host/defined.h"
#include "host/runner.h"
#include "host/samples.h"
#include "model/analysis.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

constexpr int kMostVisitsPerRun = 2;  // Of a node in a loop
constexpr double kMostGeneratedElements = 1 << 27;

struct Visited {
  std::optional<Original> original;
  const model::Site* site = nullptr;
  bool is_foreign = false;
  bool reached = false;
  bool sampled = false;
  bool was_undefined = false;  ///< On what reached it from made-up inputs
};

/// Ends a run of the model at a node that should not be run.
struct Halt {};

/// Counting only the extents that are known.
double largest_tensor(const model::Site& site) {
  double largest = 0;
  std::vector<model::Type> types = site.input_types();
  types.push_back(site.output(0).type);
  for (const model::Type& type : types) {
    double elements = 1;
    for (const int64_t extent : type.extents()) {
      elements *= extent < 0 ? 1 : static_cast<double>(extent);
    }
    largest = std::max(largest, elements);
  }
  return largest;
}

void find_large_weights(const onnx::GraphProto& graph, std::set<std::string>& names) {
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    if (LargeWeight::is_one(initializer)) {
      names.insert(initializer.name());
    }
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (large_constant(node) != nullptr) {
      names.insert(node.output(0));
    }
    for (const onnx::GraphProto* body : model::subgraphs_of(node)) {
      find_large_weights(*body, names);
    }
  }
}

std::vector<Value> values_from(Sample arrays) {
  return {std::make_move_iterator(arrays.begin()), std::make_move_iterator(arrays.end())};
}

/// The operator's own sample, at the extents of `inputs`.
std::vector<Value> sample_like(const model::Tuned& tuned, const std::vector<Value>& inputs) {
  std::deque<onnx::TypeProto> protos;
  std::vector<model::Type> types;
  types.reserve(inputs.size());
  for (const Value& input : inputs) {
    types.emplace_back(&protos.emplace_back(model::tensor_type(input.element(), input.extents())));
  }
  std::mt19937 random(1);
  return values_from(tuned.sample(types, {tuned.sample_extents(types)[1], true}, random));
}

onnx::ModelProto for_analysis(const Subject& subject, const Plugins& plugins) {
  inline_plugin_nodes(subject.model.proto, plugins);
  return model::without_weights(subject.model);
}

class Cases {
 public:
  Cases(const Subject& subject, const Plugins& plugins, const Visitor& visitor)
      : subject_(subject),
        plugins_(plugins),
        python_(*subject.python),
        visitor_(visitor),
        analysis_(for_analysis(subject, plugins)) {
    const std::map<std::string, Original> originals = read_originals(subject.originals);
    for (const model::Site& site : analysis_.sites()) {
      const onnx::NodeProto& node = *site.node;
      if (node.domain() == model::kPluginDomain && originals.contains(node.name())) {
        order_.push_back(&(nodes_[key_of(node)] = {originals.at(node.name()), &site}));
      } else if (subject.is_foreign && plugins.claims(node)) {
        order_.push_back(&(nodes_[key_of(node)] = {known_spelling(node), &site, true}));
      }
    }
    for (const Visited* visited : order_) {
      if (visited->original && visited->original->tuned != nullptr) {
        visited->original->tuned->situate(*visited->site);
      }
    }
    for (const auto& input : analysis_.model().graph().input()) {
      std::ranges::for_each(model::Type(&input.type()).shape().dim(),
                            [&](const auto& dim) { symbols_.insert(dim.dim_param()); });
    }
    symbols_.erase("");
    if (subject.is_frugal) {
      find_large_weights(subject.model.proto.graph(), large_weights_);
    }
  }

  void generate(bool full_size) {
    for (Visited* visited : order_) {
      const model::Site& site = *visited->site;
      if ((full_size && visited->reached) || (!full_size && visited->is_foreign)) {
        continue;
      }
      const bool is_users = visited->original && visited->original->is_users();
      const bool is_tuned = visited->original && visited->original->tuned != nullptr && !is_users;
      if ((full_size || !is_tuned) && is_too_large(site)) {
        if (full_size) {
          warn(fmt::format(
              "{} is too large for generated values, so only a run of the model can try it at its full size",
              model::place_of(*site.node)));
        }
        continue;
      }
      auto arrays = visited->is_foreign ? sample_declared(site, subject_.model)
                    : is_users || is_tuned
                        ? sample_tuned(*visited->original->tuned, site, subject_.model, full_size)
                        : sample_region(*visited->original, site, subject_.model, full_size, python_);
      if (arrays) {
        visited->sampled = true;
        visit(*visited, *site.node, values_from(std::move(*arrays)), kGenerated, {});
      }
    }
  }

  void vary() {
    std::set<std::string> kinds;
    for (const Visited* visited : order_) {
      const model::Site& site = *visited->site;
      if (visited->is_foreign || !(visited->reached || visited->sampled) || !kinds.insert(kind_of(*visited)).second) {
        continue;
      }
      const Original& original = *visited->original;
      const bool keeps_weights = original.tuned == nullptr || original.is_users();
      if ((keeps_weights && has_large_input(site)) || (original.is_users() && is_too_large(site))) {
        continue;
      }
      for (Variant& variant : original.tuned != nullptr ? vary_tuned(*original.tuned, site, subject_.model)
                                                        : vary_region(original, site, subject_.model, python_)) {
        const std::vector<Value> inputs = values_from(std::move(variant.inputs));
        try {
          if (!visitor_.visit({*site.node, &original, inputs, kGenerated, axes_of(site, inputs), {}, variant.name})) {
            break;
          }
        } catch (const ScriptError& error) {
          warn(fmt::format("{} is not tried on {}: {}", model::place_of(*site.node),
                           fmt::join(describe_all(inputs), ", "), error.what()));
        }
      }
    }
  }

  bool all_visited() const {
    return std::ranges::all_of(order_, [](const Visited* visited) { return visited->reached || visited->sampled; });
  }

  void warn_of_short_run(const std::exception& reason) const {
    warn(fmt::format("{}; later plugins get generated values", reason.what()));
  }

  void warn_of_undefined() const {
    for (const Visited* visited : order_) {
      if (visited->was_undefined && !visited->reached && !visited->sampled) {
        warn(fmt::format("{} was not tried, since ONNX defines no result for made-up inputs; pass --input",
                         model::place_of(*visited->site->node)));
      }
    }
  }

  void run(Arrays inputs, const std::string& source) {
    const Arrays expected = subject_.reference.evaluate(result_names(), inputs, source != kFromGenerated, python_);
    std::map<const Visited*, int> visits;
    bool in_unjudged_plugin = false;
    const auto observe = [&](const onnx::NodeProto& node, const std::vector<Value>& values) {
      const auto found = nodes_.find(key_of(node));
      if (in_unjudged_plugin = found == nodes_.end(); in_unjudged_plugin) {
        return;
      }
      Visited& visited = found->second;
      if (visits[&visited]++ >= kMostVisitsPerRun) {
        return;
      }
      if (source == kFromGenerated && visited.original && may_be_undefined(*visited.original) &&
          !has_large_weight(values) && !is_defined(*visited.original, on_host(values), python_)) {
        visited.was_undefined = true;
        return;
      }
      if (source != kFromGenerated && visited.original) {
        check_indices(*visited.original, values, python_);
      }
      visited.reached = true;
      if (!visit(visited, node, values, source, expected)) {
        throw Halt();
      }
    };
    try {
      Runner(subject_.model, plugins_, python_, observe, subject_.is_frugal).run(std::move(inputs));
    } catch (const Halt&) {
      return;
    } catch (const Fault& fault) {
      if (!in_unjudged_plugin) {
        throw;
      }
      warn_of_short_run(fault);  // Not ours to judge: it may only lack a GPU.
    }
  }

 private:
  void warn(const std::string& text) const {
    if (!visitor_.is_quiet) {
      note("warning: " + text);
    }
  }

  static std::string key_of(const onnx::NodeProto& node) {
    return fmt::format("{} {}", node.name(), fmt::join(node.output(), " "));
  }

  /// Equal for nodes that get the same variants, but for their weights.
  static std::string kind_of(const Visited& visited) {
    const onnx::NodeProto& node = *visited.site->node;
    std::string kind = node.op_type();
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      kind += attribute.SerializeAsString();
    }
    for (const model::Type& type : visited.site->input_types()) {
      kind += model::name_of(type.element()) + model::text_of(type.extents());
    }
    return kind;
  }

  bool has_large_input(const model::Site& site) const {
    return std::ranges::any_of(site.node->input(), [&](const auto& name) { return large_weights_.contains(name); });
  }

  bool is_too_large(const model::Site& site) const {
    return largest_tensor(site) > kMostGeneratedElements || has_large_input(site);
  }

  /// If a tuned operator answers to the node, that knows what it means.
  std::optional<Original> known_spelling(const onnx::NodeProto& node) {
    onnx::FunctionProto& function = spellings_.emplace_back();
    *function.add_node() = without_plugin_attributes(node);
    *function.mutable_input() = node.input();
    *function.mutable_output() = node.output();
    *function.mutable_opset_import() = subject_.model.proto.opset_import();
    try {
      std::shared_ptr<model::Tuned> tuned = model::match_operator(function.node(0));
      return tuned != nullptr ? std::optional(Original{&function, std::move(tuned)}) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::vector<std::string> result_names() const {
    std::vector<std::string> names = output_names(subject_.model.proto.graph());
    for (const Visited* visited : order_) {
      std::ranges::copy(visited->site->node->output(), std::back_inserter(names));
    }
    return names;
  }

  Axes axes_of(const model::Site& site, const std::vector<Value>& inputs) const {
    Axes axes;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      const model::Type& type = site.input(index).type;
      auto& own = axes.emplace_back(inputs[index].extents().size(), symbols_.empty() ? Axis::kFixed : Axis::kUnknown);
      for (int axis = 0; type.rank() == own.size() && axis < std::ssize(own); ++axis) {
        const auto& dim = type.shape().dim(axis);
        const bool is_dynamic = symbols_.contains(dim.dim_param()) || site.input(index).is_model_input;
        own[axis] = type.extents()[axis] >= 0 ? Axis::kFixed : is_dynamic ? Axis::kDynamic : own[axis];
      }
    }
    return axes;
  }

  bool visit(const Visited& visited, const onnx::NodeProto& node, const std::vector<Value>& inputs,
             const std::string& source, const Arrays& expected) const {
    const model::Tuned* tuned = visited.original ? visited.original->tuned.get() : nullptr;
    if (const auto objection = tuned != nullptr && source != kGenerated ? objection_to(*tuned, inputs) : std::nullopt) {
      if (source != kFromGenerated || visited.is_foreign || visited.original->is_users()) {
        throw model::error_at(node, "{}", *objection);
      }
      return visit(visited, node, sample_like(*tuned, inputs), kGenerated, {});  // The made-up indices are at fault.
    }
    Case test{node, visited.original ? &*visited.original : nullptr, inputs, source, axes_of(*visited.site, inputs)};
    if (visited.is_foreign) {
      test.oracle = oracle_by_name(node, expected, subject_.reference.name());
      if (!test.oracle && !visited.original) {
        test.oracle = oracle_by_meaning(subject_.model.proto, node, inputs, python_);
      }
    } else if (visited.original && has_large_weight(inputs)) {
      test.oracle = frugal_oracle(*visited.original, inputs);
    }
    return visitor_.visit(test);
  }

  const Subject& subject_;
  const Plugins& plugins_;
  Python& python_;
  const Visitor& visitor_;
  model::Analysis analysis_;
  std::deque<onnx::FunctionProto> spellings_;
  std::map<std::string, Visited> nodes_;
  std::vector<Visited*> order_;
  std::set<std::string> large_weights_;
  std::set<std::string> symbols_;  ///< The names of the model's dynamic extents
};

}  // namespace

void for_each_case(const Subject& subject, const Plugins& plugins, const Visitor& visitor) {
  Cases cases(subject, plugins, visitor);
  const onnx::GraphProto& graph = subject.model.proto.graph();
  if (visitor.small_too) {
    cases.generate(false);
  }
  const auto attempt = [&](const std::function<Arrays()>& inputs, const std::string& source, bool must_work) {
    try {
      cases.run(inputs(), source);
    } catch (const Error& error) {
      if (must_work || dynamic_cast<const ScriptError*>(&error) != nullptr) {
        throw;
      }
      cases.warn_of_short_run(error);
    }
  };
  const auto invent = [&](const InputShapes& shapes) {  // To a plugin that trusts its indices, 0 is the safest.
    attempt([&] { return invent_inputs(graph, shapes, subject.is_foreign ? 0 : 1); }, kFromGenerated,
            subject.reference.original && !subject.incomplete && !has_dynamic_inputs(graph));
  };
  if (subject.inputs) {
    attempt([&] { return *subject.inputs; }, "the model's activations", !subject.incomplete);
  }
  std::ranges::for_each(subject.shapes, invent);
  const bool is_unguided = !subject.inputs && subject.shapes.empty();
  if (is_unguided && (subject.is_foreign || subject.reference.original)) {
    invent(plausible_shapes(graph, 2));
    if (has_dynamic_inputs(graph)) {
      invent(plausible_shapes(graph, 3, 37));
    }
  }
  cases.generate(true);
  if (is_unguided && !subject.is_foreign && !cases.all_visited()) {  // Some inputs only make sense in their model.
    invent(plausible_shapes(graph));
  }
  if (visitor.variants_too) {
    cases.vary();
  }
  cases.warn_of_undefined();
}

}  // namespace plugsmith::host
