// The user's own TensorRT, through its Python bindings, which may be in another Python than plugsmith's. It runs in
// other processes, because it may crash. Builds share one while they succeed, since the builder takes seconds to load.
#pragma once

#include "runtime/builder_flags.h"
#include "runtime/clients/tensorrt_process.h"
#include "runtime/profile.h"

namespace plugsmith::runtime {

/// An ONNX file, and the plugin libraries that it needs.
struct Network {
  fs::path model;
  std::vector<fs::path> libraries;
  int plugins_without_libraries = 0;  ///< How many plugin layers are known to need neither cuBLAS nor cuDNN
};

/// What trades the time of a build against the speed of its engine.
struct BuilderEffort {
  std::optional<int> level;       ///< TensorRT's optimization level
  std::string timing_cache;       ///< A file that is read if it is there, and then written
  int seconds = 3600;             ///< After which a build or a run counts as a hang
  bool only_parses = false;       ///< The engine's file is then empty.
  bool describes_layers = false;  ///< The engine then knows each layer's type and tensors.
};

/// TensorRT has not done what it was asked to.
struct Refusal : Error {
  explicit Refusal(const std::string& message) : Error("{}", message) {}

  std::map<std::string, std::string> reasons;  ///< The parser's, by the names of the nodes
  std::string log;
  bool is_of_parser = false;
  bool has_died = false;  ///< It crashed, hung, or ran out of memory.
};

/// bfloat16 as float32, which NumPy has.
Arrays for_numpy(Arrays arrays);

/// Whatever it cannot do is an Error, and a Refusal if TensorRT was reached.
class TensorRt {
 public:
  struct Installation {
    std::string package;  ///< Or the library, if there are no bindings
    std::string version;
    fs::path python;
    bool has_bindings = false;
    bool builds = false;  ///< It has a parser and a builder.
    bool is_rtx = false;
    bool needs_gpu = true;  ///< Only the tests' simulation does not.

    /// The release whose rules it follows.
    target::Target release() const;

    /// Whether it can load a library for the target, and is one of the target's releases or a later one.
    bool suits(const target::Target& target) const;

    std::string name() const { return (is_rtx ? "TensorRT-RTX " : "TensorRT ") + version; }
  };

  TensorRt();

  /// In $PLUGSMITH_TENSORRT_PYTHON, or else in plugsmith's own Python or the system's. TensorRT-RTX has release numbers
  /// of its own.
  const std::optional<Installation>& find(bool rtx_too = true);

  /// Whether its engines can run with libraries for the GPU, or else with the emulator's.
  bool runs_on(bool gpu);

  /// An Error for `flag`, unless the installation builds.
  Installation expect_builder(const std::string& flag);

  /// What the parser says: {"tensorrt", "accepted", "errors": [{"name", "op_type", "reason"}]}.
  Json parse(const Network& network);

  void build(const Network& network, const Profile& profile, const BuilderFlags& flags, const BuilderEffort& effort,
             const fs::path& engine);

  /// Starts loading a builder that takes any libraries, for the next `build`.
  void warm_up(const BuilderEffort& effort);

  /// Frees the builder's memory, until the next `build`.
  void unload_builder() { builder_.reset(); }

  /// Loads the engine, and gives its outputs for each set of inputs. `python` writes and reads the arrays.
  std::vector<Arrays> run(const fs::path& engine, const std::vector<fs::path>& libraries,
                          const std::vector<Arrays>& inputs, const BuilderEffort& effort, Python& python);

  /// See `measure` in python/plugsmith/_timing.py.
  Json time(const fs::path& engine, const std::vector<fs::path>& libraries, const Arrays& inputs,
            const BuilderEffort& effort, Python& python);

 private:
  Json ask(const fs::path& python, const std::string& function, const std::vector<fs::path>& paths,
           const Json& arguments) const;

  void prepare_to_run(const std::vector<Arrays>& inputs, Python& python) const;

  ScratchFolder scratch_;
  bool has_searched_ = false;
  std::optional<Installation> installation_;
  std::optional<TensorRtProcess> builder_;
  std::optional<std::vector<fs::path>> builders_libraries_;  ///< Once it has loaded some, it takes no others.
};

}  // namespace plugsmith::runtime
