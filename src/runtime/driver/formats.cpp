#include "runtime/driver/formats.h"

#include <array>
#include <numeric>

#include "base/error.h"
#include "plugsmith/tensorrt/layouts.h"

namespace plugsmith::runtime {
namespace {

using tensorrt::kLayouts;
using Ranges = Descs<abi::DynamicTensorDesc>;

constexpr std::array kTypes = {DataType::kFloat32,  DataType::kFloat16, DataType::kInt32, DataType::kInt64,
                               DataType::kBFloat16, DataType::kInt8,    DataType::kBool};

tensorrt::Arrangement arrangement_of(const TensorSpec& tensor) {
  return {tensor.format, tensor.extents.data(), static_cast<int>(tensor.extents.size())};
}

/// `count` elements of the layout, from `first` on. Each channel is read only where it has some of those.
std::string arranged(const tensorrt::Arrangement& arrangement, int64_t size, const ReadPart& linear, int64_t first,
                     int64_t count) {
  std::string part(count * size, '\0');
  if (count == 0) {
    return part;
  }
  constexpr int64_t kFewestToRead = 1024;  // One read then serves many small channels.
  const int64_t pixels = arrangement.pixels();
  const int64_t step = arrangement.pixel_stride();
  std::string window;
  int64_t window_start = 0;
  for (int64_t start = arrangement.first_index_near(first); start < arrangement.size(); start += pixels) {
    const int64_t at = arrangement.offset_of(start) - first;
    if (at >= count) {
      break;
    }
    const int64_t begin = start + std::max<int64_t>((step - 1 - at) / step, 0);
    const int64_t end = start + std::min((count - at + step - 1) / step, pixels);
    if (begin < end && (end - window_start) * size > std::ssize(window)) {
      window_start = begin;
      window = linear(begin * size, std::min(std::max(end - begin, kFewestToRead), arrangement.size() - begin) * size);
    }
    for (int64_t index = begin; index < end; ++index) {
      window.copy(&part[(at + (index - start) * step) * size], size, (index - window_start) * size);
    }
  }
  return part;
}

/// Tries everything from `position` on, with at most so many types changed.
bool search(Plugin& plugin, Ranges& tensors, int32_t position, int changes, int& budget) {
  if (position == std::ssize(tensors.all)) {
    return true;
  }
  abi::TensorDesc& desc = tensors.all[position].desc;
  const DataType own = desc.type;
  std::vector<DataType> types = {own};
  std::ranges::copy_if(kTypes, std::back_inserter(types), [&](DataType type) { return changes > 0 && type != own; });
  for (const DataType type : types) {
    for (const tensorrt::Layout& layout : kLayouts) {
      desc.type = type;
      desc.format = layout.format;
      if (layout.axes > desc.dims.rank || budget <= 0) {
        continue;
      }
      --budget;
      if (plugin.supports(position, tensors) &&
          search(plugin, tensors, position + 1, changes - (type != own ? 1 : 0), budget)) {
        return true;
      }
    }
  }
  desc.type = own;
  desc.format = abi::Format::kLinear;
  return false;
}

bool search(Plugin& plugin, Ranges& tensors, int32_t first, int changes) {
  int budget = 100'000;
  return search(plugin, tensors, first, changes, budget);
}

std::string combination_text(const Ranges& tensors) {
  std::vector<std::string> texts;
  std::ranges::for_each(tensors.all,
                        [&](const auto& one) { texts.push_back(text_of(one.desc.type, one.desc.format)); });
  return fmt::format("({}) -> ({})", fmt::join(texts.begin(), texts.begin() + tensors.inputs, ", "),
                     fmt::join(texts.begin() + tensors.inputs, texts.end(), ", "));
}

}  // namespace

size_t TensorSpec::bytes() const { return arrangement_of(*this).padded_size() * size_of(type); }

std::string text_of(DataType type, abi::Format format) {
  return format == abi::Format::kLinear ? name_of(type)
                                        : fmt::format("{}:{}", name_of(type), tensorrt::layout_of(format).name);
}

ReadPart in_layout(const TensorSpec& tensor, ReadPart linear) {
  return [arrangement = arrangement_of(tensor), size = size_of(tensor.type), linear = std::move(linear)](
             uint64_t offset, uint64_t bytes) {
    return arranged(arrangement, size, linear, static_cast<int64_t>(offset / size), static_cast<int64_t>(bytes / size));
  };
}

std::string from_layout(const TensorSpec& tensor, const std::string& packed) {
  const tensorrt::Arrangement arrangement = arrangement_of(tensor);
  const int64_t size = size_of(tensor.type);
  std::string linear;
  for (int64_t index = 0; index < arrangement.size(); ++index) {
    linear.append(packed, arrangement.offset_of(index) * size, size);
  }
  return linear;
}

bool choose_layouts(Plugin& plugin, Ranges& tensors, const std::vector<abi::Format>& wanted) {
  int32_t position = 0;
  for (; position < std::min(std::ssize(wanted), std::ssize(tensors.all)); ++position) {
    tensors.all[position].desc.format = wanted[position];
    if (!plugin.supports(position, tensors)) {
      return false;
    }
  }
  return search(plugin, tensors, position, 0);
}

std::string explain_refusal(Plugin& plugin, Ranges tensors) {
  const std::string asked = fmt::format("supportsFormatCombination takes {} in no layout", combination_text(tensors));
  for (int changes = 1; changes <= std::ssize(tensors.all); ++changes) {
    if (search(plugin, tensors, 0, changes)) {
      return fmt::format("{}; the nearest that it takes is {}", asked, combination_text(tensors));
    }
  }
  return asked + ", nor any other types";
}

}  // namespace plugsmith::runtime
