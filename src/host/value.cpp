#include "host/value.h"

#include <algorithm>

#include "model/external.h"

namespace plugsmith::host {
namespace {

std::string read_piece(const LargeWeight& weight, size_t offset, size_t bytes) {
  return model::locate(weight.tensor, weight.model).read(offset, bytes);
}

}  // namespace

bool LargeWeight::is_one(const onnx::TensorProto& tensor) {
  return model::is_external(tensor) && model::byte_count(tensor) > kFromMegabytes << 20;
}

Value::Value(model::Array array) : state_(std::make_shared<State>(State{std::move(array), true})) {}

Value::Value(const LargeWeight& weight)
    : state_(std::make_shared<State>(
          State{{model::element_of(weight.tensor), model::extents_of(weight.tensor), ""}, false, nullptr, weight})) {}

Value::Value(model::Element element, model::Extents extents, std::shared_ptr<Buffer> buffer)
    : state_(std::make_shared<State>(State{{element, std::move(extents), ""}, false, std::move(buffer)})) {}

const model::Array& Value::on_host() const {
  if (!state_->is_on_host) {
    const LargeWeight* weight = large_weight();
    state_->array.bytes = weight != nullptr ? read_piece(*weight, 0, bytes()) : state_->buffer->download(bytes());
    state_->is_on_host = true;
  }
  return state_->array;
}

Buffer& Value::on(Device& device, const std::string& name) const {
  if (state_->buffer == nullptr) {
    state_->buffer = device.allocate(bytes(), name);
    for_each_piece([&](std::string_view piece, size_t offset) { state_->buffer->upload(piece, offset); });
  }
  return *state_->buffer;
}

void Value::keep() const {
  if (!state_->weight) {
    on_host();
  }
}

bool Value::restore(Device& device) const {
  Buffer& buffer = on(device);
  bool has_changed = false;
  for_each_piece([&](std::string_view piece, size_t offset) {
    if (buffer.download(piece.size(), offset) != piece) {
      buffer.upload(piece, offset);
      has_changed = true;
    }
  });
  return has_changed;
}

void Value::for_each_piece(const std::function<void(std::string_view, size_t)>& visit) const {
  constexpr size_t kPiece = 4 << 20;
  const LargeWeight* weight = large_weight();
  for (size_t offset = 0, total = bytes(); offset < total; offset += kPiece) {
    const size_t size = std::min(kPiece, total - offset);
    if (weight != nullptr) {
      visit(read_piece(*weight, offset, size), offset);
    } else {
      visit(std::string_view(on_host().bytes).substr(offset, size), offset);
    }
  }
}

std::vector<std::string> describe_all(const std::vector<Value>& values) {
  std::vector<std::string> texts;
  std::ranges::transform(values, std::back_inserter(texts), &Value::describe);
  return texts;
}

bool has_large_weight(const std::vector<Value>& values) {
  return std::ranges::any_of(values, [](const Value& value) { return value.large_weight() != nullptr; });
}

}  // namespace plugsmith::host
