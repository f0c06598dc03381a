#include "project/sources.h"

#include <set>

#include "base/embedded.h"
#include "base/error.h"
#include "base/text.h"

namespace plugsmith::project {
namespace {

/// Replaces each @KEY@ in one pass, so that values are never taken for keys.
std::string fill(const std::string& name, const std::map<std::string, std::string>& values) {
  const std::vector<std::string> parts = split(embedded_files().at("src/project/templates/" + name), '@');
  std::string text;
  for (size_t index = 0; index < parts.size(); ++index) {
    text += index % 2 == 0 ? parts[index] : values.at(parts[index]);
  }
  return text;
}

/// Octal escapes, unlike hexadecimal ones, cannot swallow the next character.
std::string cpp_literal(std::string_view text) {
  std::string literal;
  for (const char character : text) {
    const bool plain =
        character >= ' ' && character <= '~' && character != '"' && character != '\\' && character != '?';
    literal += plain ? std::string(1, character) : fmt::format("\\{:03o}", static_cast<unsigned char>(character));
  }
  return '"' + literal + '"';
}

std::string describe(const std::vector<plan::Plugin>& plugins) {
  std::string text;
  for (const plan::Plugin& plugin : plugins) {
    text += fmt::format("{}, version {}, for\n", plugin.name, plugin.type.version);
    for (const std::string& node : plugin.nodes) {
      text += fmt::format("  node {}\n", quote(node));
    }
  }
  return text;
}

std::string entry_point(const std::vector<plan::Plugin>& plugins, const std::set<std::string>& folders) {
  std::string includes;
  for (const std::string& folder : folders) {
    includes += fmt::format("#include \"{}/op.h\"\n", folder);
  }
  std::string aliases;
  std::vector<std::string> types;
  for (const plan::Plugin& plugin : plugins) {
    types.push_back(fmt::format("plugsmith::{}::{}", plugin.type.folder, plugin.type.type));
    if (plugin.name != plugin.type.name) {
      aliases += fmt::format("struct {0} : {1} {{\n  static constexpr const char* kName = \"{0}\";\n}};\n\n",
                             plugin.name, types.back());
      types.back() = plugin.name;
    }
  }
  return fill("plugins.cpp.in", {{"INCLUDES", includes},
                                 {"ALIASES", aliases},
                                 {"OPERATORS", fmt::format("{}", fmt::join(types, ",\n                  "))}});
}

}  // namespace

Files library_sources(const std::vector<plan::Plugin>& plugins, const std::string& name_space) {
  std::set<std::string> folders;
  for (const plan::Plugin& plugin : plugins) {
    folders.insert(plugin.type.folder);
  }
  Files files = {{"src/plugins.cpp", entry_point(plugins, folders)},
                 {"src/namespace.cpp", fill("namespace.cpp.in", {{"NAMESPACE", cpp_literal(name_space)}})}};
  for (const auto& [path, contents] : embedded_files()) {
    const std::vector<std::string> parts = split(path, '/');
    if (parts[0] == "sdk" || (parts[0] == "ops" && folders.contains(parts[1]))) {
      files["src" + std::string(path.substr(parts[0].size()))] = contents;
    }
  }
  return files;
}

std::string cmake_lists(const Files& sources, const std::vector<std::string>& architectures) {
  std::vector<std::string> kernels;
  for (const auto& [path, contents] : sources) {
    if (path.ends_with(".cu")) {
      kernels.push_back("  " + path);
    }
  }
  return fill("CMakeLists.txt.in", {{"KERNELS", fmt::format("{}", fmt::join(kernels, "\n"))},
                                    {"ARCHITECTURES", fmt::format("{}", fmt::join(architectures, "-real "))}});
}

std::string readme(const std::vector<plan::Plugin>& plugins, const std::string& name_space,
                   const std::string& shape_flags, bool needs_shapes) {
  if (plugins.empty()) {
    return "# A model for TensorRT\n\nplugsmith replaced no node of `model.onnx`, so there is no library to load.\n"
           "`report.json` lists any node that is unresolved.\n";
  }
  return fill(
      "README.md.in",
      {{"PLUGINS", describe(plugins) + "in the namespace " + quote(name_space)},
       {"SHAPES", shape_flags},
       {"SHAPES_NOTE",
        needs_shapes
            ? " The model has dynamic shapes: add `--optShapes`, and\n`--minShapes` and `--maxShapes` for a range."
            : ""}});
}

}  // namespace plugsmith::project
