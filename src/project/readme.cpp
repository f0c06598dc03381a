#include "project/readme.h"

#include "base/error.h"
#include "base/text.h"
#include "project/sources.h"

namespace plugsmith::project {
namespace {

constexpr const char* kDriverNote =
    "It holds the runtime of CUDA {}, so `nvidia-smi` must show a driver for CUDA {} or later.\n";

std::string list_plugins(const std::vector<plan::Plugin>& plugins) {
  std::string text;
  for (const plan::Plugin& plugin : plugins) {
    text += fmt::format("{}, version {}, for\n", escape(plugin.name), plugin.type.version);
    for (const std::string& node : plugin.nodes) {
      text += fmt::format("  node {}\n", quote(node));
    }
  }
  return text;
}

}  // namespace

std::string trtexec_library_flag(const fs::path& library, const target::Target& target) {
  const fs::path path = library.has_parent_path() ? library : "." / library;  // Else the loader would search for it.
  return fmt::format(" --{}={}", target.is_legacy() ? "plugins" : "staticPlugins", shell_word(path.string()));
}

std::string readme(const std::vector<plan::Plugin>& plugins, const std::string& name_space, const TrtexecLine& line,
                   const target::Target& target, const std::string& cuda) {
  const std::string shapes_note = line.has_example_shapes ? "The shapes are examples. Put your own in `--optShapes`, "
                                                            "with `--minShapes` and `--maxShapes` for a range.\n\n"
                                                          : "";
  const std::map<std::string, std::string> values = {
      {"LIBRARIES", line.libraries}, {"SETTINGS", line.settings}, {"SHAPES_NOTE", shapes_note}};
  if (plugins.empty()) {
    return fill_template("README_plain.md.in", values);
  }
  return fill_template("README.md.in",
                       {{"PLUGINS", list_plugins(plugins) + "in the namespace " + quote(name_space)},
                        {"RELEASES", target.is_legacy() ? "8.0 to 8.6" : "10.x and 11.x"},
                        {"DRIVER", cuda.empty() ? "" : fmt::format(kDriverNote, cuda, split(cuda, '.').at(0))},
                        {"LOADING", fill_template(target.is_legacy() ? "loading_8.md.in" : "loading.md.in", values)}});
}

}  // namespace plugsmith::project
