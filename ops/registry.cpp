// The list of tuned operators. To add one, write its folder and name it here.
#include "bev/tool/spellings.h"
#include "deform_attention/tool/spellings.h"
#include "deform_conv/tool/spellings.h"
#include "grid_sample/tool/spellings.h"
#include "model/tuned.h"
#include "nms/tool/spellings.h"
#include "roi_align/tool/spellings.h"
#include "sparse/tool/nodes.h"

namespace plugsmith::model {

std::unique_ptr<Tuned> match_tuned(const onnx::NodeProto& node) {
  for (const auto match : {bev::match, deform_attention::match, deform_conv::match, grid_sample::match, nms::match,
                           roi_align::match, sparse::match}) {
    if (auto tuned = match(node)) {
      return tuned;
    }
  }
  return nullptr;
}

}  // namespace plugsmith::model
