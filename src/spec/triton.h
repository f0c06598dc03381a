// An operator whose kernels are in Triton: reading that part of its spec, and the C++ that launches their cubins.
// python/plugsmith/_triton.py compiles them.
#pragma once

#include <map>

#include "spec/spec.h"

namespace plugsmith::spec {

/// The key `triton`: one launch, or a list of them. The rest of the spec has been read.
void read_triton(const Yaml& yaml, Spec& spec);

/// The tensor, buffer or count that a kernel can be given a pointer to, or null.
const Named* find_memory(const Spec& spec, const std::string& name);

/// The tensor whose number of elements a formula names as NAME_size, or null.
const Named* find_sized(const Spec& spec, const std::string& name);

/// Whether a formula's name is an attribute, an extent or a size.
bool is_known_at_run_time(const Spec& spec, const std::string& name);

/// What to compile, as _triton.py takes it.
Json triton_request(const Spec& spec, const TritonLaunch& launch, const std::vector<std::string>& architectures);

/// Its answer.
struct CompiledLaunch {
  Json description;
  std::vector<std::string> cubins;
};

/// All of the operator's sources, by path. `compiled` has an item for each launch.
std::map<std::string, std::string> print_triton(const Spec& spec, const std::vector<CompiledLaunch>& compiled);

}  // namespace plugsmith::spec
