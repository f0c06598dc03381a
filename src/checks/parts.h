// Some nodes of a main graph, as a model of their own that TensorRT can be asked about.
#pragma once

#include "model/cuts.h"
#include "model/graph.h"
#include "runtime/clients/python.h"

namespace plugsmith::checks {

class Part {
 public:
  /// The graph must outlive it. The sites are in their order, and no path between two of them leads outside.
  Part(const model::Graph& graph, const std::vector<size_t>& sites);

  /// What it reads of other nodes, except for what it computes again: weights, and what TensorRT would fuse with it.
  const model::TensorNames& inputs() const { return inputs_; }

  /// Only what other nodes read, so that TensorRT fuses the rest as it does in the whole.
  const model::TensorNames& outputs() const { return outputs_; }

  /// `values` has its inputs. Those that are shapes become constants.
  model::Model model(const runtime::Arrays& values = {}) const;

 private:
  const model::Graph& graph_;
  const model::Scope& scope_;
  model::TensorNames inputs_;
  model::TensorNames outputs_;
};

}  // namespace plugsmith::checks
