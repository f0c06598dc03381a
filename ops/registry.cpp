// The list of tuned operators. To add one, write its folder and name it here.
#include "plan/registry.h"

namespace plugsmith {

// Each folder adds its spellings, patterns and passes.
// NOLINTBEGIN(readability-redundant-declaration): it is, where the folders are compiled as one unit.
// clang-format off
namespace bev { void register_with(plan::Registry& registry); }
namespace correlation { void register_with(plan::Registry& registry); }
namespace deform_attention { void register_with(plan::Registry& registry); }
namespace deform_conv { void register_with(plan::Registry& registry); }
namespace grid_sample { void register_with(plan::Registry& registry); }
namespace nms { void register_with(plan::Registry& registry); }
namespace points { void register_with(plan::Registry& registry); }
namespace roi_align { void register_with(plan::Registry& registry); }
namespace selective_scan { void register_with(plan::Registry& registry); }
namespace sparse { void register_with(plan::Registry& registry); }
// clang-format on
// NOLINTEND(readability-redundant-declaration)

plan::Registry plan::built_in_registry() {
  Registry registry;
  bev::register_with(registry);
  correlation::register_with(registry);
  deform_attention::register_with(registry);
  deform_conv::register_with(registry);
  grid_sample::register_with(registry);
  nms::register_with(registry);
  points::register_with(registry);
  roi_align::register_with(registry);
  selective_scan::register_with(registry);
  sparse::register_with(registry);
  return registry;
}

}  // namespace plugsmith
