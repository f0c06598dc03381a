// ONNX Runtime's operators on weights that are quantized in blocks.
#include "base/text.h"
#include "model/weights.h"
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

constexpr int kFirstWithInt4 = 21;

bool is_microsofts(const onnx::NodeProto& node, std::string_view op_type) {
  return node.domain() == "com.microsoft" && node.op_type() == op_type;
}

/// The element at `index` of a row of packed integers, whose first is in the lowest bits.
int packed_at(const model::Array& bytes, int64_t row_start, int64_t index, int64_t bits) {
  const auto byte = static_cast<uint8_t>(bytes.bytes.at(row_start + index * bits / 8));
  return (byte >> (index * bits % 8)) & ((1 << bits) - 1);
}

/// The weights of MatMulNBits are `rows` by `depth`, and are multiplied transposed.
class BlockWeights {
 public:
  BlockWeights(Round& round, size_t index)
      : round_(round),
        index_(index),
        site_(round.site(index)),
        rows_(positive("N", 0)),
        depth_(positive("K", 0)),
        bits_(positive("bits", 4)),
        block_(positive("block_size", 0)),
        blocks_((depth_ + block_ - 1) / block_),
        weights_(stored(1, rows_ * blocks_ * block_ * bits_ / 8)),
        scales_(stored(2, rows_ * blocks_)) {
    if (8 % bits_ != 0 || block_ % 8 != 0 || weights_.data_type() != Proto::UINT8 ||
        model::int_attribute(*site_.node, "weight_prepacked", 0) != 0) {
      throw Error("its weights must be plain blocks of 2, 4 or 8 bits; quantize the model again");
    }
  }

  Value product(Writer& writer) {
    const Value x = input_of(writer, site_, 0);
    const bool stays_packed = bits_ == 4 && site_.opset >= kFirstWithInt4 && !model::has_input(*site_.node, 4) &&
                              !round_.target().is_legacy();
    const Value sums = stays_packed ? packed_product(x) : matmul(x, writer.constant(real_weights()));
    return model::sum_of({sums, input_of(writer, site_, 5)});
  }

 private:
  int64_t positive(const char* name, int64_t fallback) const {
    constexpr int64_t kLargest = 1 << 24;
    const int64_t value = model::int_attribute(*site_.node, name, fallback);
    if (value <= 0 || value > kLargest) {
      throw Error("the attribute {} must be from 1 to {}, but is {}; check the export", name, kLargest, value);
    }
    return value;
  }

  onnx::TensorProto stored(int input, int64_t elements) const {
    std::optional<onnx::TensorProto> tensor =
        model::has_input(*site_.node, input) ? round_.graph.constant(index_, site_.node->input(input)) : std::nullopt;
    if (!tensor || model::volume(model::extents_of(*tensor)) != elements) {
      throw Error("input {} must be a constant of {}; check the export", input, count_of(elements, "element"));
    }
    return std::move(*tensor);
  }

  /// One for each block, less half the range. They are packed like the weights, or have the scales' type.
  model::Array centred_zero_points() const {
    model::Array zeros = model::Array::zeros(Proto::FLOAT, {rows_, blocks_});
    if (!model::has_input(*site_.node, 3)) {
      return zeros;
    }
    const bool is_packed = site_.input(3).type.element() == Proto::UINT8;
    const int64_t row_bytes = (blocks_ * bits_ + 7) / 8;
    const model::Array given = round_.constants.read(stored(3, rows_ * (is_packed ? row_bytes : blocks_)));
    for (int64_t index = 0; index < zeros.size(); ++index) {
      const double zero =
          is_packed ? packed_at(given, index / blocks_ * row_bytes, index % blocks_, bits_) : given.get(index);
      zeros.set(index, zero - (1 << (bits_ - 1)));
    }
    return zeros;
  }

  /// TensorRT's int4 has no zero points. Each block's then multiplies the sum of that block of the input.
  Value packed_product(Value x) {
    Writer& writer = *x.writer;
    if (const int64_t missing = blocks_ * block_ - depth_; missing > 0) {
      x = writer.op("Pad", {x, writer.integers({0, missing}), {}, writer.integers({-1})});
    }
    onnx::TensorProto scales = scales_;
    *scales.mutable_dims() = model::tensor_of(model::Array{Proto::FLOAT, {rows_, blocks_}, ""}).dims();
    const Value integers = writer.constant(
        model::made_signed(weights_, Proto::INT4, {rows_, blocks_ * block_}, round_.graph.model().path));
    const Value weights = writer.op("DequantizeLinear", {integers, writer.constant(scales)},
                                    {attribute("axis", 1), attribute("block_size", block_)}, x.element);
    Value sums = matmul(x, transpose(weights, {1, 0}));
    if (!model::has_input(*site_.node, 3)) {
      return sums;
    }
    const model::Array zeros = centred_zero_points();
    const model::Array factors = round_.constants.read(scales_);
    model::Array offsets = model::Array::zeros(x.element, {blocks_, rows_});
    for (int64_t index = 0; index < zeros.size(); ++index) {
      offsets.set(index % blocks_ * rows_ + index / blocks_, zeros.get(index) * factors.get(index));
    }
    const Value blocked = reshape(x, concat({slice(shape_of(x), 0, 0, -1), writer.integers({blocks_, block_})}, 0));
    return sums - matmul(reduce("ReduceSum", blocked, {-1}, false), writer.constant(offsets));
  }

  model::Array real_weights() const {
    const model::Array packed = round_.constants.read(weights_);
    const model::Array scales = round_.constants.read(scales_);
    const model::Array zeros = centred_zero_points();
    const auto groups = model::has_input(*site_.node, 4) ? round_.constants.of_input(index_, 4) : std::nullopt;
    if (model::has_input(*site_.node, 4) && (!groups || groups->size() < depth_)) {
      throw Error("input 4 must be a constant with a block for each of K; check the export");
    }
    model::Array weights = model::Array::zeros(scales.element, {depth_, rows_});
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < depth_; ++column) {
        const int64_t block =
            row * blocks_ + std::clamp<int64_t>(groups ? groups->integer(column) : column / block_, 0, blocks_ - 1);
        const int level = packed_at(packed, row * blocks_ * block_ * bits_ / 8, column, bits_) - (1 << (bits_ - 1));
        weights.set(column * rows_ + row, (level - zeros.get(block)) * scales.get(block));
      }
    }
    return weights;
  }

  Round& round_;
  size_t index_;
  const model::Site& site_;
  int64_t rows_;
  int64_t depth_;
  int64_t bits_;
  int64_t block_;
  int64_t blocks_;
  onnx::TensorProto weights_;
  onnx::TensorProto scales_;
};

/// How many elements one stored element of GatherBlockQuantized's table holds.
int64_t packing_of(const onnx::NodeProto& node, model::Element element) {
  return element == Proto::UINT8 ? 8 / std::clamp<int64_t>(model::int_attribute(node, "bits", 4), 1, 8) : 1;
}

/// The table of a GatherBlockQuantized as reals, since TensorRT gathers no 4-bit values.
Value gather_rows(Round& round, size_t index, Writer& writer) {
  const model::Site& site = round.site(index);
  const onnx::NodeProto& node = *site.node;
  const auto integers = [&](int input) {
    const auto stored = model::has_input(node, input) ? round.graph.constant(index, node.input(input)) : std::nullopt;
    if (!stored || stored->dims_size() != 2) {
      throw Error("input {} must be a constant matrix; quantize the model without its embeddings", input);
    }
    const model::Array given = round.constants.read(*stored);
    const int64_t packing = packing_of(node, given.element);
    model::Array values = packing == 1
                              ? unpacked(given)
                              : model::Array::zeros(Proto::FLOAT, {given.extents[0], given.extents[1] * packing});
    for (int64_t offset = 0; packing > 1 && offset < values.size(); ++offset) {
      values.set(offset, packed_at(given, 0, offset, 8 / packing));
    }
    return values;
  };
  model::Array table = integers(0);
  const model::Array scales = integers(2);
  const std::optional<model::Array> zeros = model::has_input(node, 3) ? std::optional(integers(3)) : std::nullopt;
  const int64_t block = std::max<int64_t>(model::int_attribute(node, "block_size", 128), 1);
  const model::Extents blocks = {table.extents[0], (table.extents[1] + block - 1) / block};
  if (scales.extents != blocks || (zeros && (zeros->extents[0] != blocks[0] || zeros->extents[1] < blocks[1]))) {
    throw Error("its blocks must lie along the last axis; quantize the model without its embeddings");
  }
  const model::Element element = site.input(0).type.element();
  const double usual_zero = element == Proto::UINT8 ? 1 << (8 / packing_of(node, element) - 1) : 0;
  for (int64_t offset = 0; offset < table.size(); ++offset) {
    const int64_t row = offset / table.extents[1];
    const int64_t own = offset % table.extents[1] / block;
    const double zero = zeros ? zeros->get(row * zeros->extents[1] + own) : usual_zero;
    table.set(offset, (table.get(offset) - zero) * scales.get(row * blocks[1] + own));
  }
  return gather(writer.constant(table.converted(site.input(2).type.element())), input_of(writer, site, 1),
                model::int_attribute(node, "gather_axis", 0));
}

}  // namespace

std::vector<onnx::TypeProto> infer_block_quantized(const onnx::NodeProto& node,
                                                   const std::vector<model::Type>& inputs) {
  if (!is_microsofts(node, "MatMulNBits") || inputs.empty() || inputs[0].rank().value_or(0) == 0) {
    return {};
  }
  onnx::TypeProto type = inputs[0].proto();
  type.mutable_tensor_type()->mutable_shape()->mutable_dim()->rbegin()->set_dim_value(
      model::int_attribute(node, "N", 0));
  return {type};
}

void expand_block_quantized(Round& round) {
  for (size_t index = 0; index < round.graph.size() && round.can_write(); ++index) {
    const model::Site& site = round.site(index);
    const bool multiplies =
        is_microsofts(*site.node, "MatMulNBits") && site.input(0).type.element() != Proto::UNDEFINED;
    if (round.obstacle(index) == nullptr || (!multiplies && !is_microsofts(*site.node, "GatherBlockQuantized"))) {
      continue;
    }
    try {
      Writer writer = round.graph.writer(index);
      const Value result = multiplies ? BlockWeights(round, index).product(writer) : gather_rows(round, index, writer);
      round.replace(index, writer, {result},
                    multiplies ? "to MatMul on dequantized weights" : "to Gather from a table of reals");
    } catch (const Error& error) {
      round.advise(index, error.what());
    }
  }
}

}  // namespace plugsmith::plan
