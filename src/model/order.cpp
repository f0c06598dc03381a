#include "model/order.h"

#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "model/node.h"

namespace plugsmith::model {
namespace {

using NameList = std::unordered_set<std::string>;
using Edges = std::vector<std::vector<int>>;

/// Every node that is still `waiting` has a source that is too, so following those must come round.
[[noreturn]] void report_cycle(const Nodes& nodes, const Edges& sources, const std::vector<size_t>& waiting) {
  const auto stuck = [&](int index) { return waiting[index] > 0; };
  const auto next = [&](int index) { return *std::find_if(sources[index].begin(), sources[index].end(), stuck); };
  int start = 0;
  while (!stuck(start)) {
    ++start;
  }
  for (int step = 0; step < nodes.size(); ++step) {
    start = next(start);
  }
  std::vector<std::string> cycle = {label_of(nodes[start])};
  for (int index = next(start); index != start; index = next(index)) {
    cycle.push_back(label_of(nodes[index]));
  }
  throw Error("a graph must not have a cycle, but these nodes feed one another: {}; check how it was edited",
              quote_all(cycle));
}

/// For each node, those that it reads from. `given` is null where names may come from an enclosing graph.
Edges find_sources(const Nodes& nodes, const NameList* given, const std::vector<std::string>& results) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].output()) {
      if (!output.empty() && !producers.emplace(output, index).second) {
        throw error_at(nodes[index], "its output {} is also produced by {}; give each tensor a name of its own",
                       quote(output), place_of(nodes[producers[output]]));
      }
    }
  }
  Edges sources(nodes.size());
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : reads_of(nodes[index])) {
      if (const auto found = producers.find(name); found != producers.end()) {
        sources[index].push_back(found->second);
      } else if (given != nullptr && !given->contains(name)) {
        throw error_at(nodes[index],
                       "it reads {}, which is no input, initializer or node output; check how the graph was edited",
                       quote(name));
      }
    }
  }
  for (const std::string& name : results) {
    if (!producers.contains(name) && !given->contains(name)) {
      throw Error("nothing produces the output {}; check how the graph was edited", quote(name));
    }
  }
  return sources;
}

void sort(Nodes& nodes, const NameList* given = nullptr, const std::vector<std::string>& results = {}) {
  const Edges sources = find_sources(nodes, given, results);
  Edges readers(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < nodes.size(); ++index) {
    waiting[index] = sources[index].size();
    for (const int source : sources[index]) {
      readers[source].push_back(index);
    }
    if (waiting[index] == 0) {
      ready.push(index);
    }
  }
  std::vector<onnx::NodeProto*> sorted;
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    sorted.push_back(&nodes[index]);
    for (const int reader : readers[index]) {
      if (--waiting[reader] == 0) {
        ready.push(reader);
      }
    }
  }
  if (sorted.size() < sources.size()) {
    report_cycle(nodes, sources, waiting);
  }
  std::copy(sorted.begin(), sorted.end(), nodes.pointer_begin());
  for (onnx::NodeProto& node : nodes) {
    for (onnx::GraphProto* graph : subgraphs_of(node)) {
      sort(*graph->mutable_node());
    }
  }
}

}  // namespace

void sort_nodes(onnx::ModelProto& model) {
  onnx::GraphProto& graph = *model.mutable_graph();
  NameList given;
  std::vector<std::string> results;
  for (const auto& input : graph.input()) {
    given.insert(input.name());
  }
  for (const auto& initializer : graph.initializer()) {
    given.insert(initializer.name());
  }
  for (const auto& initializer : graph.sparse_initializer()) {
    given.insert(initializer.values().name());
  }
  for (const auto& output : graph.output()) {
    results.push_back(output.name());
  }
  sort(*graph.mutable_node(), &given, results);
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    const NameList inputs(function.input().begin(), function.input().end());
    sort(*function.mutable_node(), &inputs, {function.output().begin(), function.output().end()});
  }
}

void sort_nodes(Nodes& nodes) { sort(nodes); }

}  // namespace plugsmith::model
