// A tensor while a model runs. It is copied between host and device only when it is needed on the other side.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/files.h"
#include "host/driver/device.h"
#include "model/array.h"

namespace plugsmith::host {

/// External data that is left in its file, and read piece by piece.
struct LargeWeight {
  static constexpr size_t kFromMegabytes = 64;

  /// Whether the tensor is external, and has more than that.
  static bool is_one(const onnx::TensorProto& tensor);

  onnx::TensorProto tensor;
  fs::path model;
};

/// Copies share their contents, which never change.
class Value {
 public:
  explicit Value(model::Array array);
  explicit Value(const LargeWeight& weight);
  Value(model::Element element, model::Extents extents, std::shared_ptr<Buffer> buffer);

  /// Its bytes are read in pieces each time that the device needs them.
  Value(model::Element element, model::Extents extents, ReadPart read);

  model::Element element() const { return state_->array.element; }
  const model::Extents& extents() const { return state_->array.extents; }
  size_t bytes() const { return state_->array.size() * model::size_of(element()); }
  std::string describe() const { return state_->array.describe(); }

  /// Null unless it was made from one.
  const LargeWeight* large_weight() const { return state_->weight ? &*state_->weight : nullptr; }

  const model::Array& on_host() const;
  Buffer& on(Device& device, const std::string& name = "an input") const;

  /// Does not bring to the host what can be read in pieces.
  ReadPart reader() const;
  void copy_to(Buffer& buffer) const;

  /// Makes sure that the values are somewhere else than on the device: on the host, or where they are read from.
  void keep() const;

  /// After `keep`: whether the device's copy has changed, which is then undone.
  bool restore(Device& device) const;

 private:
  struct State {
    model::Array array;
    bool is_on_host;
    std::shared_ptr<Buffer> buffer = nullptr;
    ReadPart read = nullptr;
    std::optional<LargeWeight> weight = std::nullopt;
  };

  std::shared_ptr<State> state_;
};

/// "float32[1,3,8,8]" for each.
std::vector<std::string> describe_all(const std::vector<Value>& values);

std::vector<model::Array> on_host(const std::vector<Value>& values);

bool has_large_weight(const std::vector<Value>& values);

}  // namespace plugsmith::host
