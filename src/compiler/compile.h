// The kernel compiler: from a region of ONNX nodes to the source of one plugin. docs/compiler.md describes it.
#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <string>
#include <vector>

#include "compiler/output_sample.h"
#include "compiler/refusal.h"
#include "compiler/region.h"

namespace plugsmith::compiler {

/// A region that can become a plugin, with all that the model must know of that. `emit` gives its source.
/// The plugin's inputs are the region's, and then shape inputs. Its outputs are the region's, then size tensors, and
/// then empty ones that carry extents.
struct Compiled {
  std::string name;        ///< It has a hash of what the region computes.
  std::string identifier;  ///< Its kDefinition is in the namespace plugsmith::generated::IDENTIFIER.
  Region region;
  std::vector<onnx::TypeProto> outputs;  ///< In the model's types
  int extra_outputs = 0;
  int size_tensors = 0;
  size_t stages = 0;                  ///< How many the passes have left
  int given_extents = 0;              ///< How many values the shape inputs have
  onnx::FunctionProto sizes;          ///< Ordinary nodes that compute the shape inputs from the region's inputs
  bool needs_scratch_output = false;  ///< The workspace may be larger at smaller shapes, so TensorRT has to size it.
};

/// Whether there is a lowering or a definition for the operator. A node may still be refused.
bool knows(const onnx::NodeProto& node, int opset);

/// The outputs' types, for a node that ONNX cannot infer. Nothing if it has no lowering, or is refused.
std::vector<onnx::TypeProto> infer_known(const onnx::NodeProto& node, const std::vector<model::Type>& inputs);

/// The same for regions that differ only in names.
std::string fingerprint(const Region& region);

/// Lowers the region and runs the passes, but prints nothing. It may throw a Refusal, or where it can say, a
/// NodeRefusal.
Compiled compile(const Region& region);

/// Whether it compiles, and at the usual shapes launches no kernel for each step of a loop.
bool loops_in_registers(const Region& region);

/// Which schedules each kernel has.
struct Tactics {
  size_t first = 0;  ///< A position among its candidates. The first is the heuristics' choice.
  size_t count = 1;
};

/// The source of the plugin, which is to be called `name`. `alternatives` are the same region with ports that are
/// channel-last, or float16 in the place of float32. They become its optional signatures.
std::string emit(const Compiled& compiled, const std::string& name, const std::vector<const Compiled*>& alternatives,
                 Tactics tactics = {});

/// The IR after lowering and after each pass, and then each kernel's schedule.
std::string dump_passes(const Compiled& compiled);

/// Whether the inputs' shapes meet the region's requirements.
bool fits(const Region& region, const std::vector<model::Array>& inputs);

struct Interpretation {
  bool scheduled = false;   ///< Whether to run the kernels as they are scheduled, and not the program as it is lowered
  bool speculates = false;  ///< Whether to run the version for the usual shapes, if the inputs have those
  size_t candidate = 0;     ///< As Tactics::first
  int64_t most_elements = 1 << 20;  ///< A larger tensor is an Error.
};

/// The region's outputs by the IR's interpreter. Inputs and outputs have the model's types.
std::vector<model::Array> interpret(const Region& region, const std::vector<model::Array>& inputs,
                                    Interpretation how = {});

/// About `count` elements of each output, from float inputs of the declared extents. A region that scans, sorts or
/// scatters is an Error.
std::vector<OutputSample> sample_outputs(const Region& region, const InputElement& input_element, int64_t count);

}  // namespace plugsmith::compiler
