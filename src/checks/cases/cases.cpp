#include "checks/cases/cases.h"

#include <set>

#include "base/text.h"
#include "runtime/runner.h"

namespace plugsmith::checks {
namespace {

using runtime::Axis;

constexpr int kMostVisitsPerRun = 2;  // Of a node in a loop

struct PluginNode {
  const onnx::NodeProto& proto;
  std::unique_ptr<Semantics> semantics;
  NodeContext context;
  bool reached = false;
  bool sampled = false;
  bool was_undefined = false;  ///< ONNX defines no result for what reached it from made-up inputs.

  bool is_visited() const { return reached || sampled; }

  /// A key that is equal for nodes that get the same variants, but for their weights.
  std::string kind() const {
    std::string key = proto.op_type();
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      key += attribute.SerializeAsString();
    }
    for (const model::Type& type : context.site.input_types()) {
      key += model::name_of(type.element()) + model::text_of(type.extents());
    }
    return key;
  }
};

/// Ends a run of the model at a node that should not be run.
struct Halt {};

std::vector<Value> values_from(Sample arrays) {
  return {std::make_move_iterator(arrays.begin()), std::make_move_iterator(arrays.end())};
}

class Cases {
 public:
  Cases(const Subject& subject, const runtime::Plugins& plugins, const Visitor& visitor)
      : subject_(subject),
        plugins_(plugins),
        python_(*subject.python),
        visitor_(visitor),
        graph_(subject.model, subject.registry.operators) {
    const Originals originals(subject.originals);
    const std::set<std::string> mapped = plugins.weight_budget().mapped_names(subject.model.proto.graph());
    for (size_t index = 0; index < graph_.size(); ++index) {
      const model::Site& site = graph_.sites()[index];
      const onnx::NodeProto& node = graph_.node(index);
      std::unique_ptr<Semantics> semantics = originals.semantics(site, subject.registry.operators);
      if (semantics == nullptr && subject.covers_served_nodes && plugins.claims(node)) {
        semantics = foreign_semantics(node, site, subject.model.proto, subject.registry.operators);
      }
      if (semantics != nullptr) {
        const bool reads_mapped = std::ranges::find_first_of(node.input(), mapped) != node.input().end();
        positions_[runtime::identity_of(node)] = nodes_.size();
        nodes_.push_back({node, std::move(semantics), {site, subject.model, python_, reads_mapped}});
      }
    }
    for (const auto& input : graph_.typed_model().graph().input()) {
      for (const auto& dim : model::Type(&input.type()).shape().dim()) {
        symbols_.insert(dim.dim_param());
      }
    }
    symbols_.erase("");
  }

  void generate(bool full_size) {
    for (PluginNode& node : nodes_) {
      if (full_size && node.reached) {
        continue;
      }
      if (full_size && node.context.is_too_large()) {
        warn(fmt::format("{} is too large for generated values, so only a run of the model can try it at its full size",
                         model::place_of(node.proto)));
      } else if (std::optional<Sample> sample = node.semantics->sample(node.context, full_size)) {
        node.sampled = true;
        visitor_.visit(case_of(node, values_from(std::move(*sample)), kGenerated));
      }
    }
  }

  void vary() {
    std::set<std::string> kinds;
    for (const PluginNode& node : nodes_) {
      if (!node.is_visited() || !kinds.insert(node.kind()).second) {
        continue;
      }
      for (Variant& variant : node.semantics->variants(node.context)) {
        const std::vector<Value> inputs = values_from(std::move(variant.inputs));
        Case test = case_of(node, inputs, kGenerated);
        test.variant = variant.name;
        try {
          if (!visitor_.visit(test)) {
            break;
          }
        } catch (const runtime::ScriptError& error) {
          warn(fmt::format("{} is not tried on {}: {}", model::place_of(node.proto),
                           fmt::join(describe_all(inputs), ", "), error.what()));
        }
      }
    }
  }

  /// Runs the model on the user's inputs, or with `shapes` on generated ones.
  void run(const runtime::InputShapes* shapes, bool must_work) {
    const int integer = subject_.covers_served_nodes ? 0 : 1;  // To a plugin that trusts its indices, 0 is the safest.
    try {
      if (shapes != nullptr) {
        run_on(runtime::invent_inputs(subject_.model.proto.graph(), *shapes, integer), kFromGenerated);
      } else {
        run_on(subject_.inputs.value(), "the model's activations");
      }
    } catch (const Error& error) {
      if (must_work || dynamic_cast<const runtime::ScriptError*>(&error) != nullptr) {
        throw;
      }
      warn(fmt::format("{}; later plugins get generated values", error.what()));
    }
  }

  bool all_visited() const { return std::ranges::all_of(nodes_, &PluginNode::is_visited); }

  void warn_of_undefined() const {
    for (const PluginNode& node : nodes_) {
      if (node.was_undefined && !node.is_visited()) {
        warn(fmt::format("{} was not tried, since ONNX defines no result for made-up inputs; pass --input",
                         model::place_of(node.proto)));
      }
    }
  }

 private:
  void warn(const std::string& text) const {
    if (!visitor_.is_quiet) {
      note("warning: " + text);
    }
  }

  void run_on(Arrays inputs, const std::string& source) {
    std::vector<std::string> names = output_names(subject_.model.proto.graph());
    for (const PluginNode& node : nodes_) {
      names.insert(names.end(), node.proto.output().begin(), node.proto.output().end());
    }
    const Arrays expected = subject_.reference.evaluate(names, inputs, source != kFromGenerated, python_);
    std::vector<int> visits(nodes_.size());
    bool in_unjudged_plugin = false;
    const auto observe = [&](const onnx::NodeProto& node, const std::vector<Value>& values) {
      const auto found = positions_.find(runtime::identity_of(node));
      in_unjudged_plugin = found == positions_.end();
      if (!in_unjudged_plugin && visits[found->second]++ < kMostVisitsPerRun &&
          !reach(nodes_[found->second], values, source, expected)) {
        throw Halt();
      }
    };
    try {
      runtime::Runner runner(plugins_, subject_.registry.operators, python_, observe);
      runtime::Walker(subject_.model, runner, python_, {.budget = plugins_.weight_budget()}).run(std::move(inputs));
    } catch (const Halt&) {
      return;
    } catch (const Fault& fault) {
      if (!in_unjudged_plugin) {
        throw;
      }
      warn(fmt::format("{}; later plugins get generated values", fault.what()));  // It may only lack a GPU.
    }
  }

  /// Visits a node with its activations. Says whether the model's run may go on.
  bool reach(PluginNode& node, const std::vector<Value>& inputs, const std::string& source, const Arrays& expected) {
    const Semantics& semantics = *node.semantics;
    Case test = case_of(node, inputs, source);
    if (any_mapped(inputs)) {  // Whatever else looks at the values would read the whole weight.
      node.reached = true;
      test.oracle = {kOnnxRuntime, [&] { return semantics.evaluate_mapped(inputs); }};
      return visitor_.visit(test);
    }
    if (source != kFromGenerated) {
      semantics.check_indices(inputs, python_);
    } else if (!semantics.is_defined(inputs, python_)) {
      node.was_undefined = true;
      return true;
    }
    node.reached = true;
    if (const auto objection = objection_to(semantics.contract(), inputs)) {
      std::optional<Sample> valid = source == kFromGenerated ? semantics.resample(inputs) : std::nullopt;
      if (!valid) {
        throw model::error_at(node.proto, "{}", *objection);
      }
      return visitor_.visit(case_of(node, values_from(std::move(*valid)), kGenerated));
    }
    if (semantics.defers_to_user()) {
      test.oracle = oracle_by_name(node.proto, expected, subject_.reference.name());
    }
    return visitor_.visit(test);
  }

  Case case_of(const PluginNode& node, const std::vector<Value>& inputs, const std::string& source) const {
    Case test{node.proto, *node.semantics, inputs, source};
    for (int index = 0; index < std::ssize(inputs); ++index) {
      const model::Scope::Tensor& tensor = node.context.site.input(index);
      const size_t rank = inputs[index].extents().size();
      auto& axes = test.axes.emplace_back(rank, symbols_.empty() ? Axis::kFixed : Axis::kUnknown);
      for (int axis = 0; tensor.type.rank() == rank && axis < std::ssize(axes); ++axis) {
        if (tensor.type.extents()[axis] >= 0) {
          axes[axis] = Axis::kFixed;
        } else if (tensor.is_model_input || symbols_.contains(tensor.type.shape().dim(axis).dim_param())) {
          axes[axis] = Axis::kDynamic;
        }
      }
    }
    return test;
  }

  const Subject& subject_;
  const runtime::Plugins& plugins_;
  Python& python_;
  const Visitor& visitor_;
  model::Graph graph_;
  std::vector<PluginNode> nodes_;
  std::map<std::string, size_t> positions_;  ///< In `nodes_`, by identity
  std::set<std::string> symbols_;            ///< The names of the model's dynamic extents
};

}  // namespace

std::string Case::describe() const {
  return fmt::format("{} on {}{} {}", model::place_of(node), source, variant.empty() ? "" : " (" + variant + ")",
                     fmt::join(describe_all(inputs), ", "));
}

void for_each_case(const Subject& subject, const runtime::Plugins& plugins, const Visitor& visitor) {
  runtime::inline_plugin_nodes(subject.model.proto, plugins);
  Cases cases(subject, plugins, visitor);
  const onnx::GraphProto& graph = subject.model.proto.graph();
  const bool is_dynamic = runtime::has_dynamic_inputs(graph);
  const auto invent = [&](const runtime::InputShapes& shapes) {
    cases.run(&shapes, subject.reference.original && !subject.incomplete && !is_dynamic);
  };
  if (visitor.is_thorough) {
    cases.generate(false);
  }
  if (subject.inputs) {
    cases.run(nullptr, !subject.incomplete);
  }
  for (const runtime::InputShapes& shapes : subject.shapes) {
    invent(shapes);
  }
  const bool is_unguided = !subject.inputs && subject.shapes.empty();
  if (is_unguided && (subject.covers_served_nodes || subject.reference.original)) {
    invent(runtime::plausible_shapes(graph, 2));
    if (is_dynamic) {
      invent(runtime::plausible_shapes(graph, 3, 37));
    }
  }
  cases.generate(true);
  if (is_unguided && !subject.covers_served_nodes && !cases.all_visited()) {
    invent(runtime::plausible_shapes(graph));  // Some inputs only make sense in their model.
  }
  if (visitor.is_thorough) {
    cases.vary();
  }
  cases.warn_of_undefined();
}

}  // namespace plugsmith::checks
