// Runs regions through the IR's interpreter, before and after fusion, for interpreter.py.
//
// Standard input is a model whose functions are the regions and whose initializers are their inputs. Standard output is
// a graph whose initializers are the results, with "fused:" before the names of the second run. Each failure is a node.
#include <iostream>

#include "compiler/compile.h"
#include "model/weights.h"

int main() {
  using namespace plugsmith;
  onnx::ModelProto given;
  given.ParseFromIstream(&std::cin);
  std::map<std::string, model::Array> values;
  for (const onnx::TensorProto& tensor : given.graph().initializer()) {
    values[tensor.name()] = model::read_tensor(tensor, {});
  }
  onnx::GraphProto results;
  for (const compiler::Region& region : given.functions()) {
    try {
      std::vector<model::Array> inputs;
      for (const std::string& name : region.input()) {
        inputs.push_back(values.at(name));
      }
      for (const bool scheduled : {false, true}) {
        const std::vector<model::Array> outputs = compiler::interpret(region, inputs, {.scheduled = scheduled});
        for (int index = 0; index < region.output_size(); ++index) {
          *results.add_initializer() =
              model::tensor_of(outputs[index], (scheduled ? "fused:" : "") + region.output(index));
        }
      }
      compiler::compile(region);
    } catch (const std::exception& error) {
      onnx::NodeProto& failure = *results.add_node();
      failure.set_name(region.name());
      failure.set_doc_string(error.what());
    }
  }
  return results.SerializeToOstream(&std::cout) ? 0 : 1;
}
