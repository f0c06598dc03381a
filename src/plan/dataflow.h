// One graph of an analysed model, as who produces and who reads each tensor.
#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "model/analysis.h"

namespace plugsmith::plan {

class Dataflow {
 public:
  /// `sites` are the graph's own nodes, in order.
  Dataflow(const model::Analysis& analysis, std::vector<size_t> sites);

  const model::Site& site(size_t index) const { return analysis.sites()[index]; }
  const model::Scope::Tensor& tensor(const std::string& name) const { return site(sites[0]).scope->find(name); }
  std::optional<size_t> producer(const std::string& name) const;
  const std::vector<size_t>& readers(const std::string& name) const;
  bool is_output(const std::string& name) const { return outputs_.contains(name); }

  /// Whether the node computes a shape that another node takes. No plugin's output can be one.
  bool makes_shape(size_t index) const { return shape_makers_.contains(index); }

  /// Whether the node is a step of a small computation on shapes and constants, which a region can repeat for itself.
  bool can_lend(size_t index) const;

  const model::Analysis& analysis;
  const std::vector<size_t> sites;

 private:
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
  std::unordered_set<std::string> outputs_;
  std::unordered_set<size_t> shape_makers_;
};

}  // namespace plugsmith::plan
