#include "plan/fusions.h"

#include "model/definitions.h"
#include "model/weights.h"
#include "plan/limits.h"
#include "plan/neighbours.h"
#include "plan/outline.h"
#include "plan/precision/hazards.h"
#include "target/control_flow.h"

namespace plugsmith::plan {
namespace {

bool reverses(const model::Site& site) {
  const std::optional<model::Array> steps = model::is_standard(*site.node, "Slice") ? site.known(4) : std::nullopt;
  return steps && std::ranges::count(steps->integers(), -1) > 0;
}

class Selector {
 public:
  Selector(const model::Scope& scope, const op::Operators& operators, const Options& options, Examination& found)
      : scope_(scope), operators_(operators), options_(options), found_(found) {}

  void select(size_t index) {
    const model::Site& site = scope_.site(index);
    if (!options_.optimizes(*site.node)) {
      return;
    }
    if (const auto tuned = found_.operators.find(index); tuned != found_.operators.end()) {
      select_around(index, *tuned->second);
    } else if ((reverses(site) && is_cheap(index) && !found_.operators.empty()) || is_slow_pooling(index) ||
               (model::is_standard(*site.node, "Loop Scan") && !found_.diagnoses.contains(index) &&
                is_plain_loop(site, found_.diagnoses) && fits_registers(index))) {
      found_.diagnoses[index] = diagnosis_of(site);
    }
  }

 private:
  bool is_cheap(size_t index) const {
    return !found_.diagnoses.contains(index) && is_cheap_to_fuse(scope_.site(index), options_);
  }

  /// Away from convolutions, TensorRT 8 pools a linear tensor at a quarter of the memory's speed.
  bool is_slow_pooling(size_t index) const {
    constexpr int64_t kLeastElements = 1 << 20;
    const model::Site& site = scope_.site(index);
    const model::Type& type = site.input(0).type;
    return options_.target.is_legacy() && model::is_standard(*site.node, "AveragePool") &&
           !found_.diagnoses.contains(index) && !type.has_dynamic_extent() &&
           model::volume(type.extents()) >= kLeastElements && !follows_convolution(scope_, site.node->input(0)) &&
           !precedes_convolution(scope_, site.node->output(0));
  }

  /// The cheap nodes that make the tensor, for its one reader alone.
  std::vector<size_t> chain_before(const std::string& name) const {
    const std::optional<size_t> producer = scope_.producer(name);
    if (!producer || !is_cheap(*producer) || scope_.is_output(name) || scope_.readers(name).size() > 1) {
      return {};
    }
    std::vector<size_t> chain = {*producer};
    for (const std::string& input : scope_.site(*producer).node->input()) {
      std::ranges::copy(chain_before(input), std::back_inserter(chain));
    }
    return chain;
  }

  void select_around(size_t index, const op::Tuned& tuned) {
    const model::Site& site = scope_.site(index);
    std::vector<size_t> chain;
    for (const int input : coordinate_inputs(site, operators_)) {
      std::ranges::copy(chain_before(site.node->input(input)), std::back_inserter(chain));
    }
    const std::string& output = site.node->output(0);
    const bool has_epilogue = !scope_.is_output(output) &&
                              std::ranges::all_of(scope_.readers(output), [&](size_t one) { return is_cheap(one); });
    const bool has_16_bits = options_.builder_lowers || model::size_of(site.input(0).type.element()) == 2;
    const bool is_channel_last =
        has_16_bits && follows_convolution(scope_, site.node->input(0)) && precedes_convolution(scope_, output);
    if ((!chain.empty() || has_epilogue) && tuned.is_matched_by_compiler(site, is_channel_last)) {
      Diagnosis& diagnosis = found_.diagnoses.at(index);
      diagnosis.remedy = Remedy::kNone;
      diagnosis.plugin.clear();
      found_.operators.erase(index);
    } else if (chain.size() < 2 ||
               std::ranges::none_of(chain, [&](size_t one) { return rearranges_convolution(one); })) {
      chain = float32_arithmetic_among_products(site);
    }
    for (const size_t member : chain) {
      found_.diagnoses.try_emplace(member, diagnosis_of(scope_.site(member)));
    }
  }

  /// Exporters also cast coordinates to float64 and back.
  bool is_held_arithmetic(const model::Site& site) const {
    return (target::is_held_to_float32(*site.node) || model::is_standard(*site.node, "Cast")) &&
           options_.optimizes(*site.node) && (is_pointwise(*site.node) || is_rearrangement(site)) &&
           site.output(0).type.rank() && !site.output(0).is_static;
  }

  /// TensorRT 8 fuses matrix products with the layers between them, and gives the whole block one type: either the
  /// products lose float16, or the coordinates float32. These nodes are held to that for the site's coordinates.
  std::vector<size_t> float32_arithmetic_among_products(const model::Site& site) const {
    std::vector<std::string> open;
    for (const int input : coordinate_inputs(site, operators_)) {
      open.push_back(site.node->input(input));
    }
    std::set<size_t> held;
    bool reads_product = false;
    while (!open.empty()) {
      const std::string name = std::move(open.back());
      open.pop_back();
      const std::optional<size_t> producer = scope_.producer(name);
      if (!producer) {
        continue;
      }
      const model::Site& maker = scope_.site(*producer);
      if (is_linear_layer(scope_, name)) {
        reads_product = true;
      } else if (is_held_arithmetic(maker) && held.insert(*producer).second) {
        open.insert(open.end(), maker.node->input().begin(), maker.node->input().end());
      }
    }
    const bool has_flags =
        std::ranges::any_of(held, [&](size_t one) { return target::is_held_to_float32(*scope_.site(one).node); });
    return reads_product && has_flags ? std::vector(held.begin(), held.end()) : std::vector<size_t>();
  }

  bool rearranges_convolution(size_t index) const {
    return is_rearrangement(scope_.site(index)) && follows_convolution(scope_, scope_.site(index).node->input(0));
  }

  bool fits_registers(size_t index) const {
    return compiler::loops_in_registers(outline(scope_, {index}, {options_.target, true, true}));
  }

  const model::Scope& scope_;
  const op::Operators& operators_;
  const Options& options_;
  Examination& found_;
};

}  // namespace

bool is_costly_to_carry(model::Element element) {
  return element != onnx::TensorProto::BOOL && op::carrier_of(element) != element;
}

bool is_cheap_to_fuse(const model::Site& site, const Options& options) {
  const auto is_plain = [&](const std::string& name) {
    const model::Scope::Tensor& tensor = site.scope->find(name);
    return tensor.type.rank() && model::is_float(tensor.type.element()) && !tensor.is_static &&
           !is_costly_to_carry(tensor.type.element());
  };
  return (is_pointwise(*site.node) || is_rearrangement(site)) && options.optimizes(*site.node) &&
         std::ranges::all_of(site.node->output(), is_plain) && !site.in_subgraph() &&
         beyond_limits(site, options.target).empty();
}

bool is_plain_loop(const model::Site& site, const Diagnoses& diagnoses) {
  constexpr int kFirstScanWithoutBatch = 9;
  const std::vector<const onnx::GraphProto*> bodies = model::subgraphs_of(*site.node);
  const bool is_counted = site.node->op_type() == "Scan"
                              ? site.opset >= kFirstScanWithoutBatch
                              : target::has_trip_count(site) && target::runs_to_its_count(site);
  if (bodies.size() != 1 || !is_counted || site.in_subgraph()) {
    return false;
  }
  const auto is_foreign = [&](const onnx::NodeProto& node) {
    return !model::subgraphs_of(node).empty() || model::is_random(node) || !compiler::knows(node, site.opset);
  };
  const auto has_values = [](const onnx::TensorProto& weight) { return model::has_values(weight); };
  const auto is_inside = [&](const auto& entry) {
    const model::Site& other = site.scope->site(entry.first);
    return other.in_subgraph() && other.scope->graph == bodies[0];
  };
  return std::ranges::none_of(bodies[0]->node(), is_foreign) &&
         std::ranges::all_of(bodies[0]->initializer(), has_values) && std::ranges::none_of(diagnoses, is_inside);
}

void select_fusions(const model::Graph& graph, const op::Operators& operators, const Options& options,
                    Examination& found) {
  if (options.portable || options.only_selected || !options.fuses) {
    return;
  }
  Selector selector(graph.scopes().front(), operators, options, found);
  for (const size_t index : graph.scopes().front().sites) {
    selector.select(index);
  }
}

}  // namespace plugsmith::plan
