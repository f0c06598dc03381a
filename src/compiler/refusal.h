// Why a region cannot be compiled. The message gives the reason and the remedy.
#pragma once

#include "base/error.h"

namespace plugsmith::compiler {

class Refusal : public Error {
 public:
  using Error::Error;
};

class NodeRefusal : public Refusal {
 public:
  NodeRefusal(int node, const std::string& reason) : Refusal("{}", reason), node(node) {}

  int node;  ///< Its position among the region's nodes
};

}  // namespace plugsmith::compiler
