#include "plan/precision/hazards.h"

#include "model/definitions.h"
#include "target/control_flow.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;
using SiteSet = std::set<size_t>;

constexpr const char* kCoordinates = "coordinates, which 16 bits round by a good part of a pixel";
constexpr const char* kIntegers = "what becomes integers, such as indices and sizes";
constexpr const char* kQuantized = "what is quantized, so that TensorRT can fuse it into int8 layers";
constexpr const char* kNorm = "a norm that is written out, whose squares overflow or vanish in float16";

/// Whether it is a layer of a network, rather than a change of coordinates.
bool is_layer(const model::Site& site) {
  constexpr int64_t kHomogeneous = 4;
  if (model::is_standard(*site.node, "MatMul")) {
    const model::Extents extents = site.input(0).type.extents();
    return extents.empty() || extents.back() < 0 || extents.back() > kHomogeneous;
  }
  return !model::is_standard(site.node->domain()) ||
         model::is_one_of(
             *site.node,
             "Attention Conv ConvTranspose DeformConv Einsum Gemm GridSample GRU If Loop LSTM RNN RoiAlign Scan");
}

bool is_square(const model::Site& site) {
  if (model::is_standard(*site.node, "Pow")) {
    const std::optional<model::Array> exponent = site.constant(1);
    return exponent && exponent->size() == 1 && exponent->get(0) == 2;
  }
  return model::is_standard(*site.node, "Mul") && site.node->input(0) == site.node->input(1);
}

/// Follows the tensors of one element type.
class Tracer {
 public:
  Tracer(const model::Graph& graph, model::Element element) : sites_(graph.sites()), element_(element) {
    for (size_t index = 0; index < sites_.size(); ++index) {
      for (const std::string& name : sites_[index].node->output()) {
        producers_[name] = index;
      }
      link_bodies(*sites_[index].node, graph.bodies(index), sites_[index].scope);
    }
    producers_.erase("");
  }

  /// The nodes that compute one of a node's inputs, back to the layers, which are among them.
  SiteSet sources_of(size_t reader, int input) const {
    SiteSet found;
    std::set<std::string> seen;
    for (std::vector<Tensor> pending = {{sites_[reader].scope, sites_[reader].node->input(input)}}; !pending.empty();) {
      const auto [scope, name] = pending.back();
      pending.pop_back();
      if (!follows(scope->find(name).type.element()) || scope->find(name).is_constant || !seen.insert(name).second) {
        continue;
      }
      for (auto [link, end] = links_.equal_range(name); link != end; ++link) {
        pending.push_back(link->second);
      }
      const auto producer = producers_.find(name);
      if (producer == producers_.end() || !found.insert(producer->second).second ||
          is_layer(sites_[producer->second])) {
        continue;
      }
      for (const std::string& own : sites_[producer->second].node->input()) {
        pending.emplace_back(sites_[producer->second].scope, own);
      }
    }
    return found;
  }

  /// If the node starts a norm, that up to the node which applies it.
  SiteSet norm_from(size_t index) const {
    const model::Site& site = sites_[index];
    SiteSet found;
    if (site.input(0).type.element() != element_) {
      return found;
    }
    if (model::is_standard(*site.node, "ReduceSumSquare")) {
      follow_statistic(index, found);
    }
    for (const size_t reader : is_square(site) ? site.scope->readers(site.node->output(0)) : std::vector<size_t>()) {
      if (model::is_standard(*sites_[reader].node, "GlobalAveragePool ReduceMean ReduceSum")) {
        found.insert(index);
        follow_statistic(reader, found);
      }
    }
    return found;
  }

 private:
  using Tensor = std::pair<const model::Scope*, std::string>;

  /// TensorRT's parser makes float64 float32.
  bool follows(model::Element element) const { return (element == Proto::DOUBLE ? Proto::FLOAT : element) == element_; }

  /// Notes where the values come from that enter and leave the node's bodies.
  void link_bodies(const onnx::NodeProto& node, const std::vector<const model::Scope*>& bodies,
                   const model::Scope* outer) {
    const int first_result = node.op_type() == "Loop" ? 1 : 0;  // A Loop's body gives its condition first.
    const int first_state = node.op_type() == "Loop" ? model::kFirstCarried : 0;
    const int64_t end_of_states = node.input_size() - model::int_attribute(node, "num_scan_inputs", 0);
    for (const model::Scope* body : bodies) {
      const onnx::GraphProto& graph = *body->graph;
      for (int input = first_state; input < std::min(graph.input_size(), node.input_size()); ++input) {
        links_.emplace(graph.input(input).name(), Tensor(outer, node.input(input)));
      }
      for (int output = 0; output < std::min(graph.output_size() - first_result, node.output_size()); ++output) {
        const Tensor result(body, graph.output(first_result + output).name());
        links_.emplace(node.output(output), result);
        if (const int state = first_state + output; state < std::min<int64_t>(end_of_states, graph.input_size())) {
          links_.emplace(graph.input(state).name(), result);
          links_.emplace(node.output(output), Tensor(outer, node.input(state)));
        }
      }
    }
  }

  /// It ends where the statistic meets data again.
  void follow_statistic(size_t first, SiteSet& found) const {
    for (std::vector<size_t> pending = {first}; !pending.empty();) {
      const model::Site& site = sites_[pending.back()];
      const bool is_new = found.insert(pending.back()).second;
      pending.pop_back();
      const auto is_data = [&](const std::string& name) { return !name.empty() && !site.scope->find(name).is_static; };
      const bool applies =
          model::is_one_of(*site.node, "Div Mul") && std::ranges::count_if(site.node->input(), is_data) > 1;
      for (const size_t reader :
           is_new && !applies ? site.scope->readers(site.node->output(0)) : std::vector<size_t>()) {
        if (model::is_standard(*sites_[reader].node,
                               "Add Clip Div Expand Max Mul Pow Reciprocal Reshape Sqrt Sub Unsqueeze") &&
            found.size() < kLongestNorm) {
          pending.push_back(reader);
        }
      }
    }
  }

  static constexpr size_t kLongestNorm = 16;

  const std::vector<model::Site>& sites_;
  model::Element element_;
  std::unordered_map<std::string, size_t> producers_;
  std::multimap<std::string, Tensor> links_;
};

void add_all(Hazards& hazards, const SiteSet& sites, const char* reason) {
  for (const size_t site : sites) {
    hazards.try_emplace(site, reason);
  }
}

std::vector<int> coordinates_of_tuned(op::Tuned& tuned, const model::Site& site) {
  std::vector<int> found;
  tuned.bind(site);
  for (int wide = 0; wide < site.node->input_size(); ++wide) {
    std::vector<onnx::TypeProto> types;
    for (int input = 0; input < site.node->input_size(); ++input) {
      onnx::TypeProto& type = types.emplace_back(site.input(input).type.proto());
      if (model::is_float(site.input(input).type.element())) {
        type.mutable_tensor_type()->set_elem_type(input == wide ? Proto::FLOAT : Proto::FLOAT16);
      }
    }
    const std::vector<model::Type> views = model::views_of(types);
    if (!model::is_float(site.input(wide).type.element()) || tuned.adapt(views) || tuned.reject_types(views) ||
        tuned.is_data(wide)) {
      continue;
    }
    if (const std::vector<onnx::TypeProto> outputs = tuned.infer(views);
        model::Type(&outputs.at(0)).element() != Proto::FLOAT) {
      found.push_back(wide);
    }
  }
  return found;
}

bool makes_integers(const model::Site& site) {
  return model::is_standard(*site.node, "Cast") && !model::is_float(site.output(0).type.element()) &&
         site.output(0).type.element() != Proto::BOOL;
}

/// What a node reads that must be exact, and why. Null if there is nothing.
const char* reason_for_inputs(const model::Site& site) {
  if (makes_integers(site)) {
    return kIntegers;
  }
  if (model::is_standard(*site.node, "QuantizeLinear")) {
    return kQuantized;
  }
  return model::is_standard(*site.node, "Cos Sin") ? "angles, which grow with the position" : nullptr;
}

/// The arithmetic that gives one of a node's inputs, after the layers. Empty if nothing there rounds.
SiteSet arithmetic_before(const model::Graph& graph, const Tracer& tracer, size_t index, int input) {
  SiteSet sources = tracer.sources_of(index, input);
  std::erase_if(sources, [&](size_t source) {
    const model::Site& own = graph.sites()[source];
    return is_layer(own) || model::is_random(*own.node) ||
           model::is_one_of(*own.node, "Cast CastLike ConstantOfShape DequantizeLinear");
  });
  const auto rounds = [&](size_t source) {
    return model::is_standard(*graph.sites()[source].node, "Add Div MatMul Mul Sub");
  };
  return std::ranges::any_of(sources, rounds) ? sources : SiteSet();
}

/// The norms and the arithmetic on coordinates that have that type. Float32 is taken to run as float16.
Hazards hazards_among(const model::Graph& graph, const op::Operators& operators, model::Element element) {
  const Tracer tracer(graph, element);
  Hazards hazards;
  for (size_t index = 0; index < graph.size(); ++index) {
    const model::Site& site = graph.sites()[index];
    if (std::ranges::count(site.input_types(), element, &model::Type::element) == 0) {
      continue;
    }
    add_all(hazards, element == Proto::BFLOAT16 ? SiteSet() : tracer.norm_from(index), kNorm);
    for (const int input :
         model::is_float(site.output(0).type.element()) ? coordinate_inputs(site, operators) : std::vector<int>()) {
      if (SiteSet sources = arithmetic_before(graph, tracer, index, input); !sources.empty()) {
        sources.insert(index);
        add_all(hazards, sources, kCoordinates);
      }
    }
  }
  return hazards;
}

}  // namespace

std::vector<int> coordinate_inputs(const model::Site& site, const op::Operators& operators) {
  try {
    const std::unique_ptr<op::Tuned> tuned = operators.match(*site.node);
    return tuned != nullptr && !tuned->is_requested() ? coordinates_of_tuned(*tuned, site) : std::vector<int>();
  } catch (const Error&) {
    return {};  // The plan reports a malformed node.
  }
}

Hazards hazards_of_conversion(const model::Graph& graph, const op::Operators& operators, model::Element to) {
  const Tracer tracer(graph, Proto::FLOAT);
  const auto is_a_layer = [&](size_t index) { return is_layer(graph.sites()[index]); };
  Hazards hazards;
  std::set<std::string> of_shapes;
  for (size_t index = 0; index < graph.size(); ++index) {
    const model::Site& site = graph.sites()[index];
    const onnx::NodeProto& node = *site.node;
    for (const int input : coordinate_inputs(site, operators)) {
      add_all(hazards, tracer.sources_of(index, input), kCoordinates);
    }
    for (const int input : target::shape_operands(node)) {
      add_all(hazards, tracer.sources_of(index, input), "sizes");
    }
    if (const char* reason = reason_for_inputs(site)) {
      const SiteSet sources = tracer.sources_of(index, 0);
      if (!model::is_one_of(node, "Cos Sin") || std::ranges::none_of(sources, is_a_layer)) {
        add_all(hazards, sources, reason);
        hazards.try_emplace(index, reason);
      }
    }
    const auto is_of_shape = [&](const std::string& name) { return of_shapes.contains(name); };
    if (model::reads_only_shape(node) || (site.output(0).is_static && std::ranges::any_of(node.input(), is_of_shape))) {
      of_shapes.insert(node.output().begin(), node.output().end());
      hazards.try_emplace(index, "what follows from shapes");
    }
    const auto is_dequantized = [&](const std::string& name) {
      const onnx::NodeProto* source = site.scope->find(name).producer;
      return source != nullptr && source->op_type() == "DequantizeLinear" &&
             site.scope->find(source->input(0)).type.element() != Proto::INT4;
    };
    if (std::ranges::any_of(node.input(), is_dequantized) || std::ranges::any_of(node.output(), is_dequantized)) {
      hazards.try_emplace(index, kQuantized);
    }
    add_all(hazards, to == Proto::FLOAT16 ? tracer.norm_from(index) : SiteSet(), kNorm);
  }
  return hazards;
}

Hazards hazards_in_16_bits(const model::Graph& graph, const op::Operators& operators) {
  Hazards hazards = hazards_among(graph, operators, Proto::FLOAT16);
  hazards.merge(hazards_among(graph, operators, Proto::BFLOAT16));
  return hazards;
}

Hazards hazards_of_weak_typing(const model::Graph& graph, const op::Operators& operators) {
  Hazards hazards = hazards_among(graph, operators, Proto::FLOAT);
  const Tracer tracer(graph, Proto::FLOAT);
  for (size_t index = 0; index < graph.size(); ++index) {
    if (const model::Site& site = graph.sites()[index]; makes_integers(site) && !site.input(0).is_static) {
      add_all(hazards, arithmetic_before(graph, tracer, index, 0), kIntegers);
    }
  }
  return hazards;
}

}  // namespace plugsmith::plan
