// Files of this repository that the program carries: the sdk, the operators' kernels, templates and the Python worker.
#pragma once

#include <map>
#include <string_view>

namespace plugsmith {

/// The embedded files, by path in the repository. cmake/Embed.cmake writes the definition.
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace plugsmith
