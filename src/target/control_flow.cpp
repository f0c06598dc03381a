#include "target/control_flow.h"

#include "model/definitions.h"
#include "model/weights.h"
#include "target/conditions.h"

namespace plugsmith::target {
namespace {

using namespace conditions;

template <class Differ>
bool branches_differ(S s, Differ differ) {
  const auto branches = model::subgraphs_of(*s.node);
  const int count = branches.size() == 2 ? std::min(branches[0]->output_size(), branches[1]->output_size()) : 0;
  for (int index = 0; index < count; ++index) {
    if (differ(model::Type(&branches[0]->output(index).type()), model::Type(&branches[1]->output(index).type()))) {
      return true;
    }
  }
  return false;
}

bool is_true(const onnx::TensorProto& tensor) {
  if (!model::has_values(tensor) || model::byte_count(tensor) == 0) {
    return false;
  }
  return model::read_tensor(tensor, {}).get(0) != 0;
}

/// Whether a tensor in or around the Loop's body is a constant true, or the condition that the body was given.
bool stays_true(S s, const onnx::GraphProto& body, const std::string& name) {
  if (const auto known = s.scope->find(name).known_values(); known && known->size() == 1) {
    return known->get(0) != 0;
  }
  if (body.input_size() > 1 && name == body.input(1).name()) {
    return true;
  }
  for (const onnx::TensorProto& initializer : body.initializer()) {
    if (initializer.name() == name) {
      return is_true(initializer);
    }
  }
  const onnx::NodeProto* producer = s.scope->find(name).producer;
  for (const onnx::NodeProto& node : body.node()) {
    if (model::has_output(node, 0) && node.output(0) == name) {
      producer = &node;
    }
  }
  if (producer == nullptr) {
    return false;
  }
  if (model::is_standard(*producer, "Constant")) {
    const auto values = model::values_of_constant(*producer);
    return values && is_true(*values);
  }
  const bool is_copy =
      model::is_standard(*producer, "Identity") ||
      (model::is_standard(*producer, "Cast") && model::int_attribute(*producer, "to", 0) == Proto::BOOL);
  return is_copy && stays_true(s, body, producer->input(0));
}

bool has_scan_outputs(S s) { return s.node->output_size() > std::max(s.node->input_size() - model::kFirstCarried, 0); }

/// Whether the body's nodes or outputs read its input at that position.
bool body_reads(S loop, int input) {
  const std::vector<const onnx::GraphProto*> bodies = model::subgraphs_of(*loop.node);
  if (bodies.empty() || bodies[0]->input_size() <= input) {
    return false;
  }
  const std::string& name = bodies[0]->input(input).name();
  return model::any_node(bodies[0]->node(),
                         [&](const onnx::NodeProto& node) { return std::ranges::count(node.input(), name) > 0; }) ||
         (input == 0 && std::ranges::count(bodies[0]->output(), name, &onnx::ValueInfoProto::name) > 0);
}

/// TensorRT computes these on the host if their results become shapes. For any other, it waits for the device.
constexpr std::string_view kHostOperators =
    "Abs Add And Cast CastLike Ceil Clip Concat Cos Div Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements "
    "GatherND Greater GreaterOrEqual HardSigmoid Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mod "
    "Mul Neg Not Or Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare Relu Reshape Round Sigmoid Sign Sin Slice Softplus Split Sqrt Squeeze Sub Sum Tanh Tile Transpose "
    "Unsqueeze Where Xor";

/// Branches of these nodes alone are there to change a shape, even if inference cannot say to what.
constexpr std::string_view kRearranging =
    "Add Cast Concat Constant Div Gather Identity Mul Pad Reshape Shape Size Slice Sub Tile Unsqueeze";

}  // namespace

bool branches_differ_in_rank(const model::Site& choice) {
  return branches_differ(choice,
                         [](const auto& a, const auto& b) { return a.rank() && b.rank() && a.rank() != b.rank(); });
}

bool branches_differ_in_shape(const model::Site& choice) {
  const auto computes = [](const onnx::NodeProto& node) { return !model::is_standard(node, kRearranging); };
  const bool only_rearranges =
      std::ranges::none_of(model::subgraphs_of(*choice.node),
                           [&](const onnx::GraphProto* branch) { return model::any_node(branch->node(), computes); });
  const auto resizes = [](const onnx::NodeProto& node) {
    return model::is_one_of(node, "Concat Gather Pad Slice Tile");
  };
  const bool is_for_shapes =
      only_rearranges && std::ranges::any_of(model::subgraphs_of(*choice.node), [&](const onnx::GraphProto* branch) {
        return model::any_node(branch->node(), resizes);
      });
  const auto is_definite = [&](const onnx::TensorShapeProto::Dimension& dim) {
    return is_for_shapes || dim.has_dim_value() || (dim.has_dim_param() && !model::is_invented(dim.dim_param()));
  };
  const auto may_agree = [&](const auto& a, const auto& b) {
    const bool one_is_empty = (a.has_dim_value() && a.dim_value() == 0) || (b.has_dim_value() && b.dim_value() == 0);
    return model::are_equal(a, b) || !(one_is_empty || (is_definite(a) && is_definite(b)));
  };
  return branches_differ(choice, [&](const model::Type& a, const model::Type& b) {
    return a.rank() == b.rank() && !std::ranges::equal(a.shape().dim(), b.shape().dim(), may_agree);
  });
}

bool branches_differ_in_dynamic_shape(const model::Site& choice) {
  const auto is_dynamic = [](const auto& a, const auto& b) { return a.has_dynamic_extent() || b.has_dynamic_extent(); };
  return branches_differ_in_shape(choice) && branches_differ(choice, is_dynamic);
}

bool is_dynamic_inner_choice(const model::Site& choice) {
  bool is_inner = false;
  for (const model::Scope* scope = choice.scope; scope->outer != nullptr; scope = scope->outer) {
    is_inner = is_inner || scope->graph->input().empty();
  }
  return is_inner && std::ranges::any_of(choice.node->output(), [&](const std::string& name) {
           return choice.scope->find(name).type.has_dynamic_extent();
         });
}

bool may_be_dynamic_in_dead_branch(const model::Site& site) {
  if (!site.in_subgraph() || (site.input(0).type.rank() && !site.input(0).type.has_dynamic_extent())) {
    return false;
  }
  const model::Site& choice = site.scope->site(site.scope->owner);
  const auto condition = model::is_standard(*choice.node, "If") ? choice.known(0) : std::nullopt;
  if (!condition || condition->size() != 1) {
    return false;
  }
  const onnx::AttributeProto* dead =
      model::find_attribute(*choice.node, condition->get(0) != 0 ? "else_branch" : "then_branch");
  return dead != nullptr && &dead->g() == site.scope->graph;
}

bool has_trip_count(const model::Site& loop) {
  const auto count = loop.known(0);
  return has_input(loop, 0) && (!count || count->size() != 1 || count->get(0) < INT32_MAX);
}

bool runs_to_its_count(const model::Site& loop) {
  const std::vector<const onnx::GraphProto*> bodies = model::subgraphs_of(*loop.node);
  return !has_input(loop, 1) || bodies.empty() || bodies[0]->output().empty() ||
         (stays_true(loop, *bodies[0], loop.node->input(1)) &&
          stays_true(loop, *bodies[0], bodies[0]->output(0).name()));
}

bool pads_scan_outputs(const model::Site& loop) {
  return has_scan_outputs(loop) && has_trip_count(loop) && !runs_to_its_count(loop) &&
         model::find_metadata(*loop.node, kTrimmedKey) == nullptr;
}

bool lacks_length_of_scan_outputs(const model::Site& loop) { return has_scan_outputs(loop) && !has_trip_count(loop); }

bool reads_absent_condition(const model::Site& loop) { return !has_input(loop, 1) && body_reads(loop, 1); }

bool reads_absent_iteration(const model::Site& loop) { return !has_trip_count(loop) && body_reads(loop, 0); }

bool captures_in_branch(const model::Site& loop) {
  if (!model::is_standard(*loop.node, "Loop Scan") || !loop.in_subgraph() || !loop.scope->graph->input().empty()) {
    return false;
  }
  onnx::NodeProto without_inputs = *loop.node;
  without_inputs.clear_input();
  return std::ranges::any_of(model::reads_of(without_inputs),
                             [&](const std::string& name) { return !loop.scope->find(name).is_constant; });
}

bool only_renames_loop_output(const model::Site& reshape) {
  const model::Type& type = reshape.input(0).type;
  return (is_made_by(reshape, 0, "Scan") || is_made_by(reshape, 0, "Loop")) &&
         reshape.scope->is_output(reshape.node->output(0)) && type.rank() && !type.has_dynamic_extent() &&
         type.extents() == reshape.output(0).type.extents();
}

bool broadcasts_in_branch(const model::Site& site) {
  if (!site.in_subgraph() || !site.scope->graph->input().empty()) {
    return false;
  }
  const auto& result = site.output(0).type.shape().dim();
  for (int from_end = 1; from_end <= result.size(); ++from_end) {
    std::set<std::string> names;
    for (const model::Type& type : site.input_types()) {
      const int axis = type.shape().dim_size() - from_end;
      if (axis >= 0 && type.shape().dim(axis).has_dim_param() &&
          !model::is_invented(type.shape().dim(axis).dim_param())) {
        names.insert(type.shape().dim(axis).dim_param());
      }
    }
    const auto has_extent = [&](const onnx::ValueInfoProto& output) {
      return output.name() == site.node->output(0) ||
             std::ranges::any_of(site.scope->find(output.name()).type.shape().dim(), [&](const auto& dim) {
               return model::are_equal(dim, result[result.size() - from_end]);
             });
    };
    if (names.size() > 1 && std::ranges::any_of(site.scope->graph->output(), has_extent)) {
      return true;
    }
  }
  return false;
}

std::vector<int> shape_operands(const onnx::NodeProto& node) {
  std::vector<int> operands;
  for (int input = 0; input < node.input_size(); ++input) {
    const bool is_length_of_scans =
        node.op_type() == "Loop" && input == 0 && node.output_size() > node.input_size() - model::kFirstCarried;
    if (model::has_input(node, input) && (model::is_shape_operand(node, input) || is_length_of_scans)) {
      operands.push_back(input);
    }
  }
  return operands;
}

bool has_varying_shape(const model::Site& site) {
  return std::ranges::any_of(shape_operands(*site.node),
                             [&](int input) { return site.input(input).varies && !site.known(input); });
}

bool follows_from_data_input(const model::Site& site, int operand) {
  std::set<std::string> seen = {""};
  for (std::vector<std::string> pending = {site.node->input(operand)}; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    const model::Scope::Tensor& tensor = site.scope->find(name);
    if (tensor.is_static || !seen.insert(name).second) {
      continue;
    }
    if (tensor.is_model_input && !is_integer(tensor.type.element()) && !tensor.type.has_dynamic_extent()) {
      return true;
    }
    if (tensor.producer != nullptr && model::is_standard(*tensor.producer, kHostOperators)) {
      pending.insert(pending.end(), tensor.producer->input().begin(), tensor.producer->input().end());
    }
  }
  return false;
}

bool is_sized_by_data_input(const model::Site& site) {
  return std::ranges::any_of(shape_operands(*site.node),
                             [&](int input) { return follows_from_data_input(site, input); });
}

}  // namespace plugsmith::target
