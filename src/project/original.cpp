#include "project/original.h"

#include "base/error.h"
#include "base/text.h"
#include "model/external.h"
#include "model/weights.h"
#include "project/folder.h"

namespace plugsmith::project {
namespace {

using Proto = onnx::TensorProto;

/// The key of the model's metadata that lists the weights which are left out: JSON, with a hash for each position.
constexpr std::string_view kSharedKey = "plugsmith.weights_in_rewired_model";
constexpr uint64_t kLeastSharedBytes = 1 << 16;

/// 0 for a tensor that has its values in a typed field.
uint64_t stored_bytes(const Proto& tensor, const fs::path& model_path) {
  return model::is_external(tensor) ? model::locate(tensor, model_path).length : tensor.raw_data().size();
}

std::string hash_of_weight(const Proto& tensor, const fs::path& model_path) {
  const ReadPart read = model::is_external(tensor)
                            ? model::locate(tensor, model_path).open()
                            : [&](uint64_t first, uint64_t bytes) { return tensor.raw_data().substr(first, bytes); };
  std::string hashes = fmt::format("{} {}", tensor.data_type(), fmt::join(tensor.dims(), ","));
  for_each_piece(read, stored_bytes(tensor, model_path),
                 [&](std::string_view piece, uint64_t /*offset*/) { hashes += hash_of(piece); });
  return hash_of(hashes);
}

std::map<std::string, const Proto*> weights_by_name(const model::Model& model) {
  std::map<std::string, const Proto*> weights;
  for (const Proto& tensor : model.proto.graph().initializer()) {
    weights[tensor.name()] = &tensor;
  }
  return weights;
}

}  // namespace

void store_original(model::Model original, const model::Model& rewired, const fs::path& folder) {
  const auto weights = weights_by_name(rewired);
  Json shared = Json::object();
  auto& initializers = *original.proto.mutable_graph()->mutable_initializer();
  for (int index = 0; index < initializers.size(); ++index) {
    Proto& tensor = initializers[index];
    const auto twin = weights.find(tensor.name());
    if (stored_bytes(tensor, original.path) >= kLeastSharedBytes && twin != weights.end() &&
        twin->second->SerializeAsString() == tensor.SerializeAsString()) {
      shared[std::to_string(index)] = hash_of_weight(tensor, original.path);
      tensor = model::tensor_of(model::Array::zeros(model::element_of(tensor), {0}), tensor.name());
    }
  }
  model::add_metadata(original.proto, kSharedKey, dump(shared));
  model::save(original, folder / kOriginalGraphFile);
}

std::optional<model::Model> load_original(const fs::path& folder, const model::Model& rewired) {
  if (!fs::exists(folder / kOriginalGraphFile)) {
    return std::nullopt;
  }
  model::Model original = model::load(folder / kOriginalGraphFile);
  Json shared;
  for (const onnx::StringStringEntryProto& entry : original.proto.metadata_props()) {
    shared = entry.key() == kSharedKey ? Json::parse(entry.value(), nullptr, false) : shared;
  }
  const auto weights = weights_by_name(rewired);
  auto& initializers = *original.proto.mutable_graph()->mutable_initializer();
  for (int index = 0; index < initializers.size(); ++index) {
    if (!shared.contains(std::to_string(index))) {
      continue;
    }
    const auto twin = weights.find(initializers[index].name());
    if (twin == weights.end() || shared[std::to_string(index)] != hash_of_weight(*twin->second, rewired.path)) {
      throw Fault("mismatch", "the weight {} of {} is no longer the original's; build again, or pass --reference",
                  quote(initializers[index].name()), kModelFile);
    }
    initializers[index] = *twin->second;
  }
  return original;
}

}  // namespace plugsmith::project
