#include "compiler/lower/graph.h"

#include "base/text.h"
#include "model/definitions.h"
#include "model/type.h"
#include "model/weights.h"

namespace plugsmith::compiler {
namespace {

constexpr const char* kMisfit =
    "its lowering needs an axis, an input or an attribute's value that the node lacks; if "
    "onnx.checker.check_model(full_check=True) accepts the model, this is a fault of plugsmith's, so please report it";

/// Whether its definition keeps squares or sums in its input's type, which they would overflow in float16.
bool needs_float32(const onnx::NodeProto& node) {
  return model::is_standard(node, "MeanVarianceNormalization") ||
         model::is_standard(node, "NegativeLogLikelihoodLoss") || model::is_standard(node, "SoftmaxCrossEntropyLoss");
}

void retype_all(Tensors& tensors, Element from, Element to) {
  for (Tensor& tensor : tensors) {
    if (tensor.element == from) {
      tensor = view(to, tensor.shape, Tensor(tensor));
    }
  }
}

/// The node's function body. Some need to know extents; those that the model declares are then fixed, from the last
/// input back.
std::optional<onnx::FunctionProto> definition_for(const Operation& operation, size_t first_fixed) {
  std::vector<onnx::TypeProto> types;
  for (const Tensor& input : operation.inputs) {
    model::Extents extents;
    std::ranges::transform(types.size() < first_fixed ? input.shape : prefer_constant(input.shape),
                           std::back_inserter(extents), [](Expr e) { return e.integer().value_or(-1); });
    types.push_back(input.exists() ? model::tensor_type(input.element, extents) : onnx::TypeProto());
  }
  try {
    return model::definition_of(operation.node, operation.opset, types);
  } catch (const Error&) {
    if (first_fixed == 0) {
      throw;
    }
    return definition_for(operation, first_fixed - 1);
  }
}

class Frame {
 public:
  Frame(const model::Opsets& opsets, const Frame* outer) : opsets_(opsets), outer_(outer) {}

  static Tensors call(const onnx::FunctionProto& function, const Tensors& inputs, bool is_region) {
    Frame frame(function.opset_import(), nullptr);
    for (int index = 0; index < function.input_size(); ++index) {
      frame.tensors_[function.input(index)] = index < std::ssize(inputs) ? inputs[index] : Tensor();
    }
    for (int index = 0; index < function.node_size(); ++index) {
      const onnx::NodeProto& node = function.node(index);
      if (!is_region) {
        frame.lower(node);
        continue;
      }
      Builder::current().op_type = node.op_type();
      try {
        frame.lower(node);
      } catch (const std::out_of_range&) {
        throw NodeRefusal(index, kMisfit);
      } catch (const std::length_error&) {  // A count of axes came out negative.
        throw NodeRefusal(index, kMisfit);
      } catch (const Error& error) {
        throw NodeRefusal(index, error.what());
      }
    }
    Tensors outputs;
    for (const std::string& name : function.output()) {
      outputs.push_back(frame.find(name));
    }
    return outputs;
  }

 private:
  Tensor find(const std::string& name) const {
    if (const auto found = tensors_.find(name); found != tensors_.end()) {
      return found->second;
    }
    return outer_ != nullptr ? outer_->find(name) : Tensor();
  }

  Tensors run_graph(const onnx::GraphProto& graph, const Tensors& inputs) const {
    Frame frame(opsets_, this);
    for (const onnx::TensorProto& initializer : graph.initializer()) {
      frame.tensors_[initializer.name()] = table(model::read_tensor(initializer, {}), initializer.name());
    }
    for (int index = 0; index < graph.input_size(); ++index) {
      frame.tensors_[graph.input(index).name()] = inputs.at(index);
    }
    for (const onnx::NodeProto& node : graph.node()) {
      frame.lower(node);
    }
    Tensors outputs;
    for (const auto& output : graph.output()) {
      outputs.push_back(frame.find(output.name()));
    }
    return outputs;
  }

  void lower(const onnx::NodeProto& node) {
    const int opset = model::opset_of(opsets_, node.domain());
    Operation operation{
        node, model::find_schema(node, opset), opset, {}, [this](const onnx::GraphProto& graph, const Tensors& inputs) {
          return run_graph(graph, inputs);
        }};
    for (const std::string& name : node.input()) {
      operation.inputs.push_back(name.empty() ? Tensor() : find(name));
    }
    Builder::current().name = node.output_size() > 0 ? node.output(0) : "";
    const bool is_widened = needs_float32(node) && operation[0].element == Proto::FLOAT16;
    if (is_widened) {
      retype_all(operation.inputs, Proto::FLOAT16, Proto::FLOAT);
    }
    Tensors outputs;
    if (const Lowering* lowering = find_lowering(node)) {
      outputs = (*lowering)(operation);
    } else if (const auto body = definition_for(operation, operation.inputs.size())) {
      outputs = call(*body, operation.inputs, false);
    } else {
      throw Refusal("plugsmith has no kernel for {}; export the model without it", escape(node.op_type()));
    }
    if (is_widened) {
      retype_all(outputs, Proto::FLOAT, Proto::FLOAT16);
    }
    for (int index = 0; index < node.output_size(); ++index) {
      if (!node.output(index).empty()) {
        require(index < std::ssize(outputs) && outputs[index].exists(),
                fmt::format("plugsmith cannot give output {}", index));
        tensors_[node.output(index)] = outputs[index];
      }
    }
  }

  const model::Opsets& opsets_;
  const Frame* outer_;
  std::unordered_map<std::string, Tensor> tensors_;
};

}  // namespace

Tensors lower(const onnx::FunctionProto& function, const Tensors& inputs) {
  return Frame::call(function, inputs, true);
}

}  // namespace plugsmith::compiler
