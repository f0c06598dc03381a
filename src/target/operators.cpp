#include "target/operators.h"

#include <unordered_map>

#include "base/text.h"
#include "model/node.h"

namespace plugsmith::target {
namespace {

struct Importers {
  Release since;
  std::string_view op_types;
};

constexpr Importers kImporters[] = {
    {{},
     "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip "
     "Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout "
     "Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements Gemm GlobalAveragePool GlobalLpPool "
     "GlobalMaxPool Greater GreaterOrEqual HardSigmoid Identity If ImageScaler InstanceNormalization LRN LSTM "
     "LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool Mean Min Mul Neg "
     "NonMaxSuppression Not Or PRelu Pad ParametricSoftplus Pow QuantizeLinear RNN RandomUniform RandomUniformLike "
     "Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence ScaledTanh Scan Selu Shape Sigmoid Sin Sinh Size "
     "Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK "
     "Transpose Unsqueeze Upsample Where"},
    {{8, 2}, "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign"},
    {{8, 4}, "HardSwish Shrink Xor"},
    {{8, 5}, "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu"},
    {{8, 6}, "GroupNormalization IsInf LayerNormalization TRT_FP8DequantizeLinear TRT_FP8QuantizeLinear"},
    {{9, 3}, "CastLike Hardmax"},
    {{10, 0}, "Gelu Mish TRT_INT4QuantizeLinear TRT_INT4DequantizeLinear"},
    {{10, 1}, "DeformConv"},
    {{10, 4}, "BlackmanWindow HammingWindow HannWindow"},
    {{10, 5}, "STFT"},
    {{10, 8}, "TRT_FP4DynamicQuantize"},
    {{10, 12}, "TRT_MXFP8DynamicQuantize TRT_MXFP8QuantizeLinear TRT_MXFP8DequantizeLinear"},
    {{10, 14}, "Attention"},
    {{10, 15}, "RMSNormalization RotaryEmbedding TensorScatter"},
    {{10, 16}, "DistCollective"},
    {{11, 0}, "Swish TRT_Attention TRT_KVCacheUpdate TRT_MoE"},
    {{11, 2}, "DFT"},
    {kNever,
     "AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im Compress "
     "ConcatFromSequence ConvInteger Det DynamicQuantizeLinear ImageDecoder MatMulInteger MaxRoiPool MaxUnpool "
     "MelWeightMatrix Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement QLinearConv "
     "QLinearMatMul RegexFullMatch SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
     "SequenceLength SequenceMap SoftmaxCrossEntropyLoss SplitToSequence StringConcat StringNormalizer StringSplit "
     "TfIdfVectorizer Unique"},
};

struct StockPlugins {
  Lifetime lifetime;
  std::string_view names;
};

constexpr StockPlugins kStockPlugins[] = {
    {{},
     "CropAndResizeDynamic CustomEmbLayerNormPluginDynamic CustomQKVToContextPluginDynamic "
     "CustomSkipLayerNormPluginDynamic DetectionLayer_TRT EfficientNMS_TRT FlattenConcat_TRT GenerateDetection_TRT "
     "GridAnchorRect_TRT GridAnchor_TRT GroupNormalizationPlugin InstanceNormalization_TRT MultilevelCropAndResize_TRT "
     "MultilevelProposeROI_TRT PriorBox_TRT ProposalLayer_TRT PyramidROIAlign_TRT RPROI_TRT Region_TRT Reorg_TRT "
     "ResizeNearest_TRT"},
    {{{8, 2}}, "EfficientNMS_Explicit_TF_TRT EfficientNMS_Implicit_TF_TRT"},
    {{{8, 4}},
     "DecodeBbox3DPlugin DisentangledAttention_TRT MultiscaleDeformableAttnPlugin_TRT PillarScatterPlugin "
     "VoxelGeneratorPlugin"},
    {{{8, 5}}, "ROIAlign_TRT"},
    {{{8, 6}}, "ModulatedDeformConv2d"},
    {{{11, 1}}, "TopkLastDim"},
    {{{}, {11, 0}},
     "BatchTilePlugin_TRT BatchedNMSDynamic_TRT BatchedNMS_TRT Clip_TRT CoordConvAC CropAndResize "
     "CustomFCPluginDynamic CustomGeluPluginDynamic EfficientNMS_ONNX_TRT LReLU_TRT NMSDynamic_TRT NMS_TRT "
     "Normalize_TRT Proposal ProposalDynamic SpecialSlice_TRT"},
};

}  // namespace

std::optional<Release> importer_since(const std::string& op_type) {
  static const auto index = [] {
    std::unordered_map<std::string, Release> by_name;
    for (const Importers& importers : kImporters) {
      for (const std::string& name : split(importers.op_types, ' ')) {
        by_name[name] = importers.since;
      }
    }
    return by_name;
  }();
  const auto found = index.find(op_type);
  return found != index.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Lifetime> stock_plugin_lifetime(const std::string& op_type) {
  for (const StockPlugins& plugins : kStockPlugins) {
    if (model::is_one_of(op_type, plugins.names)) {
      return plugins.lifetime;
    }
  }
  return std::nullopt;
}

}  // namespace plugsmith::target
