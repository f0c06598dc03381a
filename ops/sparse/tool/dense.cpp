// Densifying, with the reshapes and transposes after it, which only change the strides that it writes at.
#include <random>

#include "base/text.h"
#include "compiler/compile.h"
#include "model/weights.h"
#include "sparse/tool/network.h"

namespace plugsmith::sparse::rewriting {
namespace {

/// Of [batch, channels, spatial...].
int64_t extent_of_axis(const Densify& op, int axis) {
  return axis == 0   ? op.batch_size
         : axis == 1 ? model::volume(op.shape) / op.lattice().cells()
                     : op.spatial_shape[axis - 2];
}

/// It cannot be done if a reshape has split an axis.
bool take_transpose(Densify& op, std::vector<int64_t> permutation) {
  std::vector<int64_t> axes(op.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  permutation = permutation.empty() ? std::vector(axes.rbegin(), axes.rend()) : permutation;
  std::vector<List> merged(op.shape.size());
  auto next = op.order.begin();
  for (size_t axis = 0; axis < op.shape.size(); ++axis) {
    int64_t extent = 1;
    for (; next != op.order.end() && (extent < op.shape[axis] || extent_of_axis(op, *next) == 1); ++next) {
      extent *= extent_of_axis(op, merged[axis].emplace_back(*next));
    }
    if (extent != op.shape[axis] || !std::ranges::is_permutation(permutation, axes)) {
      return false;
    }
  }
  const model::Extents shape = op.shape;
  op.order.clear();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    op.shape[axis] = shape[permutation[axis]];
    std::ranges::copy(merged[permutation[axis]], std::back_inserter(op.order));
  }
  return true;
}

bool take_layout(Densify& op, const model::Site& site) {
  if (model::is_standard(*site.node, "Transpose")) {
    return take_transpose(op, model::ints_attribute(*site.node, "perm"));
  }
  const model::Type& result = site.output(0).type;
  if (!model::is_reshaping(*site.node) || result.rank().value_or(kMaxRank + 1) > kMaxRank ||
      result.has_dynamic_extent() || model::volume(result.extents()) != model::volume(op.shape)) {
    return false;
  }
  op.shape = result.extents();
  return true;
}

/// Exporters spell a site's cell in many ways. This runs the nodes that compute it on a few sites, and sees what they
/// do.
class ScatterProbe {
 public:
  ScatterProbe(const Network& network, size_t site) : network_(network), scatter_(network.node(site)) {
    model::import_opset(region_.opsets, "", network.scope.site(site).opset);
  }

  std::optional<std::pair<Rows, Densify>> run() {
    const std::string* features = &scatter_.input(2);
    while (!is_whole(*features) && is_made_by(*features, "Reshape")) {
      features = &network_.scope.find(*features).producer->input(0);
    }
    const model::Extents extents = network_.scope.find(*features).type.extents();
    if (!is_whole(*features) || extents.size() != 2 || extents[1] < 1) {
      return std::nullopt;
    }
    const Rows rows = *network_.find_rows(*features);
    sites_ = rows.sites;
    choose_sites();
    const std::optional<model::Extents> shape = sites_->grid.empty() ? std::nullopt : shape_of_zeros();
    const auto updates = shape ? evaluate(scatter_.input(2)) : std::nullopt;
    const auto places = updates ? evaluate(scatter_.input(1)) : std::nullopt;
    if (!shape || !updates || !places || updates->extents != model::Extents{kSites, extents[1]} || shape->size() < 2 ||
        shape->back() != extents[1]) {
      return std::nullopt;
    }
    const auto cells = cells_of(*places, *shape);
    const auto op = cells ? explain(*cells, *shape) : std::nullopt;
    return op ? std::optional(std::pair(rows, *op)) : std::nullopt;
  }

 private:
  static constexpr int64_t kSites = 13;

  bool is_whole(const std::string& name) const {
    return network_.find_rows(name) != nullptr && network_.find_rows(name)->is_whole;
  }

  bool is_made_by(const std::string& name, std::string_view op_type) const {
    const onnx::NodeProto* producer = network_.scope.find(name).producer;
    return producer != nullptr && model::is_standard(*producer, op_type) && producer->input_size() > 0;
  }

  int64_t extent_of_column(int64_t column) const { return column == 0 ? sites_->batch : sites_->grid[column - 1]; }

  /// The origin, one step along each axis, and random sites.
  void choose_sites() {
    const int64_t columns = std::ssize(sites_->grid) + 1;
    indices_ = model::Array::zeros(onnx::TensorProto::INT32, {kSites, columns});
    std::mt19937 random(1);
    for (int64_t at = columns; at < indices_.size(); ++at) {
      const int64_t step = at / columns - 1;
      const int64_t extent = extent_of_column(at % columns);
      indices_.set(at, static_cast<double>((step >= columns ? random() : step == at % columns ? 1 : 0) % extent));
    }
  }

  void provide(const std::string& name, model::Array values) {
    region_.add_input(name, model::tensor_type(values.element, values.extents));
    inputs_.push_back(std::move(values));
  }

  /// Adds the nodes that a tensor comes from. Features are zeros, so they can only give their shape.
  bool collect(const std::string& name, bool takes_features) {
    static const std::vector<std::string> steps = split(
        "Add Cast Concat ConstantOfShape Equal Expand Gather Identity Mul ReduceSum Reshape Shape Slice Split Squeeze "
        "Sub Tile Transpose Unsqueeze Where",
        ' ');
    const model::Scope::Tensor& tensor = network_.scope.find(name);
    const bool is_features = is_whole(name) && network_.find_rows(name)->sites == sites_;
    if (is_features && (!takes_features || tensor.type.rank() != 2 || tensor.type.extents()[1] < 0)) {
      return false;
    }
    if (name.empty() || !collected_.insert(name).second) {
      return true;
    }
    if (network_.find_sites(name) == sites_) {
      provide(name, indices_.converted(tensor.type.element() == onnx::TensorProto::INT64 ? onnx::TensorProto::INT64
                                                                                         : onnx::TensorProto::INT32));
    } else if (is_features) {
      provide(name, model::Array::zeros(onnx::TensorProto::FLOAT, {kSites, tensor.type.extents()[1]}));
    } else if (const auto values = tensor.small_values()) {
      *region_.nodes.Add() = model::make_constant(name, *values);
    } else {
      const bool passes_features = is_made_by(name, "Shape") || (takes_features && is_made_by(name, "Reshape"));
      if (std::ranges::none_of(steps, [&](const std::string& step) { return is_made_by(name, step); }) ||
          !std::ranges::all_of(tensor.producer->input(),
                               [&](const auto& input) { return collect(input, passes_features); })) {
        return false;
      }
      collected_.insert(tensor.producer->output().begin(), tensor.producer->output().end());
      *region_.nodes.Add() = *tensor.producer;
    }
    return true;
  }

  std::optional<model::Array> evaluate(const std::string& name) {
    if (!collect(name, name == scatter_.input(2))) {
      return std::nullopt;
    }
    compiler::Region region = region_;
    *region.nodes.Add() = model::make_node("Identity", {name}, {name + " probed"});
    region.add_output(name + " probed");
    try {
      return compiler::interpret(region, inputs_).at(0);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// Nothing unless the scatter's data is all zeros.
  std::optional<model::Extents> shape_of_zeros() {
    const auto is_zero = [](const std::optional<model::Array>& values) {
      return values && values->bytes.find_first_not_of('\0') == std::string::npos;
    };
    const std::string& data = scatter_.input(0);
    if (const auto values = network_.values_of(data)) {
      return is_zero(values) ? std::optional(values->extents) : std::nullopt;
    }
    if (!is_made_by(data, "ConstantOfShape") && !is_made_by(data, "Expand")) {
      return std::nullopt;
    }
    const onnx::NodeProto& maker = *network_.scope.find(data).producer;
    const onnx::AttributeProto* fill = model::find_attribute(maker, "value");
    const auto value = maker.op_type() == "Expand" ? network_.scope.find(maker.input(0)).small_values()
                       : fill != nullptr           ? model::read_tensor(fill->t(), {})
                                                   : model::Array::zeros(onnx::TensorProto::FLOAT, {1});
    const auto shape = value && is_zero(value) && value->size() == 1 ? evaluate(*maker.input().rbegin()) : std::nullopt;
    return shape ? std::optional(shape->integers()) : std::nullopt;
  }

  /// The row of the result, as [cells, channels], that each site goes to.
  std::optional<std::vector<int64_t>> cells_of(const model::Array& places, const model::Extents& shape) const {
    const bool is_nd = scatter_.op_type() == "ScatterND";
    const int64_t columns = is_nd ? std::ssize(shape) - 1 : shape.back();
    if (places.extents != model::Extents{kSites, columns} ||
        (!is_nd && (shape.size() != 2 || model::int_attribute(scatter_, "axis", 0) % 2 != 0))) {
      return std::nullopt;
    }
    std::vector<int64_t> cells(kSites);
    for (int64_t at = 0; at < places.size(); ++at) {
      int64_t& cell = cells[at / columns];
      if (!is_nd && at % columns > 0 && cell != places.integer(at)) {
        return std::nullopt;
      }
      cell = (is_nd ? cell * shape[at % columns] : 0) + places.integer(at);
    }
    return cells;
  }

  /// The order of axes in which the cells are counted, if there is one.
  std::optional<Densify> explain(const std::vector<int64_t>& cells, const model::Extents& shape) const {
    List columns(sites_->grid.size() + 1);
    std::iota(columns.begin(), columns.end(), 0);
    std::ranges::stable_sort(columns, std::greater(), [&](int column) { return cells[column + 1]; });
    for (int64_t site = 0; site < kSites; ++site) {
      int64_t cell = 0;
      for (const int column : columns) {
        cell = cell * extent_of_column(column) + indices_.integer(site * std::ssize(columns) + column);
      }
      if (cell != cells[site]) {
        return std::nullopt;
      }
    }
    Densify op{{}, sites_->batch, sites_->grid, {}, shape};
    for (int column : columns) {
      op.order.push_back(column == 0 ? 0 : column + 1);
    }
    op.order.push_back(1);
    return op.validate().ok() && extent_of_axis(op, 1) == shape.back() ? std::optional(op) : std::nullopt;
  }

  const Network& network_;
  const onnx::NodeProto& scatter_;
  const SiteSet* sites_ = nullptr;
  model::Array indices_;
  compiler::Region region_;
  std::vector<model::Array> inputs_;
  std::set<std::string> collected_;
};

}  // namespace

void fuse_densify(Network& network, size_t site, const Rows& rows, Densify op) {
  std::string output = network.node(site).output(0);
  for (auto reader = network.fusible_reader(output); reader && take_layout(op, network.scope.site(*reader));
       reader = network.fusible_reader(output)) {
    output = network.node(*reader).output(0);
    network.remove(*reader);
  }
  network.add(site, model::label_of(network.node(site)), op, {rows.name, rows.sites->indices, rows.sites->count},
              {output});
  network.remove(site);
}

bool fuse_scatter(Network& network, size_t site) {
  const onnx::NodeProto& node = network.node(site);
  const bool is_scatter = model::is_standard(node, "ScatterND") || model::is_standard(node, "ScatterElements") ||
                          model::is_standard(node, "Scatter");
  if (!is_scatter || node.input_size() != 3 || model::string_attribute(node, "reduction", "none") != "none") {
    return false;
  }
  const auto found = ScatterProbe(network, site).run();
  if (found) {
    fuse_densify(network, site, found->first, found->second);
  }
  return found.has_value();
}

}  // namespace plugsmith::sparse::rewriting
