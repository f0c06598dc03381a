// Puts a node's definition in its place: that of src/vendor, or ONNX's own function.
#include "compiler/compile.h"
#include "model/definitions.h"
#include "model/functions.h"
#include "plan/rewrites/round.h"
#include "vendor/call.h"
#include "vendor/definitions.h"

namespace plugsmith::plan {
namespace {

/// The functions whose nodes TensorRT has, and fuses as well as a plugin could.
constexpr std::string_view kExpandedFunctions =
    "Attention CastLike CenterCropPad Gelu HardSwish Mish RMSNormalization RotaryEmbedding Swish";

/// Whether float32 holds a product of integers as well as its readers need.
bool fits_float32(const model::Site& site) {
  constexpr int64_t kLongestExactSum = (1 << 24) / (255 * 255);
  const model::Extents weights = site.input(1).type.extents();
  int64_t terms = weights.empty() ? -1 : weights[std::max<size_t>(weights.size(), 2) - 2];
  if (site.node->op_type() == "ConvInteger") {
    terms = site.input(1).type.has_dynamic_extent() || weights.empty()
                ? -1
                : model::volume({weights.begin() + 1, weights.end()});
  }
  const auto makes_reals = [&](size_t reader) {
    const model::Site& next = site.scope->site(reader);
    return model::is_standard(*next.node, "Cast") && model::is_float(next.output(0).type.element());
  };
  const std::string& output = site.node->output(0);
  return (terms >= 0 && terms <= kLongestExactSum) ||
         (!site.scope->is_output(output) && std::ranges::all_of(site.scope->readers(output), makes_reals));
}

/// Some exporters write an argument that is None as a node of its own.
onnx::NodeProto without_nones(const model::Site& site) {
  onnx::NodeProto node = *site.node;
  for (int input = 0; input < node.input_size(); ++input) {
    const onnx::NodeProto* source = site.input(input).producer;
    if (source != nullptr && source->input().empty() &&
        (source->op_type() == "Optional" || (source->op_type() == "Constant" && source->attribute().empty()))) {
      node.set_input(input, "");
    }
  }
  return node;
}

void write_vendor_definition(const model::Site& site, Writer& writer) {
  std::vector<std::optional<model::Array>> constants;
  for (int input = 0; input < site.node->input_size(); ++input) {
    constants.push_back(site.known(input));
  }
  vendor::write_definition(without_nones(site), site.input_types(), constants, writer);
}

void expand_vendor_node(Round& round, size_t index) {
  const model::Site& site = round.site(index);
  if (site.opset < vendor::opset_of_definition(*site.node) ||
      (model::is_standard(*site.node, "ConvInteger MatMulInteger") && !fits_float32(site))) {
    return;
  }
  Writer writer = round.graph.writer(index);
  try {
    write_vendor_definition(site, writer);
  } catch (const Error& error) {
    round.advise(index, error.what());
    return;
  }
  const bool is_quantized = vendor::opset_of_definition(*site.node) > Writer::kOldestOpset;
  round.replace(index, writer, {},
                is_quantized ? "to standard operators on dequantized values" : "to standard operators");
}

/// ONNX's functions for these subtract the square of the mean from the mean of the squares, which can leave nothing.
void expand_normalization(Round& round, size_t index) {
  constexpr int kFirstWithChannelScales = 21;
  const model::Site& site = round.site(index);
  if (!round.can_write() || (site.node->op_type() == "GroupNormalization" && site.opset < kFirstWithChannelScales)) {
    return;
  }
  Writer writer = round.graph.writer(index);
  try {
    Values outputs = vendor::standard_normalization({*site.node, site.input_types(), {}, writer});
    outputs.resize(site.node->output_size());
    round.replace(index, writer, outputs, "to other standard operators");
  } catch (const Error& error) {
    round.advise(index, error.what());
  }
}

/// Whether the function's nodes mean the same in the model's opset.
bool suits_opset(const onnx::FunctionProto& body, int opset) {
  const int own = model::opset_of(body.opset_import(), "");
  return !model::any_node(body.node(), [&](const onnx::NodeProto& node) {
    const bool has_moved_axes = node.op_type().starts_with("Reduce") && (own >= 18) != (opset >= 18);
    return model::find_schema(node, opset) == nullptr || (has_moved_axes && node.op_type() != "ReduceSum");
  });
}

void expand_function(Round& round, size_t index) {
  const model::Site& site = round.site(index);
  std::vector<onnx::TypeProto> types;
  std::ranges::transform(site.input_types(), std::back_inserter(types), &model::Type::proto);
  std::optional<onnx::FunctionProto> body;
  try {
    body = model::definition_of(*site.node, site.opset, types);
  } catch (const Error&) {
    return;  // The compiler says why, if it cannot take the node either.
  }
  if (!body || !suits_opset(*body, site.opset)) {
    return;
  }
  std::map<std::string, std::string> names;
  for (int input = 0; input < body->input_size(); ++input) {
    names[body->input(input)] = input < site.node->input_size() ? site.node->input(input) : "";
  }
  for (int output = 0; output < body->output_size(); ++output) {
    if (model::has_output(*site.node, output)) {
      names[body->output(output)] = site.node->output(output);
    }
  }
  round.graph.add_renamed(index, body->node(), names);
  for (const auto& [inner, name] : names) {
    round.graph.may_drop(name);
  }
  round.graph.remove(index);
  round.cure(index, "to the nodes that ONNX defines it by");
}

}  // namespace

void expand_definitions(Round& round) {
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const model::Site& site = round.site(index);
    const Diagnosis* diagnosis = round.obstacle(index);
    if (diagnosis == nullptr || diagnosis->remedy != Remedy::kNone ||
        (diagnosis->is_selected && compiler::knows(*site.node, site.opset))) {
      continue;
    }
    if (std::ranges::any_of(site.input_types(), [](const model::Type& type) { return type.rank() > kMaxRank; })) {
      continue;  // Each of the definition's nodes would be refused too.
    }
    if (vendor::has_definition(*site.node)) {
      expand_vendor_node(round, index);
    } else if (model::is_standard(*site.node, "GroupNormalization LayerNormalization")) {
      expand_normalization(round, index);
    } else if (model::is_standard(*site.node, kExpandedFunctions)) {
      expand_function(round, index);
    }
  }
}

void expand_for_reference(model::Model& model, const op::Operators& operators) {
  const auto is_lacking = [&](const onnx::NodeProto& node) {
    return vendor::has_only_definition(node) && !compiler::knows(node, 0) && operators.match(node) == nullptr;
  };
  model::inline_functions(model.proto, model::functions_with(model.proto, is_lacking));
  for (bool has_changed = true; has_changed && model::any_node(model.proto.graph().node(), is_lacking);) {
    has_changed = false;
    model::Graph graph(model, operators);
    for (size_t index = 0; index < graph.sites().size(); ++index) {
      if (!is_lacking(graph.node(index))) {
        continue;
      }
      try {
        Writer writer = graph.writer(index);
        write_vendor_definition(graph.sites()[index], writer);
        graph.add(index, writer);
        graph.remove(index);
        has_changed = true;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the node stays, and the run says that it cannot.
      }
    }
    graph.commit();
  }
}

}  // namespace plugsmith::plan
