#include "sparse/tool/dialects.h"

#include <map>
#include <span>

#include "base/text.h"
#include "operator/tuned_support.h"

namespace plugsmith::sparse {
namespace {

using onnx::NodeProto;
using op::check_status;

// The vendors' own
constexpr int64_t kDefaultBound = 150'000;
constexpr int32_t kAutowareBound = 256'000;

// The attributes of both dialects
constexpr std::string_view kRead =
    "act_alpha act_type activation batch_size dilation dims format groups input_spatial_shape inverse kernel_size "
    "ksize out_padding output_bound output_layout output_padding output_precision output_scale output_shape "
    "output_spatial_shape padding precision rulebook spatial_shape stride subm transpose transposed";

/// These repeat what the tensors say, choose among the vendor's kernels, or matter only to forms that are refused.
constexpr std::string_view kWithoutEffect =
    "act_beta algo do_sort fixed_launch_points fp32_accum in_channels input0_dynamic_range input1_dynamic_range "
    "input_dynamic_range input_shape is_subm is_train ndim out_channels output_add_scale plugin_namespace "
    "plugin_version weight_dynamic_ranges";

void expect_text(const NodeProto& node, const char* name, const std::vector<std::string>& allowed, const char* remedy) {
  const std::string given = model::string_attribute(node, name, allowed[0]);
  if (std::ranges::count(allowed, given) == 0) {
    throw model::error_at(node, "\"{}\" must be \"{}\", but is {}; {}", name, fmt::join(allowed, "\" or \""),
                          quote(given), remedy);
  }
}

int32_t narrow(const NodeProto& node, const char* name, int64_t value, int32_t least) {
  if (value < least || value > kLargestExtent) {
    check_status(node, Status::error("attribute \"", name, "\" must be from ", least, " to 2^30, but has ", value));
  }
  return static_cast<int32_t>(value);
}

List list_of(const NodeProto& node, const char* name, int32_t least, const List& fallback = {}) {
  List list;
  for (int64_t value : model::ints_attribute(node, name)) {
    list.push_back(narrow(node, name, value, least));
  }
  return list.empty() ? fallback : list;
}

/// With a number for each axis. Without a fallback, it is required.
List axes_of(const NodeProto& node, const char* name, size_t rank, int32_t least, std::optional<int32_t> fallback) {
  List list = list_of(node, name, least, fallback ? List(rank, *fallback) : List());
  check_status(node, check_list(name, list, rank, least));
  return list;
}

bool flag_of(const NodeProto& node, const char* name) { return model::int_attribute(node, name, 0) != 0; }

/// The names that the two dialects differ in.
struct Spelling {
  const char* size;
  const char* transposed;
  const char* extra_padding;
};

/// As spconv sizes it, which leaves dilation out of a transposed layer's grid.
List resampled_grid(const NodeProto& node, const MapOperator& map, const List& extra) {
  List grid;
  const WindowLists& window = map.window;
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    const int64_t padded = 2 * int64_t{window.padding[axis]};
    const int64_t room = map.input_shape[axis] + padded - int64_t{window.size[axis] - 1} * window.dilation[axis] - 1;
    const int64_t extent = map.transposed ? int64_t{map.input_shape[axis] - 1} * window.stride[axis] - padded +
                                                window.size[axis] + extra[axis]
                                          : evaluate(DimOp::kFloorDivide, room, window.stride[axis]) + 1;
    if (extent < 1 || extent > kLargestExtent) {
      check_status(node,
                   Status::error("the output's grid must have 1 to 2^30 cells on axis ", axis, ", but has ", extent));
    }
    grid.push_back(static_cast<int32_t>(extent));
  }
  return grid;
}

Geometry read_geometry(const NodeProto& node, const Spelling& names, int32_t batch, const List& grid) {
  const size_t rank = grid.size();
  Geometry geometry;
  MapOperator& map = geometry.map;
  map.batch_size = batch;
  map.input_shape = map.output_shape = grid;
  const List size = axes_of(node, names.size, rank, 1, std::nullopt);
  const List dilation = axes_of(node, "dilation", rank, 1, 1);
  if (flag_of(node, "subm")) {
    map.window = WindowLists::centred(size, dilation);
  } else {
    geometry.kind = Geometry::kResampling;
    map.window = {size, axes_of(node, "stride", rank, 1, 1), axes_of(node, "padding", rank, 0, 0), dilation};
    map.transposed = flag_of(node, names.transposed);
    map.output_shape = resampled_grid(node, map, axes_of(node, names.extra_padding, rank, 0, 0));
  }
  check_status(node, map.validate());
  return geometry;
}

}  // namespace

Role role_of(const NodeProto& node) {
  static const std::map<std::string, Role> roles = {{"SparseConvolution", Role::kConvolution},
                                                    {"SparseMaxPool", Role::kMaxPool},
                                                    {"ScatterDense", Role::kScatterDense},
                                                    {"GetIndicePairsImplicitGemm", Role::kPairs},
                                                    {"GetIndicePairs", Role::kPairs},
                                                    {"ImplicitGemm", Role::kGemm},
                                                    {"IndiceConv", Role::kGemm}};
  const auto found = roles.find(node.op_type());
  return found != roles.end() ? found->second : Role::kOther;
}

Geometry geometry_of_layer(const NodeProto& node, int32_t batch, const List& grid) {
  const List own = list_of(node, "input_spatial_shape", 1, grid);
  if (!grid.empty() && own != grid) {
    throw model::error_at(
        node, "its input is on the grid {}, but \"input_spatial_shape\" is {}; correct it in the export", grid, own);
  }
  check_status(node, check_lattice("input_spatial_shape", batch, own));
  if (const int64_t groups = model::int_attribute(node, "groups", 1); groups != 1) {
    throw model::error_at(node, "\"groups\" must be 1, but is {}; export the weights as one block-diagonal matrix",
                          groups);
  }
  if (flag_of(node, "inverse")) {
    Geometry geometry{Geometry::kInverse, {}};
    geometry.map.window.size = axes_of(node, "kernel_size", own.size(), 1, std::nullopt);
    return geometry;
  }
  Geometry geometry = read_geometry(node, {"kernel_size", "transposed", "output_padding"}, batch, own);
  MapOperator& map = geometry.map;
  const List declared = list_of(node, "output_spatial_shape", 1, map.output_shape);
  if (declared != map.output_shape && !map.transposed) {
    throw model::error_at(node,
                          "its output is on the grid {}, but \"output_spatial_shape\" is {}; correct it in the export",
                          map.output_shape, declared);
  }
  map.output_shape = declared;
  check_status(node, map.validate());
  if (map.taps() == 1 && declared == own && map.window.stride == List(own.size(), 1) &&
      map.window.padding == List(own.size(), 0)) {
    geometry.kind = Geometry::kSubmanifold;  // As in spconv, it keeps its input's rows.
  }
  if (geometry.kind == Geometry::kResampling) {
    geometry.capacity = narrow(node, "output_bound", model::int_attribute(node, "output_bound", kDefaultBound), 1);
  }
  return geometry;
}

Geometry geometry_of_pairs(const NodeProto& node) {
  const int32_t batch = narrow(node, "batch_size", model::int_attribute(node, "batch_size", 1), 1);
  const List grid = list_of(node, "spatial_shape", 1);
  check_status(node, check_lattice("spatial_shape", batch, grid));
  Geometry geometry = read_geometry(node, {"ksize", "transpose", "out_padding"}, batch, grid);
  geometry.capacity = kAutowareBound;
  return geometry;
}

Conv convolution_of(const NodeProto& node) {
  static const std::vector<std::string> names = {"None", "ReLU", "Sigmoid", "LeakyReLU"};
  const std::string name = model::string_attribute(node, "activation", names[0]);
  const int64_t number = model::int_attribute(node, "act_type", std::ranges::find(names, name) - names.begin());
  if (number < 0 || number >= std::ssize(names)) {
    throw model::error_at(node, "the activation must be one of {}, but is {}; export it as a node of its own",
                          quote_all(names), name != names[0] ? quote(name) : fmt::format("number {}", number));
  }
  const auto activation = static_cast<Activation>(number);
  if (activation == Activation::kLeakyRelu && model::find_attribute(node, "act_alpha") == nullptr) {
    throw model::error_at(node, "its LeakyReLU needs a slope, but it has no \"act_alpha\"; add that attribute");
  }
  return {{}, activation, model::float_attribute(node, "act_alpha", 0.01F)};
}

Densify densify_of(const NodeProto& node, const List& grid) {
  Densify op{{}, 1, list_of(node, "input_spatial_shape", 1, grid), {}, model::ints_attribute(node, "output_shape")};
  if ((!grid.empty() && op.spatial_shape != grid) || op.shape.size() < 2 ||
      !std::ranges::equal(op.spatial_shape, std::span(op.shape).subspan(2))) {
    throw model::error_at(node,
                          "its input is on the grid {}, which \"input_spatial_shape\" must be and \"output_shape\" "
                          "must end in, but they are {} and {}; correct them in the export",
                          grid.empty() ? op.spatial_shape : grid, op.spatial_shape, op.shape);
  }
  op.batch_size = narrow(node, "output_shape", op.shape[0], 1);
  op.order.resize(op.shape.size());
  std::iota(op.order.begin(), op.order.end(), 0);
  check_status(node, op.validate());
  return op;
}

void check_attributes(const NodeProto& node) {
  static const std::vector<std::string> known = split(std::string(kRead) + " " + std::string(kWithoutEffect), ' ');
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (std::ranges::count(known, attribute.name()) == 0) {
      throw model::error_at(node, "its attribute {} is unknown, and may change the result; remove it if it does not",
                            quote(attribute.name()));
    }
  }
  constexpr const char* kUnquantized = "export the model before it is quantized";
  expect_text(node, "precision", {"fp16"}, kUnquantized);
  expect_text(node, "output_precision", {"fp16"}, kUnquantized);
  expect_text(node, "output_layout", {"NCHW"}, "export it with that, and a Transpose after it if you need one");
  expect_text(node, "format", {"xyz", "zyx"}, "check the export");  // It only names the grid's axes.
  if (const float scale = model::float_attribute(node, "output_scale", 1); scale != 1) {
    throw model::error_at(node, "\"output_scale\" must be 1, but is {}; {}", scale, kUnquantized);
  }
}

}  // namespace plugsmith::sparse
