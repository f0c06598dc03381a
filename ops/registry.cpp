// The list of tuned operators. To add one, write its folder and name it here.
#include "grid_sample/tool/spellings.h"
#include "model/tuned.h"
#include "sparse/tool/nodes.h"

namespace plugsmith::model {

std::unique_ptr<Tuned> match_tuned(const onnx::NodeProto& node) {
  for (const auto match : {grid_sample::match, sparse::match}) {
    if (auto tuned = match(node)) {
      return tuned;
    }
  }
  return nullptr;
}

}  // namespace plugsmith::model
