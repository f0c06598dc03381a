// A tensor while a model runs. It is copied between host and device only when it is needed on the other side.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "host/driver/device.h"
#include "model/array.h"

namespace plugsmith::host {

/// Copies share their contents, which never change.
class Value {
 public:
  explicit Value(model::Array array) : state_(std::make_shared<State>(State{std::move(array), true, nullptr})) {}
  Value(model::Element element, model::Extents extents, std::shared_ptr<Buffer> buffer)
      : state_(std::make_shared<State>(State{{element, std::move(extents), ""}, false, std::move(buffer)})) {}

  model::Element element() const { return state_->array.element; }
  const model::Extents& extents() const { return state_->array.extents; }

  std::string describe() const { return state_->array.describe(); }

  const model::Array& on_host() const {
    if (!state_->is_on_host) {
      state_->array.bytes = state_->buffer->download(state_->array.size() * model::size_of(element()));
      state_->is_on_host = true;
    }
    return state_->array;
  }

  Buffer& on(Device& device, const std::string& name = "an input") const {
    if (state_->buffer == nullptr) {
      state_->buffer = device.allocate(state_->array.bytes.size(), name);
      state_->buffer->upload(state_->array.bytes);
    }
    return *state_->buffer;
  }

 private:
  struct State {
    model::Array array;
    bool is_on_host;
    std::shared_ptr<Buffer> buffer;
  };

  std::shared_ptr<State> state_;
};

/// "float32[1,3,8,8]" for each.
inline std::vector<std::string> describe_all(const std::vector<Value>& values) {
  std::vector<std::string> texts;
  std::ranges::transform(values, std::back_inserter(texts), &Value::describe);
  return texts;
}

}  // namespace plugsmith::host
