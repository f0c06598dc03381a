#include "runtime/control_flow.h"

#include "base/text.h"
#include "model/node.h"
#include "model/type.h"

namespace plugsmith::runtime {
namespace {

using model::Array;
using Inputs = std::vector<std::optional<Value>>;
using Proto = onnx::TensorProto;

const onnx::GraphProto& body_of(const onnx::NodeProto& node, const std::string& name) {
  const onnx::AttributeProto* attribute = model::find_attribute(node, name);
  if (attribute == nullptr || !attribute->has_g()) {
    throw model::error_at(node, "it must have a graph {}, but has none; check the export", quote(name));
  }
  return attribute->g();
}

Value scalar(model::Element element, int64_t value) { return Value(model::integer_array({}, {value}, element)); }

int64_t only_element(const onnx::NodeProto& node, const Value& value) {
  if (model::volume(value.extents()) != 1) {
    throw model::error_at(node, "a condition or count must have one element, but is {}", value.describe());
  }
  return value.on_host().integer(0);
}

/// An array seen as [outer][extent of the axis][run of bytes].
struct Layout {
  size_t axis;
  size_t outer = 1;
  size_t run;

  Layout(const onnx::NodeProto& node, const model::Extents& extents, model::Element element, int64_t signed_axis)
      : axis(signed_axis + (signed_axis < 0 ? std::ssize(extents) : 0)), run(model::size_of(element)) {
    if (axis >= extents.size()) {
      throw model::error_at(node, "it scans axis {}, but the tensor is {}", signed_axis, model::text_of(extents));
    }
    const auto at = extents.begin() + static_cast<int64_t>(axis);
    outer = model::volume({extents.begin(), at});
    run *= model::volume({at + 1, extents.end()});
  }
};

Value slice(const Array& array, const Layout& layout, int64_t index) {
  Array part{array.element, array.extents, ""};
  part.extents.erase(part.extents.begin() + static_cast<int64_t>(layout.axis));
  for (size_t outer = 0; outer < layout.outer; ++outer) {
    part.bytes.append(array.bytes, (outer * array.extents[layout.axis] + index) * layout.run, layout.run);
  }
  return Value(std::move(part));
}

/// With no parts, the type and extents are the declared ones.
Value stack(const onnx::NodeProto& node, const std::vector<Value>& parts, int64_t axis,
            const onnx::ValueInfoProto& declared) {
  const model::Type type(&declared.type());
  Array whole{parts.empty() ? type.element() : parts[0].element(), parts.empty() ? type.extents() : parts[0].extents(),
              ""};
  std::replace(whole.extents.begin(), whole.extents.end(), int64_t{-1}, int64_t{0});
  const int64_t place = std::clamp<int64_t>(axis + (axis < 0 ? whole.rank() + 1 : 0), 0, whole.rank());
  whole.extents.insert(whole.extents.begin() + place, std::ssize(parts));
  const Layout layout(node, whole.extents, whole.element, axis);
  for (size_t outer = 0; outer < layout.outer; ++outer) {
    for (const Value& part : parts) {
      if (part.extents() != parts[0].extents()) {
        throw model::error_at(node, "its output {} must keep its shape between iterations", quote(declared.name()));
      }
      whole.bytes.append(part.on_host().bytes, outer * layout.run, layout.run);
    }
  }
  return Value(std::move(whole));
}

/// The values that a body hands to its next iteration, and those that it adds to the scan outputs.
struct Iterations {
  std::vector<Value> carried;
  std::vector<std::vector<Value>> scanned;

  Iterations(const onnx::NodeProto& node, const Inputs& inputs, int first, int count) {
    for (int index = first; index < first + count; ++index) {
      carried.push_back(inputs.at(index).value());
    }
    scanned.resize(std::max(node.output_size() - count, 0));
  }

  void absorb(const std::vector<Value>& results, size_t first) {
    for (size_t index = 0; index < carried.size(); ++index) {
      carried[index] = results.at(first + index);
    }
    for (size_t index = 0; index < scanned.size(); ++index) {
      scanned[index].push_back(results.at(first + carried.size() + index));
    }
  }
};

std::vector<Value> run_loop(const onnx::NodeProto& node, Inputs inputs, const RunBody& run_body) {
  const onnx::GraphProto& body = body_of(node, "body");
  inputs.resize(std::max<size_t>(inputs.size(), 2));
  Iterations state(node, inputs, 2, static_cast<int>(inputs.size()) - 2);
  const int64_t limit = inputs[0] ? only_element(node, *inputs[0]) : INT64_MAX;
  Value condition = inputs[1].value_or(scalar(Proto::BOOL, 1));
  for (int64_t iteration = 0; iteration < limit && only_element(node, condition) != 0; ++iteration) {
    std::vector<Value> arguments = {scalar(Proto::INT64, iteration), condition};
    arguments.insert(arguments.end(), state.carried.begin(), state.carried.end());
    const std::vector<Value> results = run_body(body, arguments);
    condition = results.at(0);
    state.absorb(results, 1);
  }
  std::vector<Value> outputs = state.carried;
  for (const std::vector<Value>& parts : state.scanned) {
    outputs.push_back(stack(node, parts, 0, body.output().at(static_cast<int>(outputs.size()) + 1)));
  }
  return outputs;
}

std::vector<Value> run_scan(const onnx::NodeProto& node, const Inputs& inputs, const RunBody& run_body) {
  const onnx::GraphProto& body = body_of(node, "body");
  const auto setting = [&](const char* name, size_t index) {
    const auto values = model::ints_attribute(node, name);
    return index < values.size() ? values[index] : 0;
  };
  const int states = node.input_size() - static_cast<int>(model::int_attribute(node, "num_scan_inputs", 1));
  Iterations state(node, inputs, 0, states);
  const auto layout_of = [&](size_t index) {
    const Value& input = inputs.at(states + index).value();
    return Layout(node, input.extents(), input.element(), setting("scan_input_axes", index));
  };
  const int64_t length = inputs.at(states).value().extents()[layout_of(0).axis];
  for (size_t index = 1; states + index < inputs.size(); ++index) {
    if (const int64_t own = inputs[states + index].value().extents()[layout_of(index).axis]; own != length) {
      throw model::error_at(node, "its scan inputs must have one length, but have {} and {}; check the model's inputs",
                            length, own);
    }
  }
  for (int64_t step = 0; step < length; ++step) {
    std::vector<Value> arguments = state.carried;
    for (size_t index = 0; states + index < inputs.size(); ++index) {
      const int64_t at = setting("scan_input_directions", index) != 0 ? length - 1 - step : step;
      arguments.push_back(slice(inputs[states + index]->on_host(), layout_of(index), at));
    }
    state.absorb(run_body(body, arguments), 0);
  }
  std::vector<Value> outputs = state.carried;
  for (size_t index = 0; index < state.scanned.size(); ++index) {
    if (setting("scan_output_directions", index) != 0) {
      std::reverse(state.scanned[index].begin(), state.scanned[index].end());
    }
    outputs.push_back(stack(node, state.scanned[index], setting("scan_output_axes", index),
                            body.output().at(static_cast<int>(outputs.size()))));
  }
  return outputs;
}

}  // namespace

std::vector<Value> run_control_flow(const onnx::NodeProto& node, const Inputs& inputs, const RunBody& run_body) {
  if (model::is_standard(node, "If")) {
    return run_body(body_of(node, only_element(node, inputs.at(0).value()) != 0 ? "then_branch" : "else_branch"), {});
  }
  if (model::is_standard(node, "Loop")) {
    return run_loop(node, inputs, run_body);
  }
  if (model::is_standard(node, "Scan")) {
    return run_scan(node, inputs, run_body);
  }
  throw model::error_at(node,
                        "plugins can run inside If, Loop and Scan, but not inside this; move them out of its body");
}

}  // namespace plugsmith::runtime
