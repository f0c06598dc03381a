// What a TensorRT release makes of a node.
#pragma once

#include <optional>
#include <string>

#include "model/graph.h"
#include "target/release.h"

namespace plugsmith::target {

/// The gravest first.
enum class Verdict { kRefused, kWrong, kSlow };

const char* name_of(Verdict verdict);

struct Problem {
  Verdict verdict;
  std::string reason;    ///< Every reason for the verdict
  Release fixed_in;      ///< The first release that takes the node as it is
  Release lost_in = {};  ///< Those before it take the node too

  /// Whether the node stays with TensorRT if no tuned plugin can take its place: most uses of it are right.
  bool is_tolerable = false;
};

/// Nothing if every release of the target imports the node and computes it rightly.
std::optional<Problem> judge(const model::Site& site, const Target& target);

inline bool is_held_to_float32(const onnx::NodeProto& node) {
  return model::find_metadata(node, kFloat32Key) != nullptr;
}

/// Whether TensorRT's parser has an importer of this name, which then wins over any plugin.
bool is_built_in(const std::string& op_type);

}  // namespace plugsmith::target
