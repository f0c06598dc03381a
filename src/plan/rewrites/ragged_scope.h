// Follows ragged tensors through the nodes of one graph.
#pragma once

#include "plan/rewrites/ragged.h"

namespace plugsmith::plan {

class RaggedScope : public RaggedBody {
 public:
  RaggedScope(Writer& writer, const model::Scope& scope) : RaggedBody(writer), scope_(scope) {}

  Ragged input(const model::Site& site, int position) override { return tensor(site.node->input(position)); }
  Extent entry(const model::Site& site, int position, int64_t index) override {
    return entry(site.node->input(position), index);
  }

  /// The tensors that are no longer computed as they were.
  const std::set<std::string>& replaced() const { return replaced_; }

 protected:
  /// Takes the next node. If its result has a fixed shape again, that is written. `is_source` says that the node itself
  /// gives a ragged tensor. A node that cannot take one is an Error.
  void visit(const model::Site& site, bool is_source);

  Ragged tensor(const std::string& name);
  static Ragged whole(const Value& stored, const model::Extents& known);
  void define(const std::string& name, const Value& value);

  const model::Scope& scope_;
  std::map<std::string, Ragged> ragged_;
  std::set<std::string> varying_;  ///< The tensors whose values are not known before the graph runs
  std::set<std::string> replaced_;

 private:
  Extent entry(const std::string& name, int64_t index);
  std::optional<Extent> trace(const model::Site& site, int64_t index);
  Value measure(const onnx::NodeProto& node, const Ragged& x);
};

}  // namespace plugsmith::plan
