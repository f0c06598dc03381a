// Finds the nodes that make TensorRT refuse a model, or die on it.
#pragma once

#include <functional>

#include "model/graph.h"
#include "runtime/clients/tensorrt.h"

namespace plugsmith::checks {

/// Puts a model before TensorRT. Gives nothing if that takes it.
using AskTensorRt = std::function<std::optional<runtime::Refusal>(model::Model)>;

struct Culprit {
  size_t site;
  std::string reason;
};

/// Gives each node a name of its own, which TensorRT's messages then have.
void name_every_node(model::Graph& graph);

/// The nodes that the parser names, and those that are just like them. If it names none, it is the node at which the
/// model's nodes, taken in order, are first refused: bisection finds that, and starts from any that the message
/// mentions. There is none if TensorRT refuses even a model without nodes.
std::vector<Culprit> find_culprits(const model::Graph& graph, const runtime::Refusal& refusal, const AskTensorRt& ask);

/// The nodes that make its inputs, except for constants, and those that read its outputs.
std::set<size_t> neighbours_of(const model::Site& site);

}  // namespace plugsmith::checks
