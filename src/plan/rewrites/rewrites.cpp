#include "plan/rewrites/round.h"
#include "vendor/definitions.h"

namespace plugsmith::plan {

bool rewrite(Planning& planning, const Diagnoses& diagnoses) {
  Round round(planning, diagnoses);
  for (const auto step :
       {inline_known_branches, expand_definitions, expand_block_quantized, follow_sequences, fold_operands,
        rewrite_quantization, hoist_invariants, respell_nodes, lift_out_of_subgraphs, rewrite_loops,
        gather_shifted_copies, roll_recurrences, rewrite_unpooling, keep_counts_on_device, fold_computed_constants,
        merge_parallel_convolutions, take_picked_parts, replace_running_sums, widen_types}) {
    step(round);
    if (round.has_changed()) {
      round.finish();
      return true;
    }
  }
  return false;
}

int opset_for_rewrites(const onnx::ModelProto& model, const Options& options) {
  constexpr int kFirstWithInt4 = 21;
  constexpr int kFirstWithAllBfloat16 = 22;
  int opset = options.precision == Proto::BFLOAT16 ? kFirstWithAllBfloat16 : 0;
  const auto visit = [&](const onnx::NodeProto& node) {
    if (options.selection.has(node)) {
      return;
    }
    const bool is_blocked = node.domain() == "com.microsoft" && node.op_type() == "MatMulNBits";
    const bool takes_writer =
        model::is_standard(node, "DequantizeLinear Loop") || node.op_type() == "GatherBlockQuantized";
    opset = std::max({opset, vendor::opset_of_definition(node), takes_writer ? Writer::kOldestOpset : 0,
                      is_blocked ? (options.target.is_legacy() ? Writer::kOldestOpset : kFirstWithInt4) : 0});
  };
  model::for_each_node(model.graph().node(), visit);
  for (const onnx::FunctionProto& function : model.functions()) {
    model::for_each_node(function.node(), visit);
  }
  return opset;
}

}  // namespace plugsmith::plan
