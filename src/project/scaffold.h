// A scaffold: the user's kernels, one file each, beside all that builds and tests them.
#pragma once

#include <set>

#include "project/sources.h"
#include "spec/spec.h"

namespace plugsmith::project {

constexpr const char* kScaffoldFile = "scaffold.json";

struct ScaffoldOptions {
  target::Target target;
  std::string library = "plugins";  ///< It builds libLIBRARY.so.
  std::string kernel = {};          ///< The user's file, if there is one operator and it should not go by its name
  bool has_makefile = false;
};

/// Writes or updates the folder. Gives the user's files, and for each whether it is new. The specs are from one file.
std::map<fs::path, bool> write_scaffold(const fs::path& folder, const spec::Specs& specs,
                                        const ScaffoldOptions& options);

bool is_scaffold(const fs::path& folder);

/// A spec file, or a scaffold, which stands for its spec.
class SpecSource {
 public:
  explicit SpecSource(const fs::path& path);

  const fs::path& file() const { return file_; }

  /// For a scaffold: the release that it is for, and the operators that it has.
  std::string tensorrt() const;
  bool covers(const spec::Spec& spec) const;

  /// The operator's kernels beside the spec, and in scaffolds that are.
  std::set<fs::path> kernels(const spec::Spec& spec) const;

  /// The only one of `kernels`. An Error if there are none or several.
  fs::path find_kernel(const spec::Spec& spec) const;

 private:
  fs::path file_;
  fs::path scaffold_;
};

/// A kernel's file and, in turn, those that it includes from beside itself.
std::vector<fs::path> with_includes(const fs::path& kernel);

/// The file of a spec's reference and, in turn, the modules that it imports from beside itself.
std::vector<fs::path> reference_modules(const spec::Spec& spec);

/// Renames each library that CMake installed in the scaffold before one of `sources` was last edited.
void set_aside_stale_libraries(const fs::path& scaffold, const std::vector<fs::path>& sources);

/// What an operator adds under src/: its generated files, the kernel, and the files that that includes.
Files user_sources(const spec::Spec& spec, const fs::path& kernel);

/// An output folder keeps each spec and its reference, for `check`.
Files stored_spec(const spec::Spec& spec);
spec::Specs read_stored_specs(const fs::path& folder);

}  // namespace plugsmith::project
