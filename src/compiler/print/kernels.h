// A stage as structs for one of the sdk's skeletons, and the statement that runs it.
#pragma once

#include "compiler/print/body.h"

namespace plugsmith::compiler {

struct Kernel {
  Code types;
  std::string call;      ///< An expression that gives a Status, where there are `problem` and `Index`
  std::string skeleton;  ///< Its header in the sdk's kernels/
  std::string summary;   ///< For the file's opening comment
};

Kernel print_map(const Stage& stage, Host& host);
Kernel print_rows(const Stage& stage, Host& host);
Kernel print_routine(const Stage& stage, Host& host);

// What those three share.

/// `extras` go between the constructor and the call operator, whose statements are in `body`.
Code print_struct(const std::string& name, bool has_width, Body& body, const Code& extras,
                  const std::string& signature);

Code print_count(const Host& host, std::string_view function, Expr count);

class Lanes;
Code print_fits(const Host& host, const Lanes& lanes, const Exprs& conditions);

/// The statements that write each lane's values. With `deferred`, they are a lambda that is returned.
void print_stores(Body& body, const Lanes* lanes, std::vector<Store> stores, bool deferred);

/// The stores' expressions, three for each, and the stores with those replaced.
Exprs expressions_of(const std::vector<Store>& stores);
std::vector<Store> with_expressions(std::vector<Store> stores, const Exprs& expressions);

}  // namespace plugsmith::compiler
