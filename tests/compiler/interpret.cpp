// Runs regions through the compiler without compiling any C++, for interpreter.py and test_schedules.py.
//
// Standard input is a model whose functions are the regions and whose initializers are their inputs. Standard output is
// a graph.
//
//   interpret [N]        Its initializers are the results as lowered, and as scheduled, with "fused:" before their
//   names.
//                        N other candidate schedules must give the same bytes. Each failure is a node.
//   interpret source N   A node for each region has the source with that candidate, as its doc_string.
//   interpret dump       Likewise, the IR after each pass.
#include <iostream>

#include "compiler/compile.h"
#include "model/weights.h"

namespace {

using namespace plugsmith;
using Arrays = std::vector<model::Array>;

std::string source_of(const compiler::Region& region, size_t candidate) {
  const compiler::Compiled compiled = compiler::compile(region);
  return compiler::emit(compiled, compiled.name, {}, {candidate});
}

void interpret_all_ways(const compiler::Region& region, const Arrays& inputs, size_t others,
                        onnx::GraphProto& results) {
  const Arrays lowered = compiler::interpret(region, inputs);
  const Arrays scheduled = compiler::interpret(region, inputs, {.scheduled = true, .speculates = true});
  for (size_t index = 0; index < region.outputs.size(); ++index) {
    *results.add_initializer() = model::tensor_of(lowered[index], region.outputs[index].tensor);
    *results.add_initializer() = model::tensor_of(scheduled[index], "fused:" + region.outputs[index].tensor);
  }
  // The first of these runs is of the version for any shapes.
  for (size_t candidate = 0; others > 0 && candidate <= others; ++candidate) {
    const Arrays other =
        compiler::interpret(region, inputs, {.scheduled = true, .speculates = candidate > 0, .candidate = candidate});
    if (!std::ranges::equal(other, scheduled, {}, &model::Array::bytes, &model::Array::bytes)) {
      throw Error("candidate {} gives other values", candidate);
    }
  }
  source_of(region, others);
}

}  // namespace

int main(int count, char** words) {
  const std::string mode = count > 1 ? words[1] : "0";
  const size_t number = count > 1 ? std::strtoul(words[count - 1], nullptr, 10) : 0;
  onnx::ModelProto given;
  given.ParseFromIstream(&std::cin);
  std::map<std::string, model::Array> values;
  for (const onnx::TensorProto& tensor : given.graph().initializer()) {
    values[tensor.name()] = model::read_tensor(tensor, {});
  }
  onnx::GraphProto results;
  for (const onnx::FunctionProto& function : given.functions()) {
    const compiler::Region region = compiler::Region::read(function);
    std::string text;
    try {
      if (mode == "source") {
        text = source_of(region, number);
      } else if (mode == "dump") {
        text = compiler::dump_passes(compiler::compile(region));
      } else {
        Arrays inputs;
        for (const std::string& name : function.input()) {
          inputs.push_back(values.at(name));
        }
        interpret_all_ways(region, inputs, number, results);
        continue;
      }
    } catch (const std::exception& error) {
      text = error.what();
    }
    onnx::NodeProto& node = *results.add_node();
    node.set_name(function.name());
    node.set_doc_string(text);
  }
  return results.SerializeToOstream(&std::cout) ? 0 : 1;
}
