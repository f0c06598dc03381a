// The text files of an output folder. They depend on what the model means, never on paths or time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/apply.h"

namespace plugsmith::project {

/// Contents by relative path.
using Files = std::map<std::string, std::string>;

constexpr std::string_view kGeneratedFolder = "src/generated/";
constexpr const char* kGeneratedList = "src/generated_list.cpp";

/// The user's kernels. Each is compiled as a part of the file that includes it.
constexpr std::string_view kUserFolder = "src/user/";

/// The code that hands a library's plugins to TensorRT.
struct EntryPoint {
  std::string declarations;
  std::string exports;
};

EntryPoint entry_point(const std::vector<plan::Plugin>& plugins, const target::Target& target);

/// Everything under src/, except for the operators of specs.
Files library_sources(const std::vector<plan::Plugin>& plugins, const std::string& name_space,
                      const target::Target& target);

/// Switches off the tuned kernels' variants that none of the plugins' nodes needs.
void leave_out_unused_variants(Files& sources, const std::vector<plan::Plugin>& plugins, const target::Target& target);

/// Whether a file under src/ is compiled by itself.
bool is_unit(const std::string& path);

/// Replaces each @KEY@ of a file in templates/.
std::string fill_template(const std::string& name, const std::map<std::string, std::string>& values);

/// As a quoted argument of CMake's.
std::string cmake_literal(const std::string& text);

std::string cmake_lists(const Files& sources, const std::vector<std::string>& architectures,
                        const std::string& root = "src", const std::string& library = "plugins");

}  // namespace plugsmith::project
