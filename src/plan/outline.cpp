#include "plan/outline.h"

#include "base/text.h"
#include "model/definitions.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

/// Shapes, indices and single numbers become part of the code. Quantization parameters differ from layer to layer, and
/// so stay inputs, like weights.
bool is_worth_folding(const onnx::NodeProto& reader, int input, const model::Array& values) {
  const std::string& op = reader.op_type();
  const bool is_quantized =
      op.find("uantizeLinear") != std::string::npos || op.starts_with("QLinear") || op.ends_with("Integer");
  const bool is_index = values.element == Proto::INT64 || values.element == Proto::INT32;
  return model::is_shape_operand(reader, input) || (!is_quantized && values.size() <= (is_index ? 16 : 1));
}

class Outliner {
 public:
  Outliner(const model::Scope& scope, const std::vector<size_t>& members, const Outlining& how,
           const std::set<size_t>& replaced)
      : scope_(scope), members_(members.begin(), members.end()), replaced_(replaced), how_(how) {
    for (const size_t member : members) {
      const onnx::NodeProto& node = *scope.site(member).node;
      std::ranges::copy(model::reads_of(node), std::inserter(at_hand_, at_hand_.end()));
      at_hand_.insert(node.output().begin(), node.output().end());
    }
  }

  compiler::Region outline() {
    region_.has_int64 = how_.target.has_int64();
    for (const size_t member : members_) {
      add_node(member);
    }
    if (region_.inputs.empty() && !how_.target.has_plugins_without_inputs()) {
      region_.add_placeholder();
    }
    std::set<size_t> gone = members_;
    const auto is_needed = [&](const std::string& name) {
      return scope_.is_output(name) ||
             std::ranges::any_of(scope_.readers(name), [&](size_t reader) { return !gone.contains(reader); });
    };
    for (auto step = repeated_.rbegin(); step != repeated_.rend(); ++step) {
      if (std::ranges::none_of(scope_.site(*step).node->output(), is_needed)) {
        gone.insert(*step);
      }
    }
    for (const size_t member : members_) {
      const auto& outputs = scope_.site(member).node->output();
      const bool is_dead_end =  // A plugin must have an output.
          member == *members_.rbegin() && region_.outputs.empty() && std::ranges::none_of(outputs, is_needed);
      for (const std::string& name : outputs) {
        if (!name.empty() && (is_needed(name) || (is_dead_end && region_.outputs.empty()))) {
          region_.add_output(name, scope_.find(name).type.proto());
        }
      }
    }
    return std::move(region_);
  }

 private:
  /// Whether one of `makers` makes the tensor, or it follows from one that they make by shape steps.
  bool follows(const std::string& name, const std::set<size_t>& makers) const {
    std::set<size_t> seen;
    for (std::vector<std::string> pending = {name}; !pending.empty();) {
      const std::optional<size_t> producer = scope_.producer(pending.back());
      pending.pop_back();
      if (producer && makers.contains(*producer)) {
        return true;
      }
      if (producer && is_shape_step(scope_, *producer) && seen.insert(*producer).second) {
        std::ranges::copy(scope_.site(*producer).node->input(), std::back_inserter(pending));
      }
    }
    return false;
  }

  /// Taking another tensor only for its shape would keep that alive, and keep TensorRT from fusing it away. But a
  /// shape that follows from the region's own results cannot be its input.
  bool can_repeat(size_t index) const {
    const model::Site& site = scope_.site(index);
    const bool has_tensor = site.input(0).type.rank() &&
                            (at_hand_.contains(site.node->input(0)) ||
                             (site.input(0).is_model_input && model::boundary_type(site.input(0).type.element())));
    return is_shape_step(scope_, index) &&
           (!model::reads_only_shape(*site.node) || has_tensor || follows(site.node->input(0), members_));
  }

  /// Whether repeating the node would take a tensor that another region may keep to itself.
  bool takes_hidden_tensor(size_t index) const {
    std::set<size_t> seen;
    for (std::vector<size_t> pending = {index}; !pending.empty();) {
      const onnx::NodeProto& node = *scope_.site(pending.back()).node;
      pending.pop_back();
      for (const std::string& name : node.input()) {
        const std::optional<size_t> producer = scope_.producer(name);
        if (!producer || at_hand_.contains(name) || scope_.find(name).is_constant || !seen.insert(*producer).second) {
          continue;
        }
        if (can_repeat(*producer)) {
          pending.push_back(*producer);
        } else if (follows(name, replaced_)) {
          return true;
        }
      }
    }
    return false;
  }

  bool repeats(size_t index) const {
    return how_.repeats && can_repeat(index) && !(replaced_.contains(index) && takes_hidden_tensor(index));
  }

  void add_node(size_t index) {
    onnx::NodeProto node = *scope_.site(index).node;
    for (int input = 0; input < node.input_size(); ++input) {
      provide(node.input(input), node, input, !members_.contains(index));
    }
    for (const std::string& name : model::reads_of(node)) {  // What its body captures
      provide(name, node, node.input_size(), false);
    }
    node.set_name(members_.contains(index) ? model::label_of(node) : "");
    node.clear_doc_string();
    node.set_domain(model::is_standard(node.domain()) ? "" : node.domain());
    defined_.insert(node.output().begin(), node.output().end());
    import_domain(node.domain());
    *region_.nodes.Add() = std::move(node);
  }

  void import_domain(const std::string& domain) {
    model::import_opset(region_.opsets, domain, std::max(model::opset_of(*scope_.opsets, domain), 1));
  }

  void provide(const std::string& name, const onnx::NodeProto& reader, int input, bool is_repeated) {
    if (name.empty() || !defined_.insert(name).second) {
      return;
    }
    const model::Scope::Tensor& tensor = scope_.find(name);
    const std::optional<model::Array> values = tensor.small_values();
    const std::optional<size_t> producer = scope_.producer(name);
    import_domain("");
    if (values && (is_repeated || is_worth_folding(reader, input, *values))) {
      *region_.nodes.Add() = model::make_constant(name, *values);
    } else if (producer && !tensor.is_constant && scope_.site(*producer).node->input_size() > 0 && repeats(*producer)) {
      repeated_.insert(*producer);
      add_node(*producer);
    } else {
      op::Port& port = region_.add_input(name, tensor.type.proto());
      if (how_.packs && tensor.values != nullptr && port.is_converted()) {
        compiler::pack(port);
      }
    }
  }

  const model::Scope& scope_;
  std::set<size_t> members_;
  const std::set<size_t>& replaced_;
  const Outlining& how_;
  std::set<std::string> at_hand_;
  std::set<std::string> defined_;
  std::set<size_t> repeated_;
  compiler::Region region_;
};

}  // namespace

bool is_shape_step(const model::Scope& scope, size_t index) {
  static const std::vector<std::string> steps = split(
      "Abs Add Cast CastLike Ceil Concat ConstantOfShape Div Equal Expand Floor Gather GatherElements Greater Identity "
      "Less Max Min Mod Mul Neg Not Pad Range ReduceProd ReduceSum Reshape Shape Size Slice Split Sqrt Squeeze Sub "
      "Transpose Unsqueeze Where",
      ' ');
  const onnx::NodeProto& node = *scope.site(index).node;
  const model::Scope::Tensor& result = scope.site(index).output(0);
  const bool is_scalar =
      result.type.rank() && std::ranges::all_of(result.type.extents(), [](int64_t length) { return length == 1; });
  return result.is_static && !result.is_constant &&
         (scope.makes_shape(index) || is_scalar || model::reads_only_shape(node)) &&
         model::is_standard(node.domain()) && std::ranges::count(steps, node.op_type()) > 0;
}

compiler::Region outline(const model::Scope& scope, const std::vector<size_t>& members, const Outlining& how,
                         const std::set<size_t>& replaced) {
  return Outliner(scope, members, how, replaced).outline();
}

}  // namespace plugsmith::plan
