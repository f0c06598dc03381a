// The hidden commands behind Python's `Plugin`, which calls one plugin in a child process and between guards.
#include "base/isolate.h"
#include "cli/commands.h"
#include "model/weights.h"
#include "pipeline/devices.h"
#include "runtime/invocation.h"

namespace plugsmith::cli {

/// Prints its architecture, or nothing.
int name_gpu(const Arguments& /*arguments*/) {
  fmt::print("{}", runtime::probe_gpu().value_or(""));
  return 0;
}

/// --model is a graph of one node, whose initializers are that node's inputs. --output becomes one whose initializers
/// are its outputs.
int call(const Arguments& arguments) {
  onnx::GraphProto graph;
  if (!graph.ParseFromString(read_file(arguments.check.model)) || graph.node_size() != 1) {
    throw Error("{}: expected a graph of one node", arguments.check.model);
  }
  const bool uses_cuda = runtime::read_image(arguments.subject).uses_cuda;
  isolate([&] {
    if (uses_cuda && runtime::open_gpu() == nullptr) {
      throw Error("{} uses CUDA, but the NVIDIA driver finds no GPU; build it for the emulator", arguments.subject);
    }
    const runtime::Plugins plugins({{arguments.subject}, uses_cuda});
    onnx::NodeProto node = graph.node(0);
    std::vector<runtime::Value> inputs;
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      inputs.emplace_back(model::read_tensor(tensor, {}));
    }
    const runtime::Creator& creator = plugins.creator_for(node);
    const runtime::Instance trial(creator, runtime::blueprint_of(creator, node, inputs));
    for (size_t index = 0; index < trial.most().outputs.size(); ++index) {
      node.add_output("output");
    }
    onnx::GraphProto results;
    for (const runtime::Value& output :
         runtime::Invocation(plugins, node, inputs).run(trial.tactic(arguments.tactic))) {
      *results.add_initializer() = model::tensor_of(output.on_host());
    }
    write_file(arguments.output, results.SerializeAsString());
    return Json();
  });
  return 0;
}

}  // namespace plugsmith::cli
