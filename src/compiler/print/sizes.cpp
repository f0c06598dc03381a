#include "compiler/print/sizes.h"

#include <onnx/defs/attr_proto_util.h>

#include "compiler/ir/index.h"
#include "model/make.h"
#include "model/weights.h"
#include "plugsmith/dim.h"

namespace plugsmith::compiler {
namespace {

/// Every value is a tensor of the shape [1], so that no node needs axes, whose form changed between opsets.
class SizePrinter {
 public:
  SizePrinter(const onnx::FunctionProto& region, const std::vector<Exprs>& shapes) : shapes_(shapes) {
    *function_.mutable_input() = region.input();
    *function_.mutable_opset_import() = region.opset_import();
  }

  onnx::FunctionProto print(const Exprs& extents) {
    for (int first = 0; first < extents.rank(); first += kMaxRank) {
      std::vector<std::string> parts;
      std::ranges::transform(extents.slice(first, first + kMaxRank), std::back_inserter(parts),
                             [&](Expr e) { return value(e); });
      function_.add_output(add("Concat", parts, {onnx::MakeAttribute("axis", int64_t{0})}));
    }
    return function_;
  }

 private:
  std::string add(const std::string& op_type, const std::vector<std::string>& inputs,
                  const std::vector<onnx::AttributeProto>& attributes = {}) {
    onnx::NodeProto node = model::make_node(op_type, inputs, {}, attributes);
    const auto [entry, is_new] =
        nodes_.try_emplace(node.SerializeAsString(), fmt::format("plugsmith_size_{}", nodes_.size()));
    if (is_new) {
      node.add_output(entry->second);
      *function_.add_node() = std::move(node);
    }
    return entry->second;
  }

  /// TensorRT's shape tensors are bool, int64 or float32.
  static Element element_for(Scalar type) {
    return type == Scalar::kBool ? Proto::BOOL : is_real(type) ? Proto::FLOAT : Proto::INT64;
  }

  std::string converted(const std::string& name, Element to) {
    return add("Cast", {name}, {onnx::MakeAttribute("to", int64_t{to})});
  }

  std::string element(Expr e) {
    const Buffer& buffer = *e->buffer;
    if (buffer.kind != Buffer::Kind::kInput && buffer.kind != Buffer::Kind::kTable) {
      throw Refusal(
          "an output's size depends on values that the same plugin computes; compute them with nodes that TensorRT "
          "has");
    }
    const std::string whole = buffer.kind == Buffer::Kind::kInput
                                  ? function_.input(buffer.position)
                                  : add("Constant", {}, {onnx::MakeAttribute("value", model::tensor_of(buffer.table))});
    const std::string flat = buffer.shape.rank() == 1 ? whole : add("Reshape", {whole, value(-1)});
    const std::string found = add("Gather", {flat, value(select(e->args[0], offset_in(buffer, e->args.slice(1)), 0))});
    const std::string typed = buffer.element == Proto::INT64 ? found : converted(found, element_for(e->type));
    return e->args[0].is(1) ? typed : add("Where", {value(e->args[0]), typed, value(Expr(e->type, {}))});
  }

  std::string input_extent(Expr e) {
    for (size_t input = 0; input < shapes_.size(); ++input) {
      for (int axis = 0; axis < shapes_[input].rank(); ++axis) {
        if (same(shapes_[input][axis], e)) {
          return add("Gather", {add("Shape", {function_.input(static_cast<int>(input))}), value(axis)});
        }
      }
    }
    throw Refusal("an output's size changes from step to step; export the model without the loop");
  }

  std::string quotient(Expr e) {
    const Expr a = e->args[0];
    const Expr b = is_real(e->type) ? e->args[1] : select(e->args[1] == 0, 1, e->args[1]);
    return add("Div", {value(e->type == Scalar::kIndex ? select(a < 0, a - b + 1, a) : a), value(b)});
  }

  std::string compose(Expr e) {
    static const std::map<Op, std::string> plain = {{Op::kAdd, "Add"},   {Op::kSubtract, "Sub"}, {Op::kMultiply, "Mul"},
                                                    {Op::kLess, "Less"}, {Op::kEqual, "Equal"},  {Op::kAnd, "And"},
                                                    {Op::kOr, "Or"},     {Op::kXor, "Xor"}};
    const auto part = [&](int index) { return value(e->args[index]); };
    switch (e->op) {
      case Op::kConstant: {
        model::Array array = model::Array::zeros(element_for(e->type), {1});
        write_number(array, 0, e->value);
        return add("Constant", {}, {onnx::MakeAttribute("value", model::tensor_of(array))});
      }
      case Op::kSymbol: return input_extent(e);
      case Op::kExtent: return value(max(e->args[0], 0));
      case Op::kLoad: return element(e);
      case Op::kDivide: return quotient(e);
      case Op::kModulo:
        return add("Sub", {part(0), add("Mul", {value(as_index(e->args[0]) / as_index(e->args[1])), part(1)})});
      case Op::kNegate: return add("Sub", {value(Expr(e->type, {})), part(0)});
      case Op::kMin: return add("Where", {add("Less", {part(0), part(1)}), part(0), part(1)});
      case Op::kMax: return add("Where", {add("Less", {part(0), part(1)}), part(1), part(0)});
      case Op::kLessEqual: return add("Not", {add("Less", {part(1), part(0)})});
      case Op::kNot: return add("Not", {part(0)});
      case Op::kSelect: return add("Where", {part(0), part(1), part(2)});
      case Op::kCast:
        return element_for(e->type) == element_for(e->args[0]->type) ? part(0)
                                                                     : converted(part(0), element_for(e->type));
      default: break;
    }
    const std::string_view function = e->op == Op::kCall ? e->function->name : "";
    if (function == "saturated" || function == "floor" || function == "ceil") {
      return function == "saturated" ? part(0) : add(function == "floor" ? "Floor" : "Ceil", {part(0)});
    }
    if (!plain.contains(e->op) || (e->op >= Op::kAnd && e->type != Scalar::kBool)) {
      throw Refusal(
          "an output's size needs arithmetic that TensorRT cannot do on shapes; make the size a constant, or an input");
    }
    std::string result = part(0);
    for (int index = 1; index < e->args.rank(); ++index) {
      result = add(plain.at(e->op), {result, part(index)});
    }
    return result;
  }

  std::string value(Expr e) {
    if (!values_.contains(e)) {
      const std::string name = compose(e);
      values_[e] = name;
    }
    return values_[e];
  }

  const std::vector<Exprs>& shapes_;
  onnx::FunctionProto function_;
  std::map<std::string, std::string> nodes_;
  ExprMap<std::string> values_;
};

}  // namespace

onnx::FunctionProto print_sizes(const onnx::FunctionProto& region, const std::vector<Exprs>& shapes,
                                const Exprs& extents) {
  return SizePrinter(region, shapes).print(extents);
}

}  // namespace plugsmith::compiler
