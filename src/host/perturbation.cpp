#include "host/perturbation.h"

#include <onnx/defs/attr_proto_util.h>

#include <random>
#include <set>

#include "base/text.h"
#include "compiler/compile.h"
#include "model/analysis.h"
#include "model/definitions.h"
#include "model/editor.h"
#include "model/functions.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

using Proto = onnx::TensorProto;

std::set<std::string> set_of(std::string_view op_types) {
  const std::vector<std::string> names = split(op_types, ' ');
  return {names.begin(), names.end()};
}

/// Whether the node only moves, selects or tests values, which every implementation does alike.
bool is_exact(const onnx::NodeProto& node) {
  static const std::set<std::string> exact = set_of(
      "Abs BitCast Cast CastLike Ceil CenterCropPad Clip Compress Concat DepthToSpace Dropout Equal Expand EyeLike "
      "Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Identity IsInf IsNaN Less "
      "LessOrEqual Max MaxUnpool Min Neg NonZero OneHot Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Round "
      "Sign Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unique Unsqueeze Where");
  return exact.contains(node.op_type()) || node.op_type().find("Sequence") != std::string::npos ||
         !model::subgraphs_of(node).empty() || (node.op_type() == "MaxPool" && !model::has_output(node, 1));
}

/// Exporters compute sizes in floating point, and count on the result being exact.
bool may_compute_size(const model::Site& site) {
  static const std::set<std::string> arithmetic =
      set_of("Add Div Mod Mul Pow Reciprocal ReduceProd ReduceSum Sqrt Sub");
  return site.output(0).is_static && arithmetic.contains(site.node->op_type());
}

bool picks_by_order(const onnx::NodeProto& node) {
  static const std::set<std::string> picking = set_of("ArgMax ArgMin Hardmax MaxPool NonMaxSuppression TopK");
  return picking.contains(node.op_type());
}

bool is_fourier_transform(const onnx::NodeProto& node) {
  static const std::set<std::string> transforms = set_of("DFT Irfft Rfft STFT");
  return transforms.contains(node.op_type());
}

bool is_product(const onnx::NodeProto& node) {
  static const std::set<std::string> products =
      set_of("Attention Conv ConvTranspose DeformConv Einsum Gemm GRU LSTM MatMul RNN STFT");
  return products.contains(node.op_type());
}

/// The largest relative error: a step of a 16-bit type, and eight of a wider one, whose sums are long.
double error_of(const onnx::NodeProto& node, model::Element element, Precision precision) {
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
  Perturber(onnx::ModelProto& model, Precision precision, int seed)
      : editor_(model), precision_(precision), seeds_(seed) {}

  void perturb(size_t site, int input, model::Element element) {
    onnx::NodeProto& node = editor_.node(site);
    const model::Element wide = element == Proto::DOUBLE ? Proto::DOUBLE : Proto::FLOAT;
    const auto error = static_cast<float>(error_of(node, element, precision_));
    const std::string operand = editor_.add_cast(site, node.input(input), wide);
    const std::string noise = editor_.add(site, "RandomUniformLike", {operand},
                                          {onnx::MakeAttribute("low", -error), onnx::MakeAttribute("high", error),
                                           onnx::MakeAttribute("seed", static_cast<float>(seeds_() >> 8))});
    const std::string factor = editor_.add(site, "Add", {noise, scalar(site, wide, 1)});
    std::string moved = editor_.add(site, "Mul", {operand, factor});
    if (picks_by_order(node)) {  // A factor leaves zeros tied.
      const double least = element == Proto::FLOAT16 ? 0x1p-22 : 0x1p-100;
      moved = editor_.add(site, "Add", {moved, editor_.add(site, "Mul", {noise, scalar(site, wide, least / error)})});
    }
    if (is_fourier_transform(node)) {  // Its own factors are rounded, which every element feels of the largest.
      const std::string largest = editor_.add(site, "ReduceMax", {editor_.add(site, "Abs", {operand})});
      moved = editor_.add(site, "Add", {moved, editor_.add(site, "Mul", {noise, largest})});
    }
    node.set_input(input, editor_.add_cast(site, moved, element));
  }

  void finish() { editor_.finish(); }

 private:
  std::string scalar(size_t site, model::Element element, double value) {
    model::Array array = model::Array::zeros(element, {});
    array.set(0, value);
    return editor_.add_constant(site, array);
  }

  model::Editor editor_;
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

void perturb(model::Model& model, Precision precision, int seed) {
  model::inline_all_functions(model.proto);
  model::import_opset(*model.proto.mutable_opset_import(), "", 20);
  const model::Analysis analysis(model::without_weights(model), compiler::infer_known);
  Perturber perturber(model.proto, precision, seed);
  for (size_t index = 0; index < analysis.sites().size(); ++index) {
    const model::Site& site = analysis.sites()[index];
    if (may_compute_size(site) || is_exact(*site.node)) {
      continue;
    }
    for (int input = 0; input < site.node->input_size(); ++input) {
      if (is_perturbed(site, input)) {
        perturber.perturb(index, input, site.input(input).type.element());
      }
    }
  }
  perturber.finish();
}

}  // namespace plugsmith::host
