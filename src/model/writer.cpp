#include "model/writer.h"

#include "model/renaming.h"
#include "model/type.h"
#include "model/weights.h"

namespace plugsmith::model {
namespace {

using Proto = onnx::TensorProto;

Value binary(const std::string& op_type, const Value& a, const Value& b, Element element = Proto::UNDEFINED) {
  return a.writer->op(op_type, {a, b}, {}, element);
}

/// For the operators whose axes were an attribute before opset `since`.
Value with_axes(const std::string& op_type, const Value& x, const std::vector<int64_t>& axes, int since,
                Attributes attributes = {}) {
  if (x.writer->opset() >= since) {
    return x.writer->op(op_type, {x, x.writer->integers(axes)}, attributes);
  }
  attributes.push_back(attribute("axes", axes));
  return unary(op_type, x, attributes);
}

/// Min and Max take integers from opset 12 on.
bool lacks_extremes(const Value& x) { return x.writer->opset() < 12 && !is_float(x.element); }

}  // namespace

Value Value::like(double number) const { return writer->scalar(number, element); }

Values Writer::ops(const std::string& op_type, size_t outputs, const Values& inputs, const Attributes& attributes,
                   Element element) {
  std::vector<std::string> names;
  std::ranges::transform(inputs, std::back_inserter(names), &Value::name);
  while (!names.empty() && names.back().empty()) {
    names.pop_back();
  }
  onnx::NodeProto node = make_node(op_type, names, std::vector<std::string>(outputs), attributes);
  const auto [entry, is_new] = written_.try_emplace(node.SerializeAsString());
  if (is_new) {
    for (std::string& output : *node.mutable_output()) {
      own_.insert(output = entry->second.emplace_back(fresh_name(op_type)));
    }
    add(std::move(node));
  }
  Values results;
  for (const std::string& name : entry->second) {
    results.push_back(tensor(name, element != Proto::UNDEFINED ? element : inputs.at(0).element));
  }
  return results;
}

void Writer::rename_apart(onnx::GraphProto& graph, const Values& inputs) {
  for_each_node(*graph.mutable_node(), [](onnx::NodeProto& node) {  // Runtimes want nodes' names to be unique too.
    if (find_metadata(node, kLabelKey) == nullptr) {
      add_metadata(node, kLabelKey, label_of(node));
    }
    node.clear_name();
  });
  Renaming renaming([&](const std::string& name) { return names_.fresh(name); });
  for (int input = 0; input < std::min<int64_t>(graph.input_size(), std::ssize(inputs)); ++input) {
    renaming.bind(graph.input(input).name(), inputs[input].name);
  }
  renaming.apply(graph);
}

Values Writer::inline_graph(onnx::GraphProto graph, const Values& inputs) {
  rename_apart(graph, inputs);
  for (const onnx::TensorProto& weight : graph.initializer()) {
    add(make_constant(weight.name(), weight));
  }
  nodes_.MergeFrom(graph.node());
  Values outputs;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    outputs.push_back(tensor(output.name(), Type(&output.type()).element()));
  }
  return outputs;
}

Value Writer::constant(onnx::TensorProto values) {
  values.clear_name();
  const Element element = element_of(values);
  onnx::NodeProto node = make_constant("", Proto());
  const bool is_small = has_values(values);
  node.mutable_attribute(0)->mutable_t()->Swap(&values);
  if (is_small) {
    return op("Constant", {}, {node.attribute(0)}, element);
  }
  node.set_output(0, *own_.insert(fresh_name("weight")).first);
  return tensor((*nodes_.Add() = std::move(node)).output(0), element);
}

Value Writer::constant(const Array& values) { return constant(tensor_of(values)); }

Value Writer::scalar(double number, Element element) {
  Array array = Array::zeros(element, {});
  array.set(0, number);
  return constant(array);
}

Value Writer::integer(int64_t number) { return constant(integer_array({}, {number})); }

Value Writer::integers(const std::vector<int64_t>& numbers) {
  return constant(integer_array({std::ssize(numbers)}, numbers));
}

void Writer::give(const Value& value, const std::string& output) {
  if (!output.empty() && (!own_.contains(value.name) || !given_.try_emplace(value.name, output).second)) {
    add(make_node("Identity", {value.name}, {output}));
  }
}

Nodes Writer::take_nodes() {
  const auto rename = [&](std::string& name) {
    if (const auto found = given_.find(name); found != given_.end()) {
      name = found->second;
    }
  };
  for_each_node(nodes_, [&](onnx::NodeProto& node) {
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
  });
  written_.clear();
  given_.clear();
  return std::exchange(nodes_, {});
}

Value operator+(const Value& a, const Value& b) { return binary("Add", a, b); }
Value operator-(const Value& a, const Value& b) { return binary("Sub", a, b); }
Value operator*(const Value& a, const Value& b) { return binary("Mul", a, b); }
Value operator/(const Value& a, const Value& b) { return binary("Div", a, b); }

Value unary(const std::string& op_type, const Value& x, const Attributes& attributes) {
  return x.writer->op(op_type, {x}, attributes);
}

Value sum_of(const Values& terms) {
  Value total;
  for (const Value& term : terms) {
    if (term) {
      total = total ? total + term : term;
    }
  }
  return total;
}

Value cast(const Value& x, Element to) {
  return !x || x.element == to ? x : x.writer->op("Cast", {x}, {attribute("to", to)}, to);
}

Value less(const Value& a, const Value& b) { return binary("Less", a, b, Proto::BOOL); }
Value equal(const Value& a, const Value& b) { return binary("Equal", a, b, Proto::BOOL); }
Value both(const Value& a, const Value& b) { return a ? binary("And", a, b) : b; }

Value where(const Value& condition, const Value& a, const Value& b) {
  if (a.element == Proto::BOOL) {  // ONNX Runtime has no kernel for that.
    return binary("Or", both(condition, a), both(unary("Not", condition), b));
  }
  return a.writer->op("Where", {condition, a, b}, {}, a.element);
}

Value minimum(const Value& a, const Value& b) {
  return lacks_extremes(a) ? where(less(a, b), a, b) : binary("Min", a, b);
}

Value maximum(const Value& a, const Value& b) {
  return lacks_extremes(a) ? where(less(a, b), b, a) : binary("Max", a, b);
}

Value clamp(const Value& x, const Value& lowest, const Value& highest) { return maximum(minimum(x, highest), lowest); }
Value matmul(const Value& a, const Value& b) { return binary("MatMul", a, b); }

Value shape_of(const Value& x) { return x.writer->op("Shape", {x}, {}, Proto::INT64); }
Value size_of(const Value& x) { return x.writer->op("Size", {x}, {}, Proto::INT64); }
Value extent_of(const Value& x, int64_t axis) { return gather(shape_of(x), x.writer->integers({axis})); }
Value length_of(const Value& x, int64_t axis) { return gather(shape_of(x), x.writer->integer(axis)); }

Value range(const Value& end) { return end.writer->op("Range", {end.like(0), end, end.like(1)}); }

Value reshape(const Value& x, const std::vector<int64_t>& extents) {
  return binary("Reshape", x, x.writer->integers(extents));
}

Value reshape(const Value& x, const Value& shape) {
  return x.writer->op("Reshape", {x, shape}, Attributes(x.writer->opset() >= 14 ? 1 : 0, attribute("allowzero", 1)));
}

Value merge_axes(const Value& x, int64_t axis) {
  const Value shape = shape_of(x);
  const Value merged = extent_of(x, axis) * extent_of(x, axis + 1);
  return reshape(x, concat({slice(shape, 0, 0, axis), merged, slice(shape, 0, axis + 2, INT32_MAX)}, 0));
}

Value expand(const Value& x, const Value& shape) { return binary("Expand", x, shape); }

Value unsqueeze(const Value& x, const std::vector<int64_t>& axes) {
  return axes.empty() ? x : with_axes("Unsqueeze", x, axes, 13);
}

Value squeeze(const Value& x, const std::vector<int64_t>& axes) {
  return axes.empty() ? x : with_axes("Squeeze", x, axes, 13);
}

Value transpose(const Value& x, const std::vector<int64_t>& order) {
  return std::ranges::is_sorted(order) ? x : unary("Transpose", x, {attribute("perm", order)});
}

Value concat(const Values& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : parts.at(0).writer->op("Concat", parts, {attribute("axis", axis)});
}

Value gather(const Value& x, const Value& indices, int64_t axis) {
  return x.writer->op("Gather", {x, indices}, {attribute("axis", axis)});
}

Value slice(const Value& x, int64_t axis, const Value& start, const Value& end) {
  return x.writer->op("Slice", {x, start, end, x.writer->integers({axis})});
}

Value slice(const Value& x, int64_t axis, int64_t start, int64_t end) {
  return slice(x, axis, x.writer->integers({start}), x.writer->integers({end}));
}

Value reduce(const std::string& op_type, const Value& x, const std::vector<int64_t>& axes, bool keeps_axes) {
  return with_axes(op_type, x, axes, op_type == "ReduceSum" ? 13 : 18, {attribute("keepdims", keeps_axes ? 1 : 0)});
}

}  // namespace plugsmith::model
