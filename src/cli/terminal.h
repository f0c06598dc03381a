// Writing results and errors, in colour where that is welcome.
#pragma once

#include <cstdio>
#include <string_view>

namespace plugsmith::cli {

/// A verdict at the start of a line is coloured if the stream is a terminal, and $NO_COLOR is not set.
void show(std::string_view text, std::FILE* stream = stdout);

}  // namespace plugsmith::cli
