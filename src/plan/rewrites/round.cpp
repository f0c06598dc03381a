#include "plan/rewrites/round.h"

#include "model/weights.h"

namespace plugsmith::plan {
namespace {

/// TensorRT bounds a Slice by its input. It cannot bound a Reshape, and overflows on one of several axes.
Value choose_among_padded(const Values& tensors, int rank, const Value& position) {
  Writer& writer = *position.writer;
  Values shapes;
  std::ranges::transform(tensors, std::back_inserter(shapes),
                         [](const Value& tensor) { return unsqueeze(shape_of(tensor), {0}); });
  const Value largest = reduce("ReduceMax", concat(shapes, 0), {0}, false);
  const Value origin = writer.integers(std::vector<int64_t>(rank));
  Values rows;
  for (const Value& tensor : tensors) {
    rows.push_back(unsqueeze(writer.op("Pad", {tensor, concat({origin, largest - shape_of(tensor)}, 0)}), {0}));
  }
  return writer.op("Slice", {gather(concat(rows, 0), position), origin, gather(concat(shapes, 0), position)});
}

}  // namespace

const Diagnosis* Round::obstacle(size_t index) const {
  const auto found = diagnoses_.find(index);
  const bool is_one = found != diagnoses_.end() && found->second.blocks() && !found->second.is_invalid &&
                      !found->second.is_requested && !cured_.contains(index);
  return is_one ? &found->second : nullptr;
}

const Diagnosis* Round::open(size_t index) const {
  const Diagnosis* diagnosis = obstacle(index);
  const bool wants_plugin =
      diagnosis != nullptr && (diagnosis->is_selected ||
                               (diagnosis->remedy == Remedy::kTuned && planning.options.optimizes(*site(index).node)));
  return wants_plugin ? nullptr : diagnosis;
}

bool Round::may_speed_up(size_t index) const {
  const onnx::NodeProto& node = *site(index).node;
  const auto found = diagnoses_.find(index);
  const bool is_native = found == diagnoses_.end() || !(found->second.blocks() || found->second.is_requested);
  return planning.options.optimizes(node) && !planning.options.selection.has(node) && is_native &&
         site(index).error.empty() && can_write();
}

bool Round::holds_obstacle(size_t index, const std::function<bool(const model::Site&)>& test) const {
  const size_t end = graph.end_of(index);
  for (auto inner = diagnoses_.upper_bound(index); inner != diagnoses_.end() && inner->first < end; ++inner) {
    if (inner->second.blocks() && test(site(inner->first))) {
      return true;
    }
  }
  return false;
}

void Round::cure(size_t index, const std::string& how) { cured_[index] = how; }

void Round::replace(size_t index, Writer& writer, const Values& outputs, const std::string& how) {
  const onnx::NodeProto& node = *site(index).node;
  for (int output = 0; output < std::min<int64_t>(node.output_size(), std::ssize(outputs)); ++output) {
    writer.give(outputs[output], node.output(output));
  }
  graph.add(index, writer);
  graph.remove(index);
  cure(index, how);
}

Value Round::fused(const Value& value) {
  planning.options.selection.labels.insert(value.name);
  return value;
}

void Round::report_slow(size_t index, const std::string& reason, const std::string& how) {
  Diagnosis& diagnosis = planning.diagnoses.emplace_back(diagnosis_of(site(index)));
  diagnosis.problem = {target::Verdict::kSlow, reason, target::kNever};
  diagnosis.remedy = how.empty() ? Remedy::kGenerated : Remedy::kRewrite;
  diagnosis.caveat = how;
}

void Round::finish() {
  graph.commit();
  for (const auto& [index, diagnosis] : diagnoses_) {
    const auto cured = cured_.find(index);
    const bool was_dropped = graph.was_dropped(diagnosis.node);
    if (cured != cured_.end()) {
      planning.blames.note_rewrite(diagnosis.node);
    }
    if (!diagnosis.blocks() || (cured == cured_.end() && !was_dropped) ||
        (cured != cured_.end() && cured->second.empty())) {
      continue;
    }
    Diagnosis& kept = planning.diagnoses.emplace_back(diagnosis);
    kept.remedy = Remedy::kRewrite;
    kept.plugin.clear();
    kept.advice.clear();
    kept.caveat = cured != cured_.end() ? cured->second : "together with the nodes that read it";
  }
}

Value value_of(Writer& writer, const model::Site& site, const std::string& name) {
  return writer.tensor(name, site.scope->find(name).type.element());
}

Trial::Trial(const model::Site& site) : node(*site.node), site_(site) {
  scope_.outer = site.scope->outer;
  scope_.graph = site.scope->graph;
  scope_.opsets = site.scope->opsets;
  for (const auto* names : {&node.input(), &node.output()}) {
    for (const std::string& name : *names) {
      scope_.tensors[name] = site.scope->find(name);
    }
  }
}

void Trial::retype(const std::string& tensor, model::Element element) {
  model::Scope::Tensor& entry = scope_.tensors.at(tensor);
  onnx::TypeProto& type = types_.emplace_back(entry.type.proto());
  type.mutable_tensor_type()->set_elem_type(element);
  entry.type = model::Type(&type);
}

void Trial::make_constant(const std::string& tensor, const model::Array& values) {
  const onnx::TypeProto& type = types_.emplace_back(model::tensor_type(values.element, values.extents));
  scope_.tensors[tensor] = {model::Type(&type), true, true, &constants_.emplace_back(model::tensor_of(values))};
}

std::string Trial::objection(const target::Target& target) const {
  const auto problem = target::judge({&node, &scope_, site_.opset, site_.id}, target);
  return problem && problem->verdict != target::Verdict::kSlow && !problem->is_tolerable ? problem->reason : "";
}

Value choose(const Values& tensors, const std::vector<model::Type>& types, const Value& position) {
  const bool has_ranks = std::ranges::all_of(
      types, [&](const model::Type& type) { return type.rank() && type.rank() == types[0].rank(); });
  std::vector<int> unequal;
  for (int axis = 0; has_ranks && axis < types[0].rank(); ++axis) {
    const auto differs = [&](const model::Type& type) {
      return !model::are_equal(type.shape().dim(axis), types[0].shape().dim(axis));
    };
    if (std::ranges::any_of(types, differs)) {
      unequal.push_back(axis);
    }
  }
  Values rows;
  if (has_ranks && unequal.empty()) {
    std::ranges::transform(tensors, std::back_inserter(rows),
                           [](const Value& tensor) { return unsqueeze(tensor, {0}); });
    return gather(concat(rows, 0), position);
  }
  if (unequal.size() > 1) {
    return choose_among_padded(tensors, *types[0].rank(), position);
  }

  // They are joined along the one axis on which they differ, or as vectors if their ranks are unknown.
  const bool is_flat = !has_ranks;
  const int axis = is_flat ? 0 : unequal[0];
  Values shapes;
  Values edges = {position.writer->integers({0})};
  for (const Value& tensor : tensors) {
    rows.push_back(is_flat ? reshape(tensor, {-1}) : tensor);
    shapes.push_back(unsqueeze(shape_of(tensor), {0}));
    edges.push_back(edges.back() + extent_of(rows.back(), axis));
  }
  const Value first = unsqueeze(position, {0});
  const Value elements =
      slice(concat(rows, axis), axis, gather(concat(edges, 0), first), gather(concat(edges, 0), first + 1));
  return is_flat ? reshape(elements, gather(concat(shapes, 0), position)) : elements;
}

bool only_moves(const onnx::NodeProto& node) {
  if (model::is_standard(node, "Resize Upsample")) {
    return model::string_attribute(node, "mode", "nearest") == "nearest";
  }
  return (model::is_standard(node, "MaxPool") && !model::has_output(node, 1)) ||
         model::is_standard(
             node,
             "DepthToSpace Expand Flatten Gather GatherElements GatherND GlobalMaxPool Identity ReduceMax "
             "ReduceMin Reshape Slice SpaceToDepth Split Squeeze Tile Transpose Unsqueeze");
}

}  // namespace plugsmith::plan
