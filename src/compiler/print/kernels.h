// A stage's schedule as structs for one of the sdk's skeletons, and the statement that runs it.
#pragma once

#include "compiler/print/body.h"
#include "compiler/schedule/kernel.h"

namespace plugsmith::compiler {

struct Kernel {
  Code types;
  std::string call;      ///< An expression that gives a Status, where there are `problem` and `Index`
  std::string skeleton;  ///< Its header in the sdk's kernels/
  std::string summary;   ///< A line for the file's opening comment
};

Kernel print_kernel(const MapSchedule& schedule, Symbols& symbols);
Kernel print_kernel(const RowSchedule& schedule, Symbols& symbols);
Kernel print_kernel(const ProductSchedule& schedule, Symbols& symbols);
Kernel print_kernel(const RoutineSchedule& schedule, Symbols& symbols);

// What those share.

/// Prints a functor. `extras` go between the constructor and the call operator, whose statements are in `body`.
Code print_struct(const std::string& name, bool has_width, Body& body, const Code& extras,
                  const std::string& signature);

Code print_count(const Symbols& symbols, std::string_view function, Expr count);

Code print_fits(const Symbols& symbols, const Lanes& lanes);

/// The statements that write each lane's values. `lane` may be undefined. With `deferred`, they are a lambda that is
/// returned.
void print_stores(Body& body, Expr lane, std::vector<Store> stores, bool deferred);

}  // namespace plugsmith::compiler
