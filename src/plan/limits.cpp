#include "plan/limits.h"

#include "base/text.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

constexpr const char* kNoSizeTensors =
    "the size of its output depends on the data, which no plugin's can before TensorRT 10.0; give it a fixed size and "
    "a count in the model";

std::string missing_type(model::Element element, const std::string& tensor, const target::Target& target) {
  if (element == Proto::BFLOAT16 && target.is_legacy()) {
    return fmt::format("{} is bfloat16, which plugins lack before TensorRT 10.0; export it as float16", quote(tensor));
  }
  return element == Proto::UINT8 && target.lacks({8, 5})
             ? fmt::format("{} is uint8, which TensorRT lacks before 8.5; make it int32", quote(tensor))
             : "";
}

}  // namespace

std::string beyond_limits(const model::Site& site, const model::Tuned& tuned, const target::Target& target) {
  if ((target.is_legacy() || site.in_subgraph()) && tuned.is_data_dependent(site.input_types())) {
    return target.is_legacy()
               ? kNoSizeTensors
               : "TensorRT allows no plugin with a data-dependent size inside If or Loop; move it out of the body";
  }
  if (target.is_legacy() && site.in_loop()) {
    return kNoPluginsInLoops;
  }
  const onnx::NodeProto& node = *site.node;
  bool is_quantized = false;
  for (int position = 0; position < node.input_size() + node.output_size(); ++position) {
    const bool is_input = position < node.input_size();
    const std::string& name = is_input ? node.input(position) : node.output(position - node.input_size());
    const model::Scope::Tensor& tensor = site.scope->find(name);
    const bool has_scale =
        is_input ? tensor.producer != nullptr && tensor.producer->op_type() == "QuantizeLinear" : is_quantized;
    is_quantized |= has_scale;
    if (tensor.type.element() == Proto::INT8 && !has_scale && target.lacks({11, 0})) {
      return fmt::format(
          "{} is plain int8, which a plugin gets only by calibration before TensorRT 11.0; make it int32 in the "
          "model and the spec, or use --trt 11.0",
          quote(name));
    }
    if (std::string reason = missing_type(tensor.type.element(), name, target); !reason.empty()) {
      return reason;
    }
  }
  return "";
}

std::string beyond_limits(const compiler::Region& region, const compiler::Compiled& compiled,
                          const target::Target& target) {
  for (const onnx::ValueInfoProto& value : region.value_info()) {
    if (std::string reason = missing_type(model::Type(&value.type()).element(), value.name(), target);
        !reason.empty() && value.doc_string() != compiler::kPacked) {
      return reason;
    }
    if (model::Type(&value.type()).element() == Proto::INT8 && value.doc_string() != compiler::kPacked &&
        target.is_legacy()) {
      return fmt::format("{} is plain int8, which TensorRT has only by calibration before 10.0; make it int32 or uint8",
                         quote(value.name()));
    }
  }
  if (target.is_legacy() && compiled.given_extents >= kMaxRank) {
    return fmt::format(
        "before TensorRT 10.0, a plugin can take {} extents that the model computes, but this needs {}; make some "
        "constant",
        kMaxRank - 1, compiled.given_extents);
  }
  return target.is_legacy() && compiled.size_tensors > 0 ? kNoSizeTensors : "";
}

std::string narrowing_caveat(const std::vector<model::Type>& types, const target::Target& target) {
  const auto has = [&](model::Element element) {
    return std::ranges::count(types, element, &model::Type::element) > 0;
  };
  if (has(Proto::DOUBLE)) {
    return "it computes in float64, but TensorRT has no such tensors, so its inputs and outputs are rounded to float32";
  }
  return target.is_legacy() && (has(Proto::INT64) || has(Proto::UINT32) || has(Proto::UINT64)) ? kNarrowedToInt32 : "";
}

}  // namespace plugsmith::plan
