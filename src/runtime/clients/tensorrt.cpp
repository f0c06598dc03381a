#include "runtime/clients/tensorrt.h"

#include <csignal>
#include <cstring>
#include <regex>

#include "base/embedded.h"
#include "base/process.h"
#include "base/text.h"

namespace plugsmith::runtime {
namespace {

constexpr const char* kPythonVariable = "PLUGSMITH_TENSORRT_PYTHON";

/// JetPack and NVIDIA's Debian packages install the bindings for the system's Python.
std::vector<fs::path> pythons_to_search() {
  const std::string named = environment(kPythonVariable);
  if (named.empty()) {
    std::vector<fs::path> pythons = {find_python()};
    if (const auto system = find_program("/usr/bin/python3")) {
      pythons.push_back(*system);
    }
    return pythons;
  }
  const auto python = find_program(named);
  if (!python) {
    throw Error("${}: expected the Python that has TensorRT's bindings, but {} is no program", kPythonVariable,
                quote(named));
  }
  return {*python};
}

std::vector<fs::path> joined(std::vector<fs::path> first, const std::vector<fs::path>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Refusal death(const TensorRtProcess::Answer& answer, const std::string& function, int seconds) {
  const std::vector<std::string> lines = split(trimmed(answer.log), '\n');
  const std::string how = answer.failure == strsignal(SIGALRM)
                              ? fmt::format("hung for {} s, which is --engine-timeout,", seconds)
                              : fmt::format("died ({})", answer.failure);
  Refusal refusal(
      fmt::format("TensorRT {} when it was asked to {}{}", how, function,
                  lines.empty() || lines.back().empty() ? "" : "; its last words were: " + escape(lines.back())));
  refusal.log = answer.log;
  refusal.has_died = true;
  return refusal;
}

Json result_of(TensorRtProcess& process, const std::string& function, const std::vector<fs::path>& paths,
               const Json& arguments) {
  const TensorRtProcess::Answer answer = process.ask(function, paths, arguments);
  if (answer.reply.is_null()) {
    throw death(answer, function, arguments.value("seconds", 0));
  }
  if (answer.reply.contains("error")) {
    Refusal refusal(answer.reply["error"].get<std::string>());
    refusal.log = answer.log;
    refusal.is_of_parser = answer.reply.contains("nodes");
    refusal.has_died = std::regex_search(
        refusal.what(), std::regex("out of memory|OutOfMemory|MemoryError|bad_alloc", std::regex::icase));
    for (const Json& error : answer.reply.value("nodes", Json::array())) {
      refusal.reasons.emplace(error["name"], error["reason"]);
    }
    throw std::move(refusal);
  }
  return answer.reply["result"];
}

}  // namespace

Arrays for_numpy(Arrays arrays) {
  for (auto& [name, array] : arrays) {
    if (array.element == onnx::TensorProto::BFLOAT16) {
      array = array.converted(onnx::TensorProto::FLOAT);
    }
  }
  return arrays;
}

target::Target TensorRt::Installation::release() const { return target::Target::parse(is_rtx ? "11.4" : version); }

bool TensorRt::Installation::suits(const target::Target& target) const {
  return release().oldest >= target.oldest && release().is_legacy() == target.is_legacy();
}

TensorRt::TensorRt() : scratch_(fs::temp_directory_path()) {
  write_file(scratch_.path() / "main.py", "from plugsmith._engine import serve\nserve()\n");
  write_file(scratch_.path() / "plugsmith/__init__.py", "");
  for (const std::string name : {"plugsmith/_engine.py", "plugsmith/_tensorrt.py", "plugsmith/_timing.py"}) {
    write_file(scratch_.path() / name, embedded_files().at("python/" + name));
  }
}

Json TensorRt::ask(const fs::path& python, const std::string& function, const std::vector<fs::path>& paths,
                   const Json& arguments) const {
  TensorRtProcess process(python, scratch_.path());
  return result_of(process, function, paths, arguments);
}

const std::optional<TensorRt::Installation>& TensorRt::find(bool rtx_too) {
  if (std::exchange(has_searched_, true)) {
    return installation_;
  }
  for (const fs::path& python : pythons_to_search()) {
    const Json found = ask(python, "describe", {}, {{"rtx_too", rtx_too}});
    if (!found.is_null() && (!installation_ || (found["has_bindings"] && !installation_->has_bindings))) {
      installation_ = {found["package"],
                       found["version"],
                       python,
                       found["has_bindings"],
                       found["builds"],
                       found["is_rtx"],
                       found.value("needs_gpu", true)};
    }
    if (!found.is_null() && found.value("rtx_library", Json()).is_string()) {
      // Its parser aborts unless it finds the library by this name, which its wheel lacks.
      fs::create_symlink(found["rtx_library"].get<std::string>(), scratch_.path() / "libtensorrt_rtx.so");
    }
    if (installation_ && installation_->has_bindings) {
      break;
    }
  }
  return installation_;
}

bool TensorRt::runs_on(bool gpu) {
  return gpu || (!environment(kPythonVariable).empty() && find() && !find()->needs_gpu);
}

TensorRt::Installation TensorRt::expect_builder(const std::string& flag) {
  const auto& found = find();
  if (!found || !found->builds) {
    throw Error(
        "{} needs TensorRT's Python bindings with a parser and a builder, but this Python has {}; `pip install "
        "tensorrt`, or name the Python that has them in ${}",
        flag, found ? "only " + found->package : "none", kPythonVariable);
  }
  return *found;
}

Json TensorRt::parse(const Network& network) {
  return ask(find().value().python, "parse", joined({network.model}, network.libraries), Json::object());
}

void TensorRt::warm_up(const BuilderEffort& effort) {
  if (!builder_ || !builder_->is_own() || builders_libraries_) {
    builder_.emplace(find().value().python, scratch_.path()).warm_up(effort.seconds);
    builders_libraries_.reset();
  }
}

void TensorRt::build(const Network& network, const Profile& profile, const BuilderFlags& flags,
                     const BuilderEffort& effort, const fs::path& engine) {
  const Json settings = {{"shapes", profile.range()},
                         {"strongly_typed", flags.strongly_typed},
                         {"fp16", flags.fp16},
                         {"bf16", flags.bf16},
                         {"int8", flags.int8},
                         {"tf32", flags.tf32},
                         {"faster_dynamic_shapes", flags.faster_dynamic_shapes},
                         {"float32_layers", flags.float32_layers},
                         {"describes_layers", effort.describes_layers},
                         {"plugins_without_libraries", network.plugins_without_libraries},
                         {"seconds", effort.seconds},
                         {"only_parses", effort.only_parses},
                         {"level", effort.level ? Json(*effort.level) : Json()}};
  if (!builder_ || !builder_->is_own() || builders_libraries_ != network.libraries) {
    warm_up(effort);
  }
  if (!network.libraries.empty()) {
    builders_libraries_ = network.libraries;
  }
  try {
    replace_file(engine, [&](const fs::path& partial) {
      result_of(builder_.value(), "build", joined({network.model, partial, effort.timing_cache}, network.libraries),
                settings);
    });
  } catch (const Refusal& refusal) {
    if (refusal.reasons.empty()) {  // Only the parser's errors are known to leave no damage.
      unload_builder();
    }
    throw;
  }
}

void TensorRt::prepare_to_run(const std::vector<Arrays>& inputs, Python& python) const {
  // Polygraphy is pure Python, so ours serves whichever Python has the bindings.
  if (const fs::path link = scratch_.path() / "polygraphy"; !fs::exists(link)) {
    fs::create_directory_symlink(python.locate("polygraphy"), link);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    python.save(scratch_.path() / fmt::format("inputs{}.npz", index), for_numpy(inputs[index]));
  }
}

Json TensorRt::time(const fs::path& engine, const std::vector<fs::path>& libraries, const Arrays& inputs,
                    const BuilderEffort& effort, Python& python) {
  prepare_to_run({inputs}, python);
  return ask(find().value().python, "time", joined({engine, scratch_.path()}, libraries),
             {{"seconds", effort.seconds}, {"by_layer", effort.describes_layers}});
}

std::vector<Arrays> TensorRt::run(const fs::path& engine, const std::vector<fs::path>& libraries,
                                  const std::vector<Arrays>& inputs, const BuilderEffort& effort, Python& python) {
  prepare_to_run(inputs, python);
  const Json names = ask(find().value().python, "run", joined({engine, scratch_.path()}, libraries),
                         {{"seconds", effort.seconds}, {"count", inputs.size()}});
  std::vector<Arrays> outputs(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    Arrays arrays = python.load(scratch_.path() / fmt::format("outputs{}.npz", index));
    for (size_t position = 0; position < names.size(); ++position) {
      outputs[index][names[position]] = std::move(arrays.at(fmt::format("arr_{}", position)));
    }
  }
  return outputs;
}

}  // namespace plugsmith::runtime
