// The commands. Each prints its result, and returns the exit status: 0, 1 for a finding, or 3 if something was not
// compared.
#pragma once

#include "pipeline/options.h"

namespace plugsmith::cli {

using runtime::kShapeKinds;

/// TPAT's flags, beyond those that `build` has too.
struct TpatArguments {
  std::string plugin_names;  ///< JSON
  std::string dynamic = "false";
  std::array<std::optional<int64_t>, kShapeKinds.size()> batch_sizes;
};

/// tpg's flags, beyond the model, the spec and the output.
struct TpgArguments {
  std::string custom_operators;
  std::string release = "8.4";
  std::vector<std::string> io_tensors;
  std::vector<std::string> format_combinations;
  std::string library_folder;
  std::string include_folder;
  bool has_no_makefile = false;
  bool prints = false;
};

/// Every command's flags. docs/command-line.md says which takes which.
struct Arguments : pipeline::Options {
  std::string subject;  ///< The model, the folder, the library or the spec
  std::string output;
  std::string html;
  pipeline::BuildOptions build;
  pipeline::CheckOptions check;
  TpatArguments tpat;
  TpgArguments tpg;
  std::optional<int32_t> tactic;
  bool parser = false;
  bool json = false;
  bool debug = false;
  bool bare = false;
  char** words = nullptr;  ///< All of them, as the program got them
};

int scan(const Arguments& arguments);
int build(const Arguments& arguments);
int run(const Arguments& arguments);
int check(const Arguments& arguments);
int replay(const Arguments& arguments);
int bench(const Arguments& arguments);
int doctor(const Arguments& arguments);
int call(const Arguments& arguments);
int name_gpu(const Arguments& arguments);
int tpat(const Arguments& arguments);
int extract(const Arguments& arguments);
int scaffold(const Arguments& arguments);
int tpg_extract(const Arguments& arguments);
int tpg_generate(const Arguments& arguments);

}  // namespace plugsmith::cli
