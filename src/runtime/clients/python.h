// The Python worker (python/plugsmith/worker.py). ONNX Runtime, ONNX's evaluator and NumPy run there, because they may
// abort, and so that plugsmith need not link to them.
#pragma once

#include <sys/types.h>

#include <map>

#include "base/channel.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "operator/testing.h"

namespace plugsmith::runtime {

using Arrays = std::map<std::string, model::Array>;

enum class Engine {
  kOnnxRuntime,
  kReferenceEvaluator,
  kFirstThatWorks,
  kFirstThatLoads,  ///< Inputs that ONNX Runtime refuses are not put to the evaluator, which checks less.
};

/// The user's own reference failed, which no other input or oracle can make up for.
class ScriptError : public Error {
 public:
  using Error::Error;
};

/// $PLUGSMITH_PYTHON, or python3.
fs::path find_python();

/// As Python and .npz files know it: bytes that are not UTF-8 become U+FFFD.
std::string as_text(const std::string& name);

std::vector<const model::Array*> addresses_of(const std::vector<model::Array>& arrays);

/// It starts when first needed, and again after a crash or a `stop`. Whatever it cannot do is an Error. A forked child
/// may go on with its parent's worker, which the parent must then `stop`.
class Python {
 public:
  Python() = default;
  Python(const Python&) = delete;
  Python& operator=(const Python&) = delete;
  ~Python();

  /// Gives how it ended, if it failed and is this process's own.
  std::optional<std::string> stop();

  /// From now on ONNX Runtime fails rather than take more than so many bytes, mapped files included.
  void limit_memory(size_t bytes);

  /// From now on an evaluation that takes longer is an Error. 0 lifts the limit.
  void limit_time(int seconds) { seconds_ = seconds; }

  /// Has it import ONNX Runtime while the caller does something else.
  void warm_up();

  /// The model's graph declares only the names of its outputs, which come back in that order. Its inputs are declared
  /// from their values. External data is sought in `folder`.
  std::vector<model::Array> evaluate(onnx::ModelProto model, std::vector<std::string> names,
                                     const std::vector<const model::Array*>& inputs, Engine engine,
                                     const fs::path& folder = {});

  std::vector<model::Array> call(const op::Script& script);

  /// Runs _triton.py on a kernel in that file. Gives its description, and the cubins.
  std::pair<Json, std::vector<std::string>> compile_triton(const fs::path& file, Json request);

  /// A .npy file gives one array, with an empty name.
  Arrays load(const fs::path& file);
  void save(const fs::path& file, const Arrays& arrays);

  /// Of "python" and of each package that the worker needs. Null for one that cannot be imported.
  Json versions();

  /// The folder of an installed package.
  fs::path locate(const std::string& package);

 private:
  struct Reply {
    Json header;
    std::vector<model::Array> arrays;
  };

  void start();
  void send(Json header, const std::vector<const model::Array*>& arrays, std::string_view attachment);
  Reply ask(Json header, const std::vector<const model::Array*>& arrays = {}, std::string_view attachment = {});

  std::optional<Channel> channel_;
  pid_t child_ = 0;
  int seconds_ = 0;
};

}  // namespace plugsmith::runtime
