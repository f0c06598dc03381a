#include "sparse/tool/nodes.h"

#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plugsmith/tensorrt/plugin.h"
#include "sparse/tool/reference.h"

namespace plugsmith::sparse {
namespace {

using model::Array;
using model::Type;
using Proto = onnx::TensorProto;

/// Invents inputs. Each tensor of sites has a few rows beyond its count.
class Sampler {
 public:
  Sampler(const std::vector<Type>& types, const op::Recipe& recipe, std::mt19937& random)
      : types_(types), rows_(recipe.extents[0]), reach_(recipe.extents[1]), scale_(recipe.scale), random_(random) {}

  Arrays operator()(const LookUp& op) {
    const Array sources = sites(op.input_lattice());
    return {sources, count(), op.input_shape == op.output_shape ? sources : sites(op.output_lattice()), count()};
  }

  Arrays operator()(const Resample& op) { return {sites(op.input_lattice()), count()}; }

  Arrays operator()(const Conv& op) {
    const int64_t outputs = extent(4, 1, 7);
    Arrays inputs = (*this)(MaxPool());
    Array weights = values(3, {outputs, inputs[1].extents[0], inputs[0].extents[1]});
    if (!op.packed && !types_[3].has_dynamic_extent() && model::volume(types_[3].extents()) == weights.size()) {
      weights.extents = types_[3].extents();
    }
    inputs.push_back(op.packed ? pack(weights) : weights);
    inputs.push_back(values(4, {2, outputs}));
    if (op.residual) {
      inputs.push_back(values(5, {rows_, outputs}));
    }
    return inputs;
  }

  Arrays operator()(const MaxPool& /*op*/) {
    Array map = Array::zeros(Proto::INT32, {extent(1, 0, 27), rows_});
    for (int64_t entry = 0, size = map.size(); entry < size; ++entry) {
      map.set(entry, random_() % 3 == 0 ? static_cast<double>(random_() % rows_) : -1);
    }
    return {values(0, {rows_, extent(0, 1, 5)}), map, count()};
  }

  Arrays operator()(const Densify& op) {
    return {values(0, {rows_, model::volume(op.shape) / op.lattice().cells()}), sites(op.lattice()), count()};
  }

  Arrays operator()(const Trim& op) {
    Arrays inputs = {values(0, {rows_, extent(0, 1, 3)}), count()};
    if (op.follows) {
      inputs.push_back(values(2, {inputs[1].integer(0), extent(2, 1, 4)}));
    }
    return inputs;
  }

 private:
  int64_t extent(size_t input, size_t axis, int64_t fallback) const {
    const model::Extents extents = types_[input].extents();
    return axis < extents.size() && extents[axis] > 0 ? extents[axis] : fallback;
  }

  Array count() const { return model::integer_array({1}, {rows_ - 2}, Proto::INT32); }

  /// Close together, so that they are neighbours and some repeat. They crowd the far corner, and a few lie beyond it.
  Array sites(const Lattice& lattice) {
    Array indices = Array::zeros(Proto::INT32, {rows_, lattice.rank + 1});
    for (int64_t at = 0, size = indices.size(); at < size; ++at) {
      const int64_t column = at % (lattice.rank + 1);
      const int32_t limit = column == 0 ? lattice.batch : lattice.extents[column - 1 + kAxes - lattice.rank];
      const auto back = static_cast<int32_t>(random_() % std::min<int64_t>(limit, column == 0 ? 2 : reach_));
      indices.set(at, random_() % 50 == 0 ? limit : limit - 1 - back);
    }
    return indices;
  }

  Array values(size_t input, const model::Extents& extents) {
    const model::Element element = types_[input].element();
    Array array = Array::zeros(element != Proto::UNDEFINED ? element : Proto::FLOAT, extents);
    std::uniform_real_distribution<double> uniform(-1, 1);
    for (int64_t at = 0, size = array.size(); at < size; ++at) {
      array.set(at, uniform(random_) * (element == Proto::INT32 ? 100 : input == 3 ? 1 : scale_));
    }
    return array;
  }

  const std::vector<Type>& types_;
  int64_t rows_;
  int64_t reach_;
  double scale_;
  std::mt19937& random_;
};

/// Keeps the start of the first axis or of the second.
void shorten(Array& array, int axis, const Array& count) {
  const auto line_bytes = [&] {
    return model::volume({array.extents.begin() + axis, array.extents.end()}) * model::size_of(array.element);
  };
  const size_t pitch = line_bytes();
  array.extents[axis] = counted(count, array.extents[axis]);
  std::string bytes;
  for (int64_t line = 0; line < (axis == 0 ? 1 : array.extents[0]); ++line) {
    bytes.append(array.bytes, line * pitch, line_bytes());
  }
  array.bytes = std::move(bytes);
}

template <class Op>
class SparseNode final : public op::TunedAs<Op> {
 public:
  explicit SparseNode(const char* type) : type_(type) {}

  op::PluginType plugin() const override { return {Op::kName, Op::kVersion, "sparse", type_}; }
  std::optional<std::string> adapt(const std::vector<Type>& /*inputs*/) override { return std::nullopt; }
  std::optional<onnx::FunctionProto> definition(int /*opset*/, const std::vector<Type>& /*inputs*/) const override {
    return std::nullopt;
  }

  /// The rows, and how far from the corner the sites lie.
  std::vector<model::Extents> sample_extents(const std::vector<Type>& /*inputs*/) const override {
    return {{13, 5}, {70, 5}, {3, 1}, {std::is_same_v<Op, Conv> ? 270 : 1100, 16}};
  }
  Arrays sample(const std::vector<Type>& inputs, const op::Recipe& recipe, std::mt19937& random) const override {
    return Sampler(inputs, recipe, random)(this->op);
  }
  bool undefined_for(const Arrays& /*inputs*/) const override { return true; }
  Arrays reference(const Arrays& inputs) const override { return reference_of(this->op, inputs); }
  bool has_spare_rows() const override { return true; }

  void drop_spare_rows(const op::Tuned::Fetch& input, Arrays& outputs) const override {
    if constexpr (std::is_same_v<Op, LookUp>) {
      shorten(outputs[0], 1, input(3));
    } else if constexpr (std::is_same_v<Op, Resample>) {
      shorten(outputs[0], 0, outputs[1]);
      std::for_each(outputs.begin() + 3, outputs.end(), [&](Array& map) { shorten(map, 1, outputs[1]); });
    } else if constexpr (std::is_same_v<Op, Conv> || std::is_same_v<Op, MaxPool>) {
      shorten(outputs[0], 0, input(2));
    } else if constexpr (std::is_same_v<Op, Trim>) {
      shorten(outputs[0], 0, input(1));
    }
  }

  std::optional<std::string> overflow(const op::Tuned::Fetch& output) const override {
    if constexpr (std::is_same_v<Op, Resample>) {
      if (output(2).integer(0) != 0) {
        return fmt::format(
            "it gives more sites than its capacity, {}, so the last were dropped; build with a larger "
            "--capacity",
            this->op.capacity);
      }
    }
    return std::nullopt;
  }

 private:
  const char* type_;
};

template <class Op>
std::unique_ptr<op::Tuned> read_as(const onnx::NodeProto& node, const char* type) {
  if (!op::is_plugin_node(node, Op::kName)) {
    return nullptr;
  }
  auto tuned = std::make_unique<SparseNode<Op>>(type);
  op::read_attributes(node, tuned->attributes());
  op::check_status(node, tuned->op.validate());
  const Signature signature = tuned->signatures().front();
  const int64_t outputs = std::ssize(signature.outputs) + model::int_attribute(node, tensorrt::kScratchField, 0);
  if (node.input_size() != std::ssize(signature.inputs) || node.output_size() != outputs) {
    throw model::error_at(node, "expected {} inputs and {} outputs, but it has {} and {}; check the export",
                          signature.inputs.size(), outputs, node.input_size(), node.output_size());
  }
  return tuned;
}

}  // namespace

std::unique_ptr<op::Tuned> match(const onnx::NodeProto& node) {
  for (const auto& [read, type] : {std::pair(&read_as<LookUp>, "LookUp"),
                                   {&read_as<Resample>, "Resample"},
                                   {&read_as<Conv>, "Conv"},
                                   {&read_as<MaxPool>, "MaxPool"},
                                   {&read_as<Densify>, "Densify"},
                                   {&read_as<Trim>, "Trim"}}) {
    if (auto tuned = read(node, type)) {
      return tuned;
    }
  }
  return nullptr;
}

}  // namespace plugsmith::sparse
