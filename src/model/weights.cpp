#include "model/weights.h"

#include <cmath>
#include <functional>
#include <map>

#include "base/text.h"
#include "model/external.h"
#include "model/node.h"

namespace plugsmith::model {
namespace {

using onnx::TensorProto;
using Visit = std::function<void(TensorProto&)>;

constexpr int64_t kLargestSmallTensor = 1024;

void visit_sparse(onnx::SparseTensorProto& tensor, const Visit& visit) {
  visit(*tensor.mutable_values());
  visit(*tensor.mutable_indices());
}

void visit_initializers(onnx::GraphProto& graph, const Visit& visit) {
  for (auto& tensor : *graph.mutable_initializer()) {
    visit(tensor);
  }
  for (auto& tensor : *graph.mutable_sparse_initializer()) {
    visit_sparse(tensor, visit);
  }
}

void visit_attribute(onnx::AttributeProto& attribute, const Visit& visit) {
  if (attribute.has_t()) {
    visit(*attribute.mutable_t());
  }
  for (auto& tensor : *attribute.mutable_tensors()) {
    visit(tensor);
  }
  if (attribute.has_sparse_tensor()) {
    visit_sparse(*attribute.mutable_sparse_tensor(), visit);
  }
}

void for_each_tensor(onnx::ModelProto& model, const Visit& visit) {
  const auto visit_node = [&](onnx::NodeProto& node) {
    for (auto& attribute : *node.mutable_attribute()) {
      visit_attribute(attribute, visit);
    }
    for (auto* graph : subgraphs_of(node)) {
      visit_initializers(*graph, visit);
    }
  };
  visit_initializers(*model.mutable_graph(), visit);
  for_each_node(*model.mutable_graph()->mutable_node(), visit_node);
  for (auto& function : *model.mutable_functions()) {
    for (auto& attribute : *function.mutable_attribute_proto()) {
      visit_attribute(attribute, visit);
    }
    for_each_node(*function.mutable_node(), visit_node);
  }
}

/// So that no count of its elements or bytes can overflow.
void check_extents(const TensorProto& tensor) {
  double elements = 1;
  for (const int64_t extent : tensor.dims()) {
    elements *= extent < 0 ? INFINITY : static_cast<double>(std::max<int64_t>(extent, 1));
  }
  if (elements > 0x1p56) {
    throw Error("tensor {} must have no negative extent and at most 2^56 elements, but is [{}]; export the model again",
                quote(tensor.name()), fmt::join(tensor.dims(), ","));
  }
}

/// ONNX keeps values that are not raw in a field of a wider type, with 16-bit floats as their bits.
template <class Field>
void append_narrowed(const Field& values, size_t bytes, std::string& raw) {
  for (const auto value : values) {
    raw.append(reinterpret_cast<const char*>(&value), std::min(bytes, sizeof value));
  }
}

void make_internal(TensorProto& tensor, const fs::path& model_path) {
  if (is_external(tensor) && size_of(element_of(tensor)) > 0) {
    tensor.set_raw_data(read_tensor(tensor, model_path).bytes);
    tensor.clear_external_data();
    tensor.clear_data_location();
  }
}

/// Its indices are offsets, or rows of coordinates.
Array dense(const onnx::SparseTensorProto& sparse) {
  const Array values = read_tensor(sparse.values(), {});
  const Array indices = read_tensor(sparse.indices(), {});
  Array array = Array::zeros(values.element, {sparse.dims().begin(), sparse.dims().end()});
  const size_t size = size_of(array.element);
  const int64_t columns = indices.rank() == 2 ? array.rank() : 1;
  for (int64_t entry = 0; entry < values.size(); ++entry) {
    int64_t offset = indices.size() == values.size() * columns ? 0 : -1;
    for (int64_t column = 0; column < columns && offset >= 0; ++column) {
      const int64_t extent = indices.rank() == 2 ? array.extents[column] : array.size();
      const int64_t index = indices.integer(entry * columns + column);
      offset = index >= 0 && index < extent ? offset * extent + index : -1;
    }
    if (offset < 0) {
      throw Error("a sparse constant has an index outside its shape, {}; export the model again",
                  text_of(array.extents));
    }
    array.bytes.replace(offset * size, size, values.bytes, entry * size, size);
  }
  return array;
}

}  // namespace

void check_weights(Model& model) {
  for_each_tensor(model.proto, [&](TensorProto& tensor) {
    check_extents(tensor);
    if (is_external(tensor)) {
      drop_stored_form(tensor);
      locate(tensor, model.path);
    } else if (tensor.has_raw_data() && tensor.raw_data().size() < byte_count(tensor)) {
      throw Error("tensor {} needs {} bytes, but has {}; export the model again", quote(tensor.name()),
                  byte_count(tensor), tensor.raw_data().size());
    }
  });
}

std::set<fs::path> data_files(Model& model) {
  std::set<fs::path> files;
  for_each_tensor(model.proto, [&](TensorProto& tensor) {
    if (is_external(tensor)) {
      files.insert(locate(tensor, model.path).file);
    }
  });
  return files;
}

fs::path resolve_data_links(onnx::ModelProto& model, const fs::path& folder) {
  std::vector<std::pair<std::string*, fs::path>> locations;
  fs::path root = folder.empty() ? folder : resolved(folder);
  for_each_tensor(model, [&](TensorProto& tensor) {
    for (auto& entry : *tensor.mutable_external_data()) {
      if (is_external(tensor) && entry.key() == "location") {
        locations.emplace_back(entry.mutable_value(), resolved(folder / entry.value()));
      }
    }
  });
  for (const auto& [location, file] : locations) {
    while (!is_inside(file, root)) {
      root = root.parent_path();
    }
  }
  for (const auto& [location, file] : locations) {
    *location = file.lexically_relative(root);
  }
  return root;
}

void move_external_data(Model& model, const fs::path& file) {
  constexpr uint64_t kPage = 4096;
  std::map<Stretch, uint64_t> offsets;
  uint64_t end = 0;
  for_each_tensor(model.proto, [&](TensorProto& tensor) {
    if (!is_external(tensor)) {
      return;
    }
    const Stretch stretch = locate(tensor, model.path);
    const uint64_t alignment = stretch.length >= kPage ? kPage : 16;  // So that runtimes can map it
    const auto [entry, is_new] = offsets.try_emplace(stretch, (end + alignment - 1) / alignment * alignment);
    end = is_new ? entry->second + stretch.length : end;
    place(tensor, file.filename(), entry->second, stretch.length);
  });
  if (offsets.empty()) {
    return;
  }
  const File target = File::create(file);
  for (const auto& [stretch, start] : offsets) {
    for_each_piece(stretch.open(), stretch.length, [&, start = start](std::string_view piece, uint64_t offset) {
      target.write(start + offset, piece);
    });
  }
  fs::resize_file(file, end);  // The last tensor may be empty.
}

void read_sparse_constants(Model& model) {
  const auto read = [&](onnx::NodeProto& node) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_sparse_tensor()) {
        visit_attribute(attribute, [&](TensorProto& tensor) { make_internal(tensor, model.path); });
      }
    }
  };
  for_each_node(*model.proto.mutable_graph()->mutable_node(), read);
  for (auto& function : *model.proto.mutable_functions()) {
    for_each_node(*function.mutable_node(), read);
  }
}

Array read_tensor(const TensorProto& tensor, const fs::path& model_path) {
  Array array{element_of(tensor), extents_of(tensor), tensor.raw_data()};
  const size_t size = std::max<size_t>(size_of(array.element), 1);  // Smaller elements are packed into bytes.
  if (is_external(tensor)) {
    const Stretch stretch = locate(tensor, model_path);
    array.bytes = stretch.open()(0, stretch.length);
  } else if (!tensor.has_raw_data()) {
    append_narrowed(tensor.float_data(), size, array.bytes);
    append_narrowed(tensor.double_data(), size, array.bytes);
    append_narrowed(tensor.int32_data(), size, array.bytes);
    append_narrowed(tensor.int64_data(), size, array.bytes);
    append_narrowed(tensor.uint64_data(), size, array.bytes);
  }
  if (array.bytes.size() < byte_count(tensor)) {
    throw Error("tensor {} is {}, but has only {} bytes; export the model again", quote(tensor.name()),
                array.describe(), array.bytes.size());
  }
  return array;
}

onnx::TensorProto tensor_of(const Array& array, const std::string& name) {
  TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(array.element);
  tensor.mutable_dims()->Add(array.extents.begin(), array.extents.end());
  tensor.set_raw_data(array.bytes);
  return tensor;
}

TensorProto packed(const TensorProto& tensor, const fs::path& model_path) {
  const auto words = static_cast<int64_t>((byte_count(tensor) + 3) / 4);
  TensorProto result;
  if (is_external(tensor)) {
    result = tensor;
    note_stored_form(result, TensorProto::INT32, byte_count(tensor));
    result.clear_dims();
  } else {
    result.set_raw_data(read_tensor(tensor, model_path).bytes);
    result.mutable_raw_data()->resize(4 * words);
  }
  result.set_data_type(TensorProto::INT32);
  result.add_dims(words);
  return result;
}

TensorProto converted(const TensorProto& tensor, Element to, const fs::path& model_path) {
  if (!is_external(tensor) || has_values(tensor)) {  // ONNX's inference reads small ones, but only from the model.
    return tensor_of(read_tensor(tensor, model_path).converted(to));
  }
  TensorProto result = tensor;
  note_stored_form(result, element_of(tensor), byte_count(tensor));
  result.set_data_type(to);
  return result;
}

TensorProto made_signed(const TensorProto& tensor, Element to, const Extents& extents, const fs::path& model_path) {
  const uint8_t signs = to == TensorProto::INT4 ? 0x88 : 0x80;
  const uint64_t bytes = to == TensorProto::INT4 ? (volume(extents) + 1) / 2 : volume(extents);
  TensorProto result;
  if (is_external(tensor) && !has_values(tensor)) {
    const Stretch stretch = locate(tensor, model_path);
    const auto location = std::ranges::find(tensor.external_data(), "location", &onnx::StringStringEntryProto::key);
    result.set_data_location(TensorProto::EXTERNAL);
    place(result, location->value(), stretch.offset, bytes);
    note_flipped_bits(result, signs);
  } else {
    result.set_raw_data(read_tensor(tensor, model_path).bytes.substr(0, bytes));
    for (char& byte : *result.mutable_raw_data()) {
      byte = static_cast<char>(byte ^ signs);
    }
  }
  result.set_data_type(to);
  result.mutable_dims()->Add(extents.begin(), extents.end());
  return result;
}

std::optional<TensorProto> values_of_constant(const onnx::NodeProto& node) {
  const onnx::AttributeProto& attribute =
      node.attribute_size() > 0 ? node.attribute(0) : onnx::AttributeProto::default_instance();
  const std::string& name = attribute.name();
  if (name == "value" || name == "sparse_value") {
    return name == "value" ? attribute.t() : tensor_of(dense(attribute.sparse_tensor()));
  }
  TensorProto tensor;
  if (name.starts_with("value_int")) {
    tensor.set_data_type(TensorProto::INT64);
    name.ends_with('s') ? tensor.mutable_int64_data()->CopyFrom(attribute.ints())
                        : tensor.add_int64_data(attribute.i());
  } else if (name.starts_with("value_float")) {
    tensor.set_data_type(TensorProto::FLOAT);
    name.ends_with('s') ? tensor.mutable_float_data()->CopyFrom(attribute.floats())
                        : tensor.add_float_data(attribute.f());
  }
  if (name.ends_with('s')) {
    tensor.add_dims(tensor.int64_data_size() + tensor.float_data_size());
  }
  return tensor.has_data_type() ? std::optional(tensor) : std::nullopt;
}

bool has_values(const TensorProto& tensor) { return volume(extents_of(tensor)) <= kLargestSmallTensor; }

onnx::ModelProto without_weights(Model& model) {
  // The large tensors step aside while the model is copied, so that they are never held twice.
  std::vector<std::pair<TensorProto*, TensorProto>> aside;
  for_each_tensor(model.proto, [&](TensorProto& tensor) {
    if (!has_values(tensor)) {
      TensorProto header;
      header.set_name(tensor.name());
      header.set_data_type(tensor.data_type());
      *header.mutable_dims() = tensor.dims();
      aside.emplace_back(&tensor, std::move(header));
    }
  });
  const auto exchange = [&] {
    for (auto& [tensor, other] : aside) {
      tensor->Swap(&other);
    }
  };
  exchange();
  onnx::ModelProto copy = model.proto;
  exchange();

  for_each_tensor(copy, [&](TensorProto& tensor) { make_internal(tensor, model.path); });
  return copy;
}

}  // namespace plugsmith::model
