#include "runtime/value.h"

#include <algorithm>

#include "model/external.h"
#include "model/node.h"

namespace plugsmith::runtime {

bool WeightBudget::maps(const onnx::TensorProto& tensor) const {
  return megabytes && model::is_external(tensor) && model::byte_count(tensor) > *megabytes << 20;
}

std::set<std::string> WeightBudget::mapped_names(const onnx::GraphProto& graph) const {
  std::set<std::string> names;
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    if (maps(initializer)) {
      names.insert(initializer.name());
    }
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (const onnx::TensorProto* value = external_constant(node); value != nullptr && maps(*value)) {
      names.insert(node.output(0));
    }
    for (const onnx::GraphProto* body : model::subgraphs_of(node)) {
      names.merge(mapped_names(*body));
    }
  }
  return names;
}

const onnx::TensorProto* external_constant(const onnx::NodeProto& node) {
  const auto* value = model::is_standard(node, "Constant") ? model::find_attribute(node, "value") : nullptr;
  return value != nullptr && model::has_output(node, 0) && model::is_external(value->t()) ? &value->t() : nullptr;
}

Value::Value(model::Array array) : state_(std::make_shared<State>(State{std::move(array), true})) {}

Value::Value(const MappedWeight& weight)
    : Value(model::element_of(weight.tensor), model::extents_of(weight.tensor),
            model::locate(weight.tensor, weight.model).open()) {
  state_->weight = weight;
}

Value::Value(model::Element element, model::Extents extents, std::shared_ptr<Buffer> buffer)
    : state_(std::make_shared<State>(State{{element, std::move(extents), ""}, false, std::move(buffer)})) {}

Value::Value(model::Element element, model::Extents extents, ReadPart read)
    : state_(std::make_shared<State>(State{{element, std::move(extents), ""}, false, nullptr, std::move(read)})) {}

const model::Array& Value::on_host() const {
  if (!state_->is_on_host) {
    state_->array.bytes = state_->read ? state_->read(0, bytes()) : state_->buffer->download(bytes());
    state_->is_on_host = true;
  }
  return state_->array;
}

Buffer& Value::on(Device& device, const std::string& name) const {
  if (state_->buffer == nullptr) {
    state_->buffer = device.allocate(bytes(), name);
    copy_to(*state_->buffer);
  }
  return *state_->buffer;
}

ReadPart Value::reader() const {
  if (state_->read) {
    return state_->read;
  }
  return [value = *this](uint64_t offset, uint64_t bytes) { return value.on_host().bytes.substr(offset, bytes); };
}

void Value::copy_to(Buffer& buffer) const {
  for_each_piece(reader(), bytes(), [&](std::string_view piece, uint64_t offset) { buffer.upload(piece, offset); });
}

void Value::keep() const {
  if (!state_->read) {
    on_host();
  }
}

bool Value::restore(Device& device) const {
  Buffer& buffer = on(device);
  bool has_changed = false;
  for_each_piece(reader(), bytes(), [&](std::string_view piece, uint64_t offset) {
    if (buffer.download(piece.size(), offset) != piece) {
      buffer.upload(piece, offset);
      has_changed = true;
    }
  });
  return has_changed;
}

std::vector<std::string> describe_all(const std::vector<Value>& values) {
  std::vector<std::string> texts;
  std::ranges::transform(values, std::back_inserter(texts), &Value::describe);
  return texts;
}

std::vector<model::Array> on_host(const std::vector<Value>& values) {
  std::vector<model::Array> arrays;
  std::ranges::transform(values, std::back_inserter(arrays), &Value::on_host);
  return arrays;
}

bool any_mapped(const std::vector<Value>& values) {
  return std::ranges::any_of(values, [](const Value& value) { return value.mapped() != nullptr; });
}

}  // namespace plugsmith::runtime
