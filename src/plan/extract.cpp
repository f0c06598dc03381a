#include "plan/extract.h"

#include "model/definitions.h"
#include "model/editor.h"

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

class Extractor {
 public:
  Extractor(const Dataflow& flow, const std::vector<size_t>& members, Extraction how, const std::set<size_t>& replaced)
      : flow_(flow), members_(members.begin(), members.end()), replaced_(replaced), how_(how) {
    for (const size_t member : members) {
      const onnx::NodeProto& node = *flow.site(member).node;
      at_hand_.insert(node.input().begin(), node.input().end());
      at_hand_.insert(node.output().begin(), node.output().end());
    }
  }

  compiler::Region extract() {
    std::ranges::for_each(members_, [&](size_t member) { add_node(member); });
    if (how_.is_narrow && region_.input().empty()) {
      *declare(*region_.add_input() = kPlaceholder).mutable_type() = model::tensor_type(onnx::TensorProto::FLOAT, {1});
    }
    std::set<size_t> gone = members_;
    const auto is_needed = [&](const std::string& name) {
      return flow_.is_output(name) ||
             std::ranges::any_of(flow_.readers(name), [&](size_t reader) { return !gone.contains(reader); });
    };
    for (auto lent = borrowed_.rbegin(); lent != borrowed_.rend(); ++lent) {
      if (std::ranges::none_of(flow_.site(*lent).node->output(), is_needed)) {
        gone.insert(*lent);
      }
    }
    for (const size_t member : members_) {
      for (const std::string& name : flow_.site(member).node->output()) {
        if (!name.empty() &&
            (is_needed(name) || (member == *members_.rbegin() && region_.output().empty() &&
                                 std::ranges::none_of(flow_.site(member).node->output(), is_needed)))) {
          declare(*region_.add_output() = name);
        }
      }
    }
    if (how_.is_narrow) {
      region_.set_doc_string(std::string(compiler::kNarrow));
    }
    return std::move(region_);
  }

 private:
  onnx::ValueInfoProto& declare(const std::string& name) {
    onnx::ValueInfoProto& value = *region_.add_value_info();
    value.set_name(name);
    *value.mutable_type() = flow_.tensor(name).type.proto();
    return value;
  }

  /// Whether one of `makers` makes the tensor, or it follows from one that they make by steps that can be lent.
  bool follows(const std::string& name, const std::set<size_t>& makers) const {
    std::set<size_t> seen;
    for (std::vector<std::string> pending = {name}; !pending.empty();) {
      const std::optional<size_t> producer = flow_.producer(pending.back());
      pending.pop_back();
      if (producer && makers.contains(*producer)) {
        return true;
      }
      if (producer && flow_.can_lend(*producer) && seen.insert(*producer).second) {
        std::ranges::copy(flow_.site(*producer).node->input(), std::back_inserter(pending));
      }
    }
    return false;
  }

  /// Taking another tensor only for its shape would keep that alive, and keep TensorRT from fusing it away. But a
  /// shape that follows from the region's own results cannot be its input.
  bool can_repeat(size_t index) const {
    const model::Site& site = flow_.site(index);
    const bool has_tensor = site.input(0).type.rank() &&
                            (at_hand_.contains(site.node->input(0)) ||
                             (site.input(0).is_model_input && model::boundary_type(site.input(0).type.element())));
    return flow_.can_lend(index) &&
           (!model::reads_only_shape(*site.node) || has_tensor || follows(site.node->input(0), members_));
  }

  /// Whether repeating the node would take a tensor that another region may keep to itself.
  bool takes_hidden_tensor(size_t index) const {
    std::set<size_t> seen;
    for (std::vector<size_t> pending = {index}; !pending.empty();) {
      const onnx::NodeProto& node = *flow_.site(pending.back()).node;
      pending.pop_back();
      for (const std::string& name : node.input()) {
        const std::optional<size_t> producer = flow_.producer(name);
        if (!producer || at_hand_.contains(name) || flow_.tensor(name).is_constant || !seen.insert(*producer).second) {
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

  bool borrows(size_t index) const {
    return how_.borrows && can_repeat(index) && !(replaced_.contains(index) && takes_hidden_tensor(index));
  }

  void add_node(size_t index) {
    onnx::NodeProto node = *flow_.site(index).node;
    for (int input = 0; input < node.input_size(); ++input) {
      provide(node, input, !members_.contains(index));
    }
    node.set_name(members_.contains(index) ? model::label_of(node) : "");
    node.clear_doc_string();
    node.set_domain(model::is_standard(node.domain()) ? "" : node.domain());
    defined_.insert(node.output().begin(), node.output().end());
    import_domain(node.domain());
    *region_.add_node() = std::move(node);
  }

  void import_domain(const std::string& domain) {
    model::import_opset(*region_.mutable_opset_import(), domain,
                        std::max(model::opset_of(flow_.analysis.model().opset_import(), domain), 1));
  }

  void provide(const onnx::NodeProto& reader, int input, bool is_borrowed) {
    const std::string& name = reader.input(input);
    if (name.empty() || !defined_.insert(name).second) {
      return;
    }
    const model::Scope::Tensor& tensor = flow_.tensor(name);
    const std::optional<model::Array> values = tensor.small_values();
    const std::optional<size_t> producer = flow_.producer(name);
    import_domain("");
    if (values && (is_borrowed || is_worth_folding(reader, input, *values))) {
      *region_.add_node() = model::make_constant(name, *values);
    } else if (producer && !tensor.is_constant && flow_.site(*producer).node->input_size() > 0 && borrows(*producer)) {
      borrowed_.insert(*producer);
      add_node(*producer);
    } else {
      const model::Element element = tensor.type.element();
      onnx::ValueInfoProto& value = declare(*region_.add_input() = name);
      if (how_.packs && tensor.values != nullptr && compiler::carrier_of(element, how_.is_narrow) != element) {
        value.set_doc_string(std::string(compiler::kPacked));
      }
    }
  }

  const Dataflow& flow_;
  std::set<size_t> members_;
  const std::set<size_t>& replaced_;
  Extraction how_;
  std::set<std::string> at_hand_;
  std::set<std::string> defined_;
  std::set<size_t> borrowed_;
  compiler::Region region_;
};

}  // namespace

compiler::Region extract_region(const Dataflow& flow, const std::vector<size_t>& members, Extraction how,
                                const std::set<size_t>& replaced) {
  return Extractor(flow, members, how, replaced).extract();
}

}  // namespace plugsmith::plan
