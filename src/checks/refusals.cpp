#include "checks/refusals.h"

#include "base/text.h"
#include "checks/parts.h"

namespace plugsmith::checks {
namespace {

/// All that a parser sees of a node. Nothing if that is not known.
std::optional<std::string> form_of(const model::Site& site) {
  onnx::NodeProto node = *site.node;
  node.clear_name();
  node.clear_doc_string();
  node.clear_metadata_props();
  for (auto* names : {node.mutable_input(), node.mutable_output()}) {
    for (std::string& name : *names) {
      const model::Scope::Tensor& tensor = site.scope->find(name);
      if (!name.empty() && !tensor.type.rank()) {
        return std::nullopt;
      }
      const std::optional<model::Array> values = tensor.known_values();
      name = fmt::format("{} {} {} {} {}", tensor.type.element(), tensor.type.extents(), tensor.is_constant,
                         site.in_subgraph(), values ? values->bytes : "");
    }
  }
  return node.SerializeAsString();
}

std::vector<Culprit> named_by_parser(const model::Graph& graph, const runtime::Refusal& refusal) {
  std::vector<Culprit> culprits;
  std::map<std::string, std::string> by_form;
  std::set<std::string> op_types;
  for (size_t index = 0; index < graph.size(); ++index) {
    const auto named = refusal.reasons.find(graph.node(index).name());
    if (named == refusal.reasons.end()) {
      continue;
    }
    culprits.push_back({index, named->second});
    if (const std::optional<std::string> form = form_of(graph.sites()[index])) {
      by_form.emplace(*form, named->second);
      op_types.insert(graph.node(index).op_type());
    }
  }
  // It stops at the first node that it cannot import, and a model's blocks repeat.
  for (size_t index = 0; index < graph.size(); ++index) {
    if (op_types.contains(graph.node(index).op_type()) && !refusal.reasons.contains(graph.node(index).name())) {
      if (const auto twin = by_form.find(form_of(graph.sites()[index]).value_or("")); twin != by_form.end()) {
        culprits.push_back({index, twin->second});
      }
    }
  }
  return culprits;
}

/// Whether the text has the name as a word of its own.
bool mentions(const std::string& text, const std::string& name) {
  const auto is_boundary = [&](size_t at) {
    return at >= text.size() ||
           (std::isalnum(static_cast<unsigned char>(text[at])) == 0 && text[at] != '_' && text[at] != '/');
  };
  for (size_t at = text.find(name); !name.empty() && at != std::string::npos; at = text.find(name, at + 1)) {
    if (is_boundary(at - 1) && is_boundary(at + name.size())) {
      return true;
    }
  }
  return false;
}

class Bisection {
 public:
  Bisection(const model::Graph& graph, const AskTensorRt& ask)
      : graph_(graph), scope_(graph.scopes().front()), ask_(ask) {}

  std::optional<Culprit> find(const runtime::Refusal& refusal) {
    refused_ = scope_.sites.size();
    reason_ = refusal.what();
    std::vector<size_t> mentioned;
    for (size_t position = 0; position < scope_.sites.size(); ++position) {
      if (mentions(reason_, graph_.node(scope_.sites[position]).name())) {
        mentioned.push_back(position);
      }
    }
    if (!mentioned.empty()) {
      try_first(mentioned.back() + 1);
      try_first(mentioned.front());
    }
    while (refused_ > accepted_ + 1) {
      try_first((accepted_ + refused_) / 2);
    }
    if (refused_ == 0 || (accepted_ == 0 && ask_(trivial_model()))) {
      return std::nullopt;
    }
    return Culprit{scope_.sites[refused_ - 1], reason_};
  }

 private:
  void try_first(size_t count) {
    if (count <= accepted_ || count >= refused_) {
      return;
    }
    const Part part(graph_, {scope_.sites.begin(), scope_.sites.begin() + static_cast<int64_t>(count)});
    if (const std::optional<runtime::Refusal> refusal = part.outputs().empty() ? std::nullopt : ask_(part.model())) {
      refused_ = count;
      reason_ = refusal->what();
    } else {
      accepted_ = count;
    }
  }

  /// To tell a node's fault from that of the installation.
  model::Model trivial_model() const {
    model::Model trivial{{}, graph_.model().path};
    trivial.proto.set_ir_version(graph_.model().proto.ir_version());
    *trivial.proto.mutable_opset_import() = graph_.model().proto.opset_import();
    onnx::GraphProto& graph = *trivial.proto.mutable_graph();
    *graph.add_node() = model::make_node("Relu", {"x"}, {"y"});
    for (auto [value, name] : {std::pair(graph.add_input(), "x"), std::pair(graph.add_output(), "y")}) {
      value->set_name(name);
      *value->mutable_type() = model::tensor_type(onnx::TensorProto::FLOAT, {1});
    }
    return trivial;
  }

  const model::Graph& graph_;
  const model::Scope& scope_;  ///< The main graph's
  const AskTensorRt& ask_;
  size_t accepted_ = 0;  ///< The most nodes that TensorRT has taken
  size_t refused_ = 0;   ///< The fewest that it has not
  std::string reason_;
};

}  // namespace

void name_every_node(model::Graph& graph) {
  for (size_t index = 0; index < graph.size(); ++index) {
    onnx::NodeProto& node = graph.edit(index);
    if (node.name().empty() || !graph.node_names.used_once(node.name())) {
      node.set_name(graph.node_names.fresh(node.op_type() + "_" + model::label_of(node)));
    }
  }
}

std::vector<Culprit> find_culprits(const model::Graph& graph, const runtime::Refusal& refusal, const AskTensorRt& ask) {
  std::vector<Culprit> culprits = named_by_parser(graph, refusal);
  if (const std::optional<Culprit> found = culprits.empty() ? Bisection(graph, ask).find(refusal) : std::nullopt) {
    culprits.push_back(*found);
  }
  return culprits;
}

std::set<size_t> neighbours_of(const model::Site& site) {
  std::set<size_t> sites;
  for (const std::string& name : site.node->input()) {
    if (const std::optional<size_t> producer = site.scope->producer(name);
        producer && !site.scope->find(name).is_constant) {
      sites.insert(*producer);
    }
  }
  for (const std::string& name : site.node->output()) {
    sites.insert(site.scope->readers(name).begin(), site.scope->readers(name).end());
  }
  return sites;
}

}  // namespace plugsmith::checks
