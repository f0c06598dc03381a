#include "checks/whole_model/perturbation.h"

#include <onnx/defs/attr_proto_util.h>

#include <random>

#include "checks/oracle/rounding.h"
#include "model/definitions.h"
#include "model/functions.h"
#include "operator/tuned_support.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

bool picks_by_order(const onnx::NodeProto& node) {
  return is_one_of(node, "ArgMax ArgMin Hardmax NonMaxSuppression TopK") ||
         (node.op_type() == "MaxPool" && model::has_output(node, 1));
}

/// Whether the node only moves, selects or tests values, which every implementation does alike.
bool is_exact(const onnx::NodeProto& node) {
  return (never_rounds(node) && !picks_by_order(node)) || node.op_type() == "Dropout" ||
         node.op_type().find("Sequence") != std::string::npos || !model::subgraphs_of(node).empty();
}

/// Exporters compute sizes in floating point, and count on the result being exact.
bool may_compute_size(const model::Site& site) {
  return site.output(0).is_static &&
         is_one_of(*site.node, "Add Div Mod Mul Pow Reciprocal ReduceProd ReduceSum Sqrt Sub");
}

bool is_product(const onnx::NodeProto& node) {
  return is_one_of(node, "Attention Conv ConvTranspose DeformConv Einsum Gemm GRU LSTM MatMul RNN STFT");
}

/// How many terms each of a product's results sums, or 0 if that is not known.
int64_t count_terms(const model::Site& site) {
  const model::Extents second = site.input(1).type.extents();
  if (second.size() < 2) {
    return 0;
  }
  if (is_one_of(*site.node, "Conv ConvTranspose")) {
    const int64_t outputs = second[site.node->op_type() == "Conv" ? 0 : 1];
    return std::ranges::min(second) > 0 ? model::volume(second) / outputs : 0;
  }
  const int64_t terms = second.end()[model::int_attribute(*site.node, "transB", 0) != 0 ? -1 : -2];
  return is_one_of(*site.node, "Gemm MatMul") ? std::max<int64_t>(terms, 0) : 0;
}

bool quantizes(const onnx::NodeProto& node) {
  return node.op_type().starts_with("QLinear") ||
         is_one_of(node, "DynamicQuantizeLinear DynamicQuantizeMatMul QGemm QuantizeLinear");
}

/// The largest relative error: a step of a 16-bit type, and eight of a wider one, whose sums are long. Any error
/// before a quantization moves a few values by a whole step, and a larger one shows that in few runs.
double error_of(const onnx::NodeProto& node, model::Element element, Precision precision) {
  if (quantizes(node) && element == Proto::FLOAT && storage_of(precision) == Proto::FLOAT) {
    return 0x1p-12;
  }
  if (element == Proto::FLOAT) {
    element = precision == Precision::kTf32 && is_product(node) ? Proto::FLOAT16 : storage_of(precision);
  }
  switch (element) {
    case Proto::BFLOAT16: return 0x1p-7;
    case Proto::FLOAT16: return 0x1p-10;
    case Proto::FLOAT: return 0x1p-20;
    default: return 0x1p-49;
  }
}

bool is_perturbed(const model::Site& site, int input) {
  const onnx::NodeProto& node = *site.node;
  const model::Scope::Tensor& tensor = site.input(input);
  const bool is_exponent = node.op_type() == "Pow" && input == 1;
  const bool is_parameter = tensor.is_constant && tensor.type.rank().value_or(0) <= 1 && !is_product(node) &&
                            (picks_by_order(node) || model::find_schema(node, site.opset) == nullptr) &&
                            node.domain() != "com.microsoft";  // A reference may need such an input as a constant.
  return model::is_float(tensor.type.element()) && model::size_of(tensor.type.element()) >= 2 && !is_exponent &&
         !is_parameter && !model::is_shape_operand(node, input);
}

class Perturber {
 public:
  Perturber(model::Graph& graph, Precision precision, int seed)
      : graph_(graph),
        opset_(model::opset_of(graph.model().proto.opset_import(), "")),
        precision_(precision),
        seeds_(seed) {}

  void perturb(size_t site, int input, model::Element element) {
    onnx::NodeProto& node = graph_.edit(site);
    const model::Element wide = element == Proto::DOUBLE ? Proto::DOUBLE : Proto::FLOAT;
    const auto error = static_cast<float>(error_of(node, element, precision_));
    const std::string operand = cast(site, node.input(input), element, wide);
    std::string moved = graph_.add(site, "Mul", {operand, draw(site, operand, wide, error, 1)});
    if (picks_by_order(node) || node.op_type() == "Div") {  // A factor leaves zeros tied, and 0 / 0 as it is.
      const float least = element == Proto::FLOAT16 ? 0x1p-22F : 0x1p-100F;
      moved = graph_.add(site, "Add", {moved, draw(site, operand, wide, least)});
    }
    if (interpolates(node)) {
      const std::string extents = graph_.add_cast(site, graph_.add(site, "Shape", {operand}), wide);
      const std::string unit = graph_.add(site, "Mul", {largest(site, extents), largest(site, operand)});
      moved = graph_.add(site, "Add",
                         {moved, graph_.add(site, "Mul", {draw(site, operand, wide, kErrorOfUnit / 2), unit})});
    }
    node.set_input(input, cast(site, moved, wide, element));
  }

  void perturb_float32_result(size_t site) {
    std::string& output = *graph_.edit(site).mutable_output(0);
    const std::string name = std::exchange(output, graph_.tensor_names.fresh(output + "_exact"));
    const std::string exact = output;
    graph_.add(site, model::make_node("Add", {exact, draw(site, exact, Proto::FLOAT, kErrorOfUnit)}, {name}));
  }

  /// TensorRT may keep a product's running sum in float16, which tensor cores round after each 16 terms. Those errors
  /// add up to a share of the result that grows with the root of their number.
  void perturb_running_sum(size_t site, model::Element element, int64_t terms) {
    const auto error = static_cast<float>(0x1p-12 * std::sqrt(static_cast<double>(terms) / 16));
    change_result(site, element, Proto::FLOAT, [&](const std::string& exact) {
      return graph_.add(site, "Mul", {exact, draw(site, exact, Proto::FLOAT, error, 1)});
    });
  }

  /// A transform's errors are a share of its largest result, also where a bin or its imaginary part should be 0.
  void perturb_transform(size_t site, model::Element element) {
    const auto error = static_cast<float>(error_of(graph_.node(site), element, precision_));
    change_result(site, element, Proto::DOUBLE, [&](const std::string& exact) {
      const std::string noise =
          graph_.add(site, "Mul", {draw(site, exact, Proto::DOUBLE, error), largest(site, exact)});
      return graph_.add(site, "Add", {exact, noise});
    });
  }

 private:
  /// ONNX Runtime would copy the tensor for a Cast to its own type.
  std::string cast(size_t site, const std::string& values, model::Element from, model::Element to) {
    return from == to ? values : graph_.add_cast(site, values, to);
  }

  /// Puts `change(result)` in the place of the node's result, computing in the type `wide`.
  template <class Change>
  void change_result(size_t site, model::Element element, model::Element wide, Change change) {
    const std::string name = graph_.node(site).output(0);
    const std::string changed = change(cast(site, graph_.divert_output(site, 0, "_exact"), element, wide));
    graph_.add(site, model::make_node("Identity", {cast(site, changed, wide, element)}, {name}));
  }

  /// Values within `reach` of `centre`, in the shape of `like`. Drawing takes far longer than most operators, so the
  /// values repeat, with a prime period.
  std::string draw(size_t site, const std::string& like, model::Element element, float reach, double centre = 0) {
    const auto draw_around = [&](const std::string& part) {
      return graph_.add(site, "Add", {draw_each(site, part, element, reach), scalar(site, element, centre)});
    };
    constexpr int64_t kPeriod = 65521;
    constexpr int kFirstWithAllowZero = 14;
    if (opset_ < kFirstWithAllowZero) {
      return draw_around(like);
    }
    const auto vector = [&](int64_t value) { return graph_.add_constant(site, model::integer_array({1}, {value})); };
    const std::string size = graph_.add(site, "Reshape", {graph_.add(site, "Size", {like}), vector(1)});
    const std::string repeats = graph_.add(site, "Add", {graph_.add(site, "Div", {size, vector(kPeriod)}), vector(1)});
    const std::string length = graph_.add(site, "Min", {size, vector(kPeriod)});
    const std::string period = graph_.add_cast(site, graph_.add(site, "ConstantOfShape", {length}), element);
    const std::string tiled = graph_.add(site, "Tile", {draw_around(period), repeats});
    return reshape_like(site, graph_.add(site, "Slice", {tiled, vector(0), size}), like);
  }

  /// Where ONNX Runtime lacks the random operators, each value is a hash of its position.
  std::string draw_each(size_t site, const std::string& like, model::Element element, float reach) {
    constexpr int kFirstWithoutRandom = 22;
    const auto seed = static_cast<float>(seeds_() >> 8);
    if (opset_ < kFirstWithoutRandom) {
      return graph_.add(
          site, "RandomUniformLike", {like},
          {onnx::MakeAttribute("low", -reach), onnx::MakeAttribute("high", reach), onnx::MakeAttribute("seed", seed)});
    }
    const auto times = [&](const std::string& values, double factor) {
      return graph_.add(site, "Mul", {values, scalar(site, Proto::FLOAT, factor)});
    };
    const std::string one = scalar(site, Proto::INT64, 1);
    const std::string end = graph_.add(site, "Add", {graph_.add(site, "Size", {like}), one});
    const std::string positions = graph_.add_cast(site, graph_.add(site, "Range", {one, end, one}), Proto::FLOAT);
    const std::string wave = graph_.add(site, "Sin", {times(positions, 1 + seed * 0x1p-24)});
    const std::string hash = times(graph_.add(site, "Sin", {times(wave, 1e4)}), reach);
    return reshape_like(site, graph_.add_cast(site, hash, element), like);
  }

  std::string reshape_like(size_t site, const std::string& values, const std::string& like) {
    return graph_.add(site, "Reshape", {values, graph_.add(site, "Shape", {like})},
                      {onnx::MakeAttribute("allowzero", int64_t{1})});
  }

  std::string largest(size_t site, const std::string& values) {
    return graph_.add(site, "ReduceMax", {graph_.add(site, "Abs", {values})});
  }

  std::string scalar(size_t site, model::Element element, double value) {
    return graph_.add_constant(site, op::array_of({}, {value}).converted(element));
  }

  model::Graph& graph_;
  int opset_;
  Precision precision_;
  std::mt19937 seeds_;
};

}  // namespace

model::Element storage_of(Precision precision) {
  switch (precision) {
    case Precision::kFloat16: return Proto::FLOAT16;
    case Precision::kBfloat16: return Proto::BFLOAT16;
    default: return Proto::FLOAT;
  }
}

void perturb(model::Model& model, const model::Inference& inference, Precision precision, int seed) {
  model::inline_all_functions(model.proto);
  model::import_opset(*model.proto.mutable_opset_import(), "", 20);
  model::Graph graph(model, inference);
  Perturber perturber(graph, precision, seed);
  for (size_t index = 0; index < graph.sites().size(); ++index) {
    const model::Site& site = graph.sites()[index];
    if (may_compute_size(site) || is_exact(*site.node)) {
      continue;
    }
    for (int input = 0; input < site.node->input_size(); ++input) {
      if (is_perturbed(site, input)) {
        perturber.perturb(index, input, site.input(input).type.element());
      }
    }
    if (cancels(*site.node) && site.output(0).type.element() == Proto::FLOAT) {
      perturber.perturb_float32_result(index);
    }
    const model::Element element = site.output(0).type.element();
    const bool is_half = (element == Proto::FLOAT ? storage_of(precision) : element) == Proto::FLOAT16;
    if (const int64_t terms = is_half ? count_terms(site) : 0; terms > 0) {
      perturber.perturb_running_sum(index, element, terms);
    }
    if (is_one_of(*site.node, "DFT Irfft Rfft STFT") && model::is_float(element)) {
      perturber.perturb_transform(index, element);
    }
  }
  graph.commit();
}

}  // namespace plugsmith::checks
