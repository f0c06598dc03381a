// The commands. Each prints its result, and returns the exit status: 0, 1 for a finding, or 3 if something was not
// compared.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "checks/settings.h"
#include "host/tensorrt.h"

namespace plugsmith::cli {

using host::kShapeKinds;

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
  std::string cuda_folder;
  bool has_no_makefile = false;
  bool prints = false;
};

/// Every command's flags. docs/command-line.md says which takes which.
struct Arguments {
  std::string subject;  ///< The model, the folder, the library or the spec
  std::string output;
  std::string model;
  std::string expect;
  std::string reference;
  std::string html;
  std::string engine;
  std::string tensorrt = "any";
  std::string device = "auto";
  std::string architectures;
  std::optional<std::string> name_space;
  std::vector<std::string> op_types;
  std::vector<std::string> node_names;
  std::vector<std::string> inputs;
  std::vector<std::string> plugins;
  std::vector<std::string> specs;
  std::array<std::string, kShapeKinds.size()> shapes;
  checks::Settings checks;
  host::BuilderEffort effort;
  TpatArguments tpat;
  TpgArguments tpg;
  std::optional<int32_t> tactic;
  int32_t capacity = 0;
  bool overflow_output = false;
  bool optimize = false;
  bool portable = false;
  bool no_check = false;
  bool no_engine = false;
  bool allow_unchecked = false;
  bool dump_ir = false;
  bool fp16 = false;
  bool bf16 = false;
  bool parser = false;
  bool json = false;
  bool sanitize = false;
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
