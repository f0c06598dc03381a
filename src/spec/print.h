// The C++ that a spec stands for: the operator struct, and what the user's functions receive.
#pragma once

#include <map>

#include "spec/spec.h"

namespace plugsmith::spec {

/// Contents by path, all in the spec's `folder`. `kernel` is the user's file, as an #include in there would name it.
std::map<std::string, std::string> print_operator(const Spec& spec, const std::string& kernel, int tactics = 0);

/// The user's file as it starts.
std::string print_skeleton(const Spec& spec);

}  // namespace plugsmith::spec
