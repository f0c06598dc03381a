#include "plan/rewrites/ragged_scope.h"

#include "base/text.h"
#include "model/definitions.h"
#include "target/control_flow.h"

namespace plugsmith::plan {

/// Follows the element back through the nodes that assemble shapes, since only some of a shape's extents may vary.
Extent RaggedScope::entry(const std::string& name, int64_t index) {
  const model::Scope::Tensor& own = scope_.find(name);
  if (const auto known = own.known_values()) {
    return fixed(known->integer(index));
  }
  if (own.deduced != nullptr && own.deduced->dim(static_cast<int>(index)).has_dim_value()) {
    return fixed(own.deduced->dim(static_cast<int>(index)).dim_value());
  }
  if (ragged_.contains(name)) {
    throw Error("the rank that {} gives changes between iterations; check the export", quote(name));
  }
  const std::optional<size_t> producer = scope_.producer(name);
  if (const std::optional<Extent> traced = producer ? trace(scope_.site(*producer), index) : std::nullopt) {
    return *traced;
  }
  const Value integers = reshape(cast(writer.tensor(name, own.type.element()), Proto::INT64), {-1});
  return {gather(integers, writer.integer(index)), varying_.contains(name)};
}

std::optional<Extent> RaggedScope::trace(const model::Site& site, int64_t index) {
  const onnx::NodeProto& node = *site.node;
  if (model::is_standard(node, "Shape") && node.attribute().empty()) {
    return tensor(node.input(0)).extents.at(index);
  }
  const auto count_of_input = [&](int input) {
    return site.input(input).type.rank().value_or(2) <= 1 && site.input(input).type.element() == Proto::INT64
               ? model::volume(site.input(input).type.extents())
               : -1;
  };
  for (int input = 0; model::is_standard(node, "Concat") && input < node.input_size() && count_of_input(input) >= 0;
       ++input) {
    if (index < count_of_input(input)) {
      return entry(node.input(input), index);
    }
    index -= count_of_input(input);
  }
  const int64_t count = count_of_input(0);
  const auto counted = [&](int64_t position) {
    return std::clamp<int64_t>(position < 0 ? position + count : position, 0, count - 1);
  };
  if (count > 0 && model::is_standard(node, "Cast Identity Reshape Squeeze Unsqueeze") &&
      site.output(0).type.element() == Proto::INT64) {
    return entry(node.input(0), index);
  }
  if (count > 0 && site.known(1) && model::is_standard(node, "Gather")) {
    return entry(node.input(0), counted(site.known(1)->integer(index)));
  }
  if (count > 0 && site.known(1) && model::is_standard(node, "Slice") && !model::has_input(node, 4)) {
    return entry(node.input(0), counted(site.known(1)->integer(0)) + index);
  }
  return std::nullopt;
}

Ragged RaggedScope::tensor(const std::string& name) {
  if (const auto found = ragged_.find(name); found != ragged_.end()) {
    return found->second;
  }
  const model::Type& type = scope_.find(name).type;
  if (!type.rank()) {
    throw Error("the rank of {} is not known; declare it in value_info", quote(name));
  }
  return whole(writer.tensor(name, type.element()), type.extents());
}

Ragged RaggedScope::whole(const Value& stored, const model::Extents& known) {
  std::vector<Extent> extents;
  for (int64_t axis = 0; axis < std::ssize(known); ++axis) {
    extents.push_back(known[axis] >= 0 ? Extent{stored.writer->integer(known[axis]), false, known[axis]}
                                       : Extent{length_of(stored, axis)});
  }
  return view_of(stored, extents);
}

void RaggedScope::visit(const model::Site& site, bool is_source) {
  const onnx::NodeProto& node = *site.node;
  const std::vector<std::string> reads = model::reads_of(node);
  const auto varies = [&](int input) { return varying_.contains(node.input(input)) && !site.known(input); };
  const bool reads_ragged = std::ranges::any_of(reads, [&](const std::string& name) { return ragged_.contains(name); });
  const bool is_ragged = reads_ragged || std::ranges::any_of(target::shape_operands(node), varies) || is_source;
  if (is_ragged || (!model::reads_only_shape(node) &&
                    std::ranges::any_of(reads, [&](const std::string& name) { return varying_.contains(name); }))) {
    varying_.insert(node.output().begin(), node.output().end());
  }
  if (!is_ragged) {
    return;
  }
  replaced_.insert(node.output().begin(), node.output().end());
  if (model::reads_only_shape(node)) {
    define(node.output(0), measure(node, ragged_.at(node.input(0))));
  } else if (Ragged result = apply_to_ragged(site, *this); result.varies()) {
    ragged_.emplace(node.output(0), std::move(result));
  } else {
    define(node.output(0), dense(result));
  }
}

void RaggedScope::define(const std::string& name, const Value& value) {
  writer.add(model::make_node("Identity", {value.name}, {name}));
}

Value RaggedScope::measure(const onnx::NodeProto& node, const Ragged& x) {
  Values extents;
  Value size = writer.integer(1);
  for (const Extent& extent : x.extents) {
    extents.push_back(unsqueeze(extent.value, {0}));
    size = size * extent.value;
  }
  return node.op_type() == "Size" ? size
                                  : slice(concat(extents, 0), 0, model::int_attribute(node, "start", 0),
                                          model::int_attribute(node, "end", std::ssize(extents)));
}

}  // namespace plugsmith::plan
