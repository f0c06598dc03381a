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

std::string describe(const std::vector<plan::Plugin>& plugins) {
  std::string text;
  for (const plan::Plugin& plugin : plugins) {
    text += fmt::format("{}, version {}, for\n", escape(plugin.name), plugin.type.version);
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
    if (plugin.generated != nullptr) {
      aliases += fmt::format("namespace plugsmith::generated::{} {{\nextern const Definition kDefinition;\n}}\n\n",
                             plugin.generated->identifier);
      types.push_back(
          fmt::format("plugsmith::Defined<plugsmith::generated::{}::kDefinition>", plugin.generated->identifier));
      continue;
    }
    types.push_back(fmt::format("plugsmith::{}::{}", plugin.type.folder, plugin.type.type));
    if (plugin.name != plugin.type.name) {
      const std::string alias = fmt::format("{}{}", plugin.type.type, types.size());
      aliases += fmt::format("struct {} : {} {{\n  static constexpr const char* kName = {};\n}};\n\n", alias,
                             types.back(), cpp_literal(plugin.name));
      types.back() = alias;
    }
  }
  return fill("plugins.cpp.in", {{"INCLUDES", includes},
                                 {"ALIASES", aliases},
                                 {"OPERATORS", fmt::format("{}", fmt::join(types, ",\n                  "))}});
}

}  // namespace

Files library_sources(const std::vector<plan::Plugin>& plugins, const std::string& name_space) {
  std::set<std::string> folders;
  Files files;
  for (const plan::Plugin& plugin : plugins) {
    if (plugin.generated != nullptr) {
      files[fmt::format("{}{}.cu", kGeneratedFolder, plugin.generated->identifier)] = plugin.generated->source;
    } else {
      folders.insert(plugin.type.folder);
    }
  }
  files["src/plugins.cpp"] = entry_point(plugins, folders);
  files["src/namespace.cpp"] = fill("namespace.cpp.in", {{"NAMESPACE", cpp_literal(name_space)}});
  for (const auto& [path, contents] : embedded_files()) {
    const std::vector<std::string> parts = split(path, '/');
    if (parts[0] == "sdk" || (parts[0] == "ops" && folders.contains(parts[1]))) {
      files["src" + std::string(path.substr(parts[0].size()))] = contents;
    }
  }
  return files;
}

Files tpat_sources(const plan::Plugin& plugin) {
  Files files = library_sources({plugin}, "");
  const std::string entry = files.extract("src/plugins.cpp").mapped();
  const size_t split = entry.find("PLUGSMITH_LIBRARY");
  std::string kernels;
  Files result = {{"src/" + plugin.name + ".h",
                   "#pragma once\n\n" + entry.substr(entry.find('\n') + 1, split - entry.find('\n') - 2)}};
  for (auto& [path, contents] : files) {
    if (path.starts_with(kGeneratedFolder)) {
      kernels += contents;
    } else if (path.ends_with(".cu")) {
      kernels += fmt::format("#include \"{}h\"\n", path.substr(std::strlen("src/")));
      result[path + "h"] = std::move(contents);
    } else if (!path.ends_with(".cpp")) {
      result[path] = std::move(contents);
    }
  }
  result["src/" + plugin.name + ".cu"] =
      fmt::format("{}\n#include \"{}.h\"\n\nconst char kPluginNamespace[] = \"\";\n\n{}", kernels, plugin.name,
                  entry.substr(split));
  return result;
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
