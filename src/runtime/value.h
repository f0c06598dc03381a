// A tensor while a model runs. It is copied between host and device only when it is needed on the other side.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/files.h"
#include "model/array.h"
#include "runtime/driver/device.h"

namespace plugsmith::runtime {

/// A weight that stays in its file of external data. It is read piece by piece, each time that a device needs it.
struct MappedWeight {
  onnx::TensorProto tensor;
  fs::path model;
};

/// Which weights are mapped: the external ones of more than `megabytes`. No such weight is in memory twice, even if a
/// check must then be left out.
struct WeightBudget {
  std::optional<size_t> megabytes;

  bool maps(const onnx::TensorProto& tensor) const;

  /// The names of those among the initializers and Constants of a graph and of its subgraphs.
  std::set<std::string> mapped_names(const onnx::GraphProto& graph) const;
};

/// The budget of `build`. Other commands have none.
constexpr WeightBudget kBuildBudget = {64};

/// The value of a Constant node, if that is external. Else null.
const onnx::TensorProto* external_constant(const onnx::NodeProto& node);

/// Copies share their contents, which never change.
class Value {
 public:
  explicit Value(model::Array array);
  explicit Value(const MappedWeight& weight);
  Value(model::Element element, model::Extents extents, std::shared_ptr<Buffer> buffer);

  /// Its bytes are read in pieces each time that the device needs them.
  Value(model::Element element, model::Extents extents, ReadPart read);

  model::Element element() const { return state_->array.element; }
  const model::Extents& extents() const { return state_->array.extents; }
  size_t bytes() const { return state_->array.size() * model::size_of(element()); }
  std::string describe() const { return state_->array.describe(); }

  /// The weight that it was made from, or null.
  const MappedWeight* mapped() const { return state_->weight ? &*state_->weight : nullptr; }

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
    std::optional<MappedWeight> weight = std::nullopt;
  };

  std::shared_ptr<State> state_;
};

/// "float32[1,3,8,8]" for each.
std::vector<std::string> describe_all(const std::vector<Value>& values);

std::vector<model::Array> on_host(const std::vector<Value>& values);

bool any_mapped(const std::vector<Value>& values);

}  // namespace plugsmith::runtime
