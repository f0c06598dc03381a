// The command line: flags, and exit statuses.
#include <CLI/CLI.hpp>
#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/overwrites.h"
#include "cli/terminal.h"

namespace plugsmith::cli {
namespace {

/// TPAT has flags of several letters after one dash.
std::string with_long_flag(const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));
  const bool is_one = flag == "-dynamic" || flag == "-min" || flag == "-opt" || flag == "-max";
  return is_one ? fmt::format("-{}_batchsize{}", flag == "-opt" ? "-optimize" : flag, word.substr(flag.size())) : word;
}

class Parser {
 public:
  Parser() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "plugsmith " PLUGSMITH_VERSION);

    add("scan", "List the nodes that TensorRT refuses or gets wrong", scan).model().target().plugins().specs().json();
    command_->add_flag("--parser", arguments_.parser, "Also ask the installed TensorRT's own parser");
    inputs().shapes().dump_plan();

    add("build", "Write a plugin library, and a model that is wired to it", build).model().target().plugins().specs();
    option("-o,--output", arguments_.output, "The folder to write")->required()->type_name("DIR");
    option("-t,--op-types", arguments_.build.plan.selection.op_types, "Also replace the nodes of these types")
        ->type_name("OP_TYPE");
    option("-n,--nodes", arguments_.build.plan.selection.labels, "Also replace the nodes of these names")
        ->type_name("NODE");
    command_->add_flag("--optimize", arguments_.build.plan.optimize,
                       "Also replace each node and pattern that has a tuned kernel, unless that measures slower");
    shapes();
    option("--arch", arguments_.build.architectures,
           "Compute capabilities, such as 87,90 (default: this machine's GPU)")
        ->type_name("LIST");
    option("--namespace", arguments_.build.name_space, "The plugins' namespace (default: a hash of the graph)")
        ->type_name("NAME");
    command_->add_flag("--portable", arguments_.build.plan.portable,
                       "Add local functions, so that the model also runs without the library");
    command_->add_flag("--all-variants", arguments_.build.plan.all_variants,
                       "Compile the tuned kernels for every type and mode, and not only for the model's");
    command_->add_flag("--requantize", arguments_.build.plan.requantizes,
                       "Make asymmetric quantization symmetric, so that its layers run in int8. Values change");
    option("--capacity", arguments_.build.plan.capacity,
           "The most sites that a sparse layer may make (default: the model's)")
        ->check(CLI::Range(1, 1 << 30).description(""))
        ->type_name("SITES");
    command_->add_flag("--overflow-output", arguments_.build.plan.overflow_output,
                       "Have the output that counts overflows even if no sparse layer can overflow");
    dump_plan();
    command_->add_flag("--dump-ir", arguments_.build.dump_ir,
                       "Print each generated plugin's IR after each pass, to standard error");
    command_->add_flag("--no-check", arguments_.build.no_check,
                       "Compare neither the plugins nor the model with anything");
    option("--engine", arguments_.engine, "Also build an engine, with the installed TensorRT")->type_name("FILE");
    option("--heal-timeout", arguments_.heal_seconds, "The most time for mending what TensorRT refuses (default: 3600)")
        ->check(CLI::NonNegativeNumber.description(""))
        ->type_name("SECONDS");
    option("--bisect-timeout", arguments_.bisect_seconds, "The same for what it computes wrongly (default: 3600)")
        ->check(CLI::NonNegativeNumber.description(""))
        ->type_name("SECONDS");
    option("--optimize-timeout", arguments_.optimize_seconds,
           "The same for timing the plugins of --optimize; 0 keeps them all (default: 3600)")
        ->check(CLI::NonNegativeNumber.description(""))
        ->type_name("SECONDS");
    option("--replay", arguments_.build.replay, "Start from what this folder's build learned from TensorRT")
        ->type_name("DIR");
    command_->add_flag("!--without-tables", arguments_.build.plan.uses_tables)->group("");
    inputs().device().tolerance().engine().unchecked().json();

    add("run", "Run the rewired model", run).folder().inputs().device().plugins();
    option("-o,--output", arguments_.output, "Where the outputs go, keyed by name")->required()->type_name("FILE.npz");

    add_check();
    add("bench", "Time the engine, its layers and the plugins on the GPU", bench).folder().inputs().plugins();
    command_->add_flag("--no-engine", arguments_.check.no_engine, "Time only the plugins");
    option("--keep", arguments_.kept_engines, "Keep the engines here, and build only those that are not")
        ->type_name("DIR");
    builder().html().json();
    add("extract", "Write a spec for each operator that plugsmith has no kernel for", extract)
        .model()
        .target()
        .plugins();
    option("-o,--output", arguments_.output, "The file to write")->required()->type_name("SPEC.yaml");
    option("-t,--op-types", arguments_.build.plan.selection.op_types, "Also write specs for these types")
        ->type_name("OP_TYPE");
    add("new", "Write or update a folder in which you write a spec's kernels", scaffold).target();
    option("SPEC", arguments_.subject, "A YAML file")->required();
    option("-o,--output", arguments_.output, "The folder")->required()->type_name("DIR");
    add_tpat();
    add_tpg();
    add("doctor", "Say what was found on this machine, and what is missing", doctor).json();
    add("completion", "Print a shell's completion script", [](const Arguments& arguments) {
      show(completion_script(arguments.subject));
      return 0;
    });
    option("SHELL", arguments_.subject, "Load it as in: source <(plugsmith completion bash)")
        ->required()
        ->check(CLI::IsMember({"bash", "zsh", "fish"}));
    add_hidden();
  }

  int execute(int count, char** words) {
    if (count > 1 && words[1] == std::string_view("__complete")) {
      for (const auto& word : complete(app_, {words + 2, words + count})) {
        show(word + "\n");
      }
      return 0;
    }
    try {
      std::vector<std::string> reversed(std::make_reverse_iterator(words + count),
                                        std::make_reverse_iterator(words + 1));
      if (count > 1 && reversed.back() == "tpat") {
        std::ranges::transform(reversed, reversed.begin(), with_long_flag);
      }
      app_.parse(reversed);
    } catch (const CLI::Success& success) {
      return app_.exit(success);
    } catch (const CLI::ParseError& error) {
      if (!app_.get_subcommands().empty()) {
        throw Error("{}; see `plugsmith {} --help`", error.what(), app_.get_subcommands().front()->get_name());
      }
      throw Error("expected one of the commands {}{}; see `plugsmith --help`", fmt::join(names_, ", "),
                  count > 1 ? ", but got " + quote(words[1]) : "");
    }
    arguments_.words = words;
    std::string name = app_.get_subcommands().front()->get_name();
    for (const CLI::App* inner : app_.get_subcommands().front()->get_subcommands()) {
      name += " " + inner->get_name();
    }
    const auto locks = claim_outputs(name, arguments_);
    return action_(arguments_);
  }

 private:
  using Action = int (*)(const Arguments&);

  template <class T>
  CLI::Option* option(const std::string& name, T& value, const std::string& help) {
    return command_->add_option(name, value, help);
  }

  Parser& add(const std::string& name, const std::string& help, Action action) {
    names_.push_back(name);
    command_ = app_.add_subcommand(name, help)->callback([this, action] { action_ = action; });
    return *this;
  }

  void add_check() {
    add("check", "Look for faults in the plugins of a folder, or of any library", check);
    option("SUBJECT", arguments_.subject, "A folder that `build` or `new` wrote, or a plugin library")->required();
    option("--model", arguments_.check.model,
           "A model that uses the library; without it or --spec, the creators are listed")
        ->type_name("MODEL");
    auto* expect = option("--expect", arguments_.check.expect, "The right outputs for --input, keyed by name")
                       ->type_name("FILE.npz");
    option("--reference", arguments_.check.reference, "The model before its nodes became plugins")
        ->type_name("MODEL")
        ->excludes(expect);
    option("--save", arguments_.checks.save, "Keep every case here, for `replay` (default: failures, in the cache)")
        ->type_name("DIR");
    command_->add_flag("--sanitize", arguments_.check.sanitize, "Also run under compute-sanitizer, or ASan and UBSan");
    option("--engine", arguments_.engine, "Run this engine in TensorRT (default: build one, if it can)")
        ->check(CLI::ExistingFile.description(""))
        ->type_name("FILE");
    inputs().shapes().device().plugins().specs().tolerance().engine().unchecked().debugging().json();

    add("replay", "Check one saved case in a single process, for a debugger or a sanitizer", replay)
        .debugging()
        .unchecked()
        .json();
    option("CASE", arguments_.subject, "A folder that `check` saved")->required();
    option("--plugins", arguments_.plugins, "Load these in the place of the case's libraries")->type_name("LIBRARY.so");
    command_->add_flag("--debug", arguments_.debug,
                       "Compile the output folder's sources for a debugger, and use those");
    command_->add_flag("--bare", arguments_.bare, "Only run it, without guards around the buffers");
  }

  /// For python/plugsmith/plugin.py alone. An empty group hides them.
  void add_hidden() {
    app_.add_subcommand("__gpu")->group("")->callback([this] { action_ = name_gpu; });
    command_ = app_.add_subcommand("__call")->group("")->callback([this] { action_ = call; });
    option("LIBRARY", arguments_.subject, "")->required();
    option("--model", arguments_.check.model, "")->required();
    option("--output", arguments_.output, "")->required();
    option("--tactic", arguments_.tactic, "");
  }

  /// After the command's own --engine.
  Parser& engine() {
    command_->add_flag("--no-engine", arguments_.check.no_engine, "Leave TensorRT out")->excludes("--engine");
    command_->add_flag("--fp16", arguments_.fp16, "Compute float32 layers in float16, where that does no harm");
    command_->add_flag("--bf16", arguments_.bf16, "The same in bfloat16")->excludes("--fp16");
    return builder();
  }

  Parser& builder() {
    option("--builder-level", arguments_.effort.level, "TensorRT's optimization level, from 0, the quickest, to 5")
        ->check(CLI::Range(0, 5).description(""))
        ->type_name("LEVEL");
    option("--engine-timeout", arguments_.effort.seconds, "After which a call of TensorRT is a hang (default: 3600)")
        ->check(CLI::PositiveNumber.description(""))
        ->type_name("SECONDS");
    option("--timing-cache", arguments_.effort.timing_cache, "Keep TensorRT's timings here, for later builds")
        ->type_name("FILE");
    return *this;
  }

  void dump_plan() {
    command_->add_flag("--dump-plan", arguments_.build.dump_plan,
                       "Print each replacement, with its plugins' ports, to standard error");
  }

  Parser& unchecked() {
    command_->add_flag("--allow-unchecked", arguments_.allow_unchecked, "Pass even if something could not be compared");
    return *this;
  }

  Parser& debugging() {
    command_->add_flag("--trace", arguments_.checks.trace, "Print each call into a plugin");
    return html();
  }

  Parser& html() {
    option("--html", arguments_.html, "Also write the result as a page")->type_name("FILE");
    return *this;
  }

  void add_tpat() {
    TpatArguments& own = arguments_.tpat;
    add("tpat", "Replace nodes as TPAT does, with its flags and its files", tpat).device().unchecked().json();
    option("-i,--input_model_path", arguments_.subject, "An ONNX file")->required()->type_name("MODEL");
    option("-o,--output_model_path", arguments_.output, "The ONNX file to write")->required()->type_name("MODEL");
    option("-n,--node_names", arguments_.build.plan.selection.labels, "Replace the nodes of these names")
        ->type_name("NODE");
    option("-t,--node_types", arguments_.build.plan.selection.op_types, "Replace the nodes of these types")
        ->type_name("OP_TYPE");
    option("-p,--plugin_name_dict", own.plugin_names, "Replace these nodes: {\"node\": \"plugin name\"}")
        ->type_name("JSON");
    option("--dynamic_batchsize", own.dynamic,
           "Or -dynamic. Plugins are right at every size; this checks them at those below")
        ->transform(CLI::IsMember({"true", "false"}, CLI::ignore_case));
    option("--min_batchsize", own.batch_sizes[0], "Or -min")->check(CLI::PositiveNumber.description(""));
    option("--optimize_batchsize", own.batch_sizes[1], "Or -opt")->check(CLI::PositiveNumber.description(""));
    option("--max_batchsize", own.batch_sizes[2], "Or -max")->check(CLI::PositiveNumber.description(""));
  }

  void add_tpg() {
    TpgArguments& own = arguments_.tpg;
    names_.emplace_back("tpg");
    CLI::App* parent =
        app_.add_subcommand("tpg", "extract and new, with tpg's flags and its files")->require_subcommand(1);
    command_ =
        parent->add_subcommand("extract", "Write a spec as tpg does")->callback([this] { action_ = tpg_extract; });
    option("--onnx", arguments_.subject, "An ONNX file")->required()->type_name("MODEL");
    option("--yaml", arguments_.output, "The file to write")->required()->type_name("SPEC.yaml");
    option("--custom_operators", own.custom_operators, "Only these types (default: all that the release lacks)")
        ->type_name("A,B");
    option("--trt_version", own.release, "The TensorRT release (default: 8.4)")->type_name("RELEASE");
    option("--io_tensors", own.io_tensors, "Shapes, such as OP:1x3,-1x3:1x3")->type_name("SHAPES");
    option("--format_combinations", own.format_combinations, "Types, such as OP:float32+float32")->type_name("TYPES");

    command_ = parent->add_subcommand("generate", "Write a scaffold for each operator")->callback([this] {
      action_ = tpg_generate;
    });
    option("--yaml", arguments_.subject, "The spec")->required()->type_name("SPEC.yaml");
    option("-o,--output", arguments_.output, "Where the folders go (default: here)")->type_name("DIR");
    command_->add_flag("--no_makefile", own.has_no_makefile, "Write only CMakeLists.txt");
    command_->add_flag("--print", own.prints, "Also print the kernel's file and its header");
    option("--trt_lib_dir", own.library_folder, "Only tells whether TensorRT is release 8")->type_name("DIR");
    option("--trt_include_dir", own.include_folder, "Likewise")->type_name("DIR");
    command_->add_option("--cuda_include_dir", "Ignored, since nvcc finds its headers")->type_name("DIR");
    target();
  }

  Parser& specs() {
    option("--spec", arguments_.specs, "Specs of your own operators, or their scaffolds")->type_name("SPEC.yaml");
    return *this;
  }

  Parser& model() {
    option("MODEL", arguments_.subject, "An ONNX file")->required();
    return *this;
  }
  Parser& folder() {
    option("DIR", arguments_.subject, "A folder that `build` wrote")->required();
    return *this;
  }
  Parser& json() {
    command_->add_flag("--json", arguments_.json, "Print JSON");
    return *this;
  }

  Parser& target() {
    option("--trt", arguments_.tensorrt, "The TensorRT release: such as 10.3, installed, or any (default: 10.3 on)")
        ->type_name("RELEASE");
    return *this;
  }

  Parser& plugins() {
    option("--plugins", arguments_.plugins, "Libraries that serve some nodes already")->type_name("LIBRARY.so");
    return *this;
  }

  Parser& inputs() {
    option("--input", arguments_.inputs, "NAME=FILE.npy, or FILE.npz keyed by input name; may be repeated")
        ->type_name("INPUT");
    return *this;
  }

  Parser& device() {
    option("--device", arguments_.device, "Where plugins run; cpu is the emulator")
        ->check(CLI::IsMember({"auto", "gpu", "cpu"}));
    return *this;
  }

  Parser& shapes() {
    for (size_t index = 0; index < kShapeKinds.size(); ++index) {
      option(fmt::format("--{}-shapes", kShapeKinds.at(index)), arguments_.shapes.at(index),
             "Shapes to check at, such as image:1x3x64x64, or the values of an input that is a shape")
          ->type_name("SHAPES");
    }
    return *this;
  }

  Parser& tolerance() {
    option("--timeout", arguments_.checks.timeout,
           "Seconds after which a call into a plugin hangs (default: from 30, by size)")
        ->check(CLI::PositiveNumber.description(""));
    option("--rtol", arguments_.checks.tolerance.rtol, "Relative tolerance (default: by type)")
        ->check(CLI::NonNegativeNumber.description(""));
    option("--atol", arguments_.checks.tolerance.atol, "Absolute tolerance (default: by type)")
        ->check(CLI::NonNegativeNumber.description(""));
    return *this;
  }

  CLI::App app_{"From an ONNX model that TensorRT refuses to a fast, checked plugin library.", "plugsmith"};
  CLI::App* command_ = nullptr;
  std::vector<std::string> names_;
  Arguments arguments_;
  Action action_ = nullptr;
};

int fail(int status, std::string_view message) {
  try {
    show(fmt::format("plugsmith: error: {}\n", message), stderr);
  } catch (const std::exception&) {
    return status;  // There is nowhere left to say it.
  }
  return status;
}

}  // namespace
}  // namespace plugsmith::cli

int main(int count, char** words) {
  using plugsmith::cli::fail;
  std::signal(SIGPIPE, SIG_DFL);  // Python ignores it, and that is inherited.
  std::signal(SIGXFSZ, SIG_IGN);  // A file that grows too large is then an error like any other.
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, no child's exit status could be read.
  try {
    const int status = plugsmith::cli::Parser().execute(count, words);
    return std::fflush(stdout) == 0 ? status
                                    : fail(2, fmt::format("cannot write the results: {}", std::strerror(errno)));
  } catch (const plugsmith::Fault& fault) {
    return fail(1, fault.what());
  } catch (const std::bad_alloc&) {
    return fail(2, "out of memory");
  } catch (const std::exception& error) {
    return fail(2, error.what());
  }
}
