#include "plan/legacy.h"

namespace plugsmith::plan {
namespace {

constexpr const char* kIgnoresShapeRange = "TensorRT ignores Shape's start and end before 10.0";

bool has_shape_range(const onnx::NodeProto& node) {
  return model::is_standard(node, "Shape") &&
         (model::int_attribute(node, "start", 0) != 0 || model::find_attribute(node, "end") != nullptr);
}

/// Slice clamps its bounds as Shape does.
void slice_whole_shape(model::Editor& editor, size_t site) {
  const onnx::NodeProto& node = editor.node(site);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t value = std::clamp<int64_t>(model::int_attribute(node, name, fallback), -kMaxRank, kMaxRank);
    return editor.add_constant(site, model::integer_array({1}, {value}));
  };
  const std::string whole = editor.add(site, "Shape", {node.input(0)});
  editor.add(site, model::make_node("Slice", {whole, bound("start", 0), bound("end", kMaxRank)}, {node.output(0)}));
  editor.remove(site);
}

}  // namespace

void add_legacy_needs(const model::Analysis& analysis, const Selection& selection, Needs& needs) {
  if (!selection.target.is_legacy()) {
    return;
  }
  for (size_t index = 0; index < analysis.sites().size(); ++index) {
    const model::Site& site = analysis.sites()[index];
    if (has_shape_range(*site.node)) {
      Need& need = needs.try_emplace(index, need_of(site)).first->second;
      need.problem = {target::Verdict::kWrong, kIgnoresShapeRange, {10, 0}};
    }
  }
}

const char* rewrite_legacy(model::Editor& editor, const Dataflow& /*flow*/, size_t index, const Need& need) {
  if (need.problem && need.problem->reason == kIgnoresShapeRange) {
    slice_whole_shape(editor, index);
    return "to a slice of the whole shape";
  }
  return nullptr;
}

}  // namespace plugsmith::plan
