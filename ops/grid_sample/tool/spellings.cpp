// The ONNX nodes that this folder's plugins answer to.
#include <cstring>

#include "base/text.h"
#include "grid_sample/tool/nodes.h"
#include "model/node.h"
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"

namespace plugsmith::grid_sample {
namespace {

using onnx::NodeProto;
using Names = std::vector<std::string>;

const Names kModes = {"linear", "nearest", "cubic"};
const Names kOldModes = {"bilinear", "nearest", "bicubic"};
const Names kPaddings = {"zeros", "border", "reflection"};

template <class Enum>
Enum by_number(const NodeProto& node, const std::string& what, int64_t value, const Names& names) {
  if (value < 0 || value >= std::ssize(names)) {
    throw model::error_at(node, "{} must be from 0 to {} ({}), but is {}; correct it in the export", quote(what),
                          names.size() - 1, fmt::join(names, ", "), value);
  }
  return static_cast<Enum>(value);
}

bool read_flag(const NodeProto& node, const std::string& what, int64_t value) {
  return by_number<bool>(node, what, value, {"false", "true"});
}

/// ONNX's and ONNX Runtime's. Either generation of mode names is taken at any opset, as converters mix them up.
Options read_named(const NodeProto& node) {
  const bool is_old = std::ranges::count(kOldModes, model::string_attribute(node, "mode", "")) > 0;
  return {static_cast<Mode>(op::choice_attribute(node, "mode", is_old ? kOldModes : kModes)),
          static_cast<Padding>(op::choice_attribute(node, "padding_mode", kPaddings)),
          read_flag(node, "align_corners", model::int_attribute(node, "align_corners", 0))};
}

/// PyTorch's numbers, under the names of mmcv and mmdeploy or without their underscores.
Options read_numbered(const NodeProto& node) {
  const auto read = [&](const std::string& name) {
    std::string joined = name;
    std::erase(joined, '_');
    return model::int_attribute(node, name, model::int_attribute(node, joined, 0));
  };
  return {by_number<Mode>(node, "interpolation_mode", read("interpolation_mode"), kOldModes),
          by_number<Padding>(node, "padding_mode", read("padding_mode"), kPaddings),
          read_flag(node, "align_corners", read("align_corners"))};
}

/// A serialized plugin: five int64 extents, two int32 modes, a byte for align_corners, and an int32 type.
Options read_serialized(const NodeProto& node) {
  const std::string data = model::string_attribute(node, "data", "");
  if (data.size() != 53) {
    throw model::error_at(
        node, "a GridSampler's \"data\" must be 53 bytes, but is {}; export a GridSample node instead", data.size());
  }
  const auto int32_at = [&](size_t offset) {
    int32_t value = 0;
    std::memcpy(&value, data.data() + offset, sizeof value);
    return value;
  };
  return {by_number<Mode>(node, "interpolation", int32_at(40), kOldModes),
          by_number<Padding>(node, "padding", int32_at(44), kPaddings), read_flag(node, "align_corners", data[48])};
}

std::optional<Options> read_options(const NodeProto& node) {
  const std::string& op = node.op_type();
  if (op == "GridSample" && (model::is_standard(node.domain()) || node.domain() == "com.microsoft")) {
    return read_named(node);
  }
  if (op == "GridSampler" || op == "grid_sampler" || op == "GridSample3D") {
    return read_numbered(node);
  }
  if (op == "GridSampler2DTRT" || op == "GridSampler2DTRT2" || op == "GridSampler3DTRT" || op == "GridSampler3DTRT2" ||
      op == "GridSamplePlugin") {
    Options options = read_numbered(node);
    if (op == "GridSamplePlugin") {
      options.mode = by_number<Mode>(node, "mode", model::int_attribute(node, "mode", 0), kOldModes);
    }
    options.grid_layout = GridLayout::kChannelFirst;
    options.grid_range = 10;
    return options;
  }
  if (op == "TRT_PluginV2" && model::string_attribute(node, "name", "") == "GridSampler") {
    return read_serialized(node);
  }
  return std::nullopt;
}

std::unique_ptr<op::Tuned> match(const NodeProto& node) {
  std::unique_ptr<op::Tuned> tuned;
  if (op::is_plugin_node(node, GridSample::kName)) {
    auto own = std::make_unique<GridSampleNode>(Options{});
    op::read_attributes(node, own->attributes());
    op::check_status(node, own->op.validate());
    tuned = std::move(own);
  } else if (node.op_type() == "DenseWarpLayer_TRT" || op::is_plugin_node(node, DenseWarp::kName)) {
    tuned = std::make_unique<DenseWarpNode>();
    if (node.domain() == model::kPluginDomain) {
      op::read_attributes(node, tuned->attributes());
    }
  } else if (const auto options = read_options(node)) {
    tuned = std::make_unique<GridSampleNode>(*options);
    if (node.op_type() == "GridSamplePlugin") {
      op::check_attribute_names(node, {"mode", "padding_mode", "align_corners"});
    } else if (node.op_type() != "GridSample" && node.op_type() != "TRT_PluginV2") {
      op::check_attribute_names(node, {"interpolation_mode", "padding_mode", "align_corners", "interpolationmode",
                                       "paddingmode", "aligncorners"});
    }
  } else {
    return nullptr;
  }
  op::check_arity(node, 2, 1);
  return tuned;
}

}  // namespace

void register_with(plan::Registry& registry) { registry.operators.add_spelling(match); }

}  // namespace plugsmith::grid_sample
