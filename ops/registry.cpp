// The list of tuned operators. To add one, write its folder and name it here.
#include "grid_sample/tool/spellings.h"
#include "model/tuned.h"
#include "sparse/tool/nodes.h"
#if __has_include("bev/tool/spellings.h")
#include "bev/tool/spellings.h"
#endif
#if __has_include("deform_attention/tool/spellings.h")
#include "deform_attention/tool/spellings.h"
#endif
#if __has_include("deform_conv/tool/spellings.h")
#include "deform_conv/tool/spellings.h"
#endif
#if __has_include("nms/tool/spellings.h")
#include "nms/tool/spellings.h"
#endif
#if __has_include("roi_align/tool/spellings.h")
#include "roi_align/tool/spellings.h"
#endif

namespace plugsmith::model {

std::unique_ptr<Tuned> match_tuned(const onnx::NodeProto& node) {
  for (const auto match : {
         grid_sample::match, sparse::match,
#if __has_include("bev/tool/spellings.h")
             bev::match,
#endif
#if __has_include("deform_attention/tool/spellings.h")
             deform_attention::match,
#endif
#if __has_include("deform_conv/tool/spellings.h")
             deform_conv::match,
#endif
#if __has_include("nms/tool/spellings.h")
             nms::match,
#endif
#if __has_include("roi_align/tool/spellings.h")
             roi_align::match,
#endif
       }) {
    if (auto tuned = match(node)) {
      return tuned;
    }
  }
  return nullptr;
}

}  // namespace plugsmith::model
