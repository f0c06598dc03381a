// Before TensorRT 10.8, the parser makes CumSum a loop, with launches for each element of the axis. No CUDA graph can
// capture that.
#include "plan/rewrites/round.h"

namespace plugsmith::plan {

void replace_running_sums(Round& round) {
  for (const size_t index : round.graph.scopes().front().sites) {
    const model::Site& site = round.site(index);
    const onnx::NodeProto& node = *site.node;
    if (!model::is_standard(node, "CumSum") || !round.target().lacks({10, 8}) || !round.may_speed_up(index) ||
        !site.input(1).is_constant || fold_node(round, index)) {
      continue;
    }
    if (const model::Type& type = site.input(0).type;
        type.rank().value_or(0) < (model::is_float(type.element()) ? 1 : 2)) {
      continue;  // A vector of integers may be a shape, which no plugin can give.
    }
    Writer writer = round.graph.writer(index);
    const Value sums = writer.op("CumSum", {input_of(writer, site, 0), input_of(writer, site, 1)},
                                 {node.attribute().begin(), node.attribute().end()});
    round.planning.options.selection.labels.insert({model::label_of(node), node.output(0)});
    round.report_slow(index, "TensorRT before 10.8 runs it as a loop");
    round.replace(index, writer, {sums}, "");
  }
}

}  // namespace plugsmith::plan
