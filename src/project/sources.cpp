#include "project/sources.h"

#include <set>

#include "base/embedded.h"
#include "base/error.h"
#include "base/text.h"

namespace plugsmith::project {
namespace {

constexpr const char* kGeneratedList = "src/generated_list.cpp";

std::string generated_list(const std::vector<std::string>& identifiers) {
  std::string declarations;
  std::string addresses;
  for (const std::string& identifier : identifiers) {
    declarations +=
        fmt::format("namespace plugsmith::generated::{} {{\nextern const Definition kDefinition;\n}}\n\n", identifier);
    addresses += fmt::format("    &plugsmith::generated::{}::kDefinition,\n", identifier);
  }
  return fill_template("generated_list.cpp.in", {{"DECLARATIONS", declarations}, {"ADDRESSES", addresses}});
}

std::string entry_point(const std::vector<plan::Plugin>& plugins, const std::set<std::string>& folders,
                        bool is_legacy) {
  std::string includes;
  for (const std::string& folder : folders) {
    includes += fmt::format("#include \"{}/op.h\"\n", folder);
  }
  std::string aliases;
  std::vector<std::string> types;
  for (const plan::Plugin& plugin : plugins) {
    if (plugin.generated != nullptr) {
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
  if (types.size() < plugins.size()) {
    aliases += "extern const plugsmith::Definition* const kGeneratedPlugins[];\n\n";
    types.emplace_back("plugsmith::AllDefined<kGeneratedPlugins>");
  }
  return fill_template("plugins.cpp.in", {{"INCLUDES", includes},
                                          {"HEADER", is_legacy ? "legacy_library.h" : "library.h"},
                                          {"MACRO", is_legacy ? "LEGACY_LIBRARY" : "LIBRARY"},
                                          {"ALIASES", aliases},
                                          {"OPERATORS", fmt::format("{}", fmt::join(types, ",\n                  "))}});
}

}  // namespace

/// In one pass, so that values are never taken for keys.
std::string fill_template(const std::string& name, const std::map<std::string, std::string>& values) {
  const std::vector<std::string> parts = split(embedded_files().at("src/project/templates/" + name), '@');
  std::string text;
  for (size_t index = 0; index < parts.size(); ++index) {
    text += index % 2 == 0 ? parts[index] : values.at(parts[index]);
  }
  return text;
}

std::string cmake_literal(const std::string& text) {
  std::string literal;
  for (const char character : text) {
    literal +=
        character == '\n' ? "\\n" : std::string(std::strchr("\"\\$;", character) != nullptr ? "\\" : "") + character;
  }
  return '"' + literal + '"';
}

bool is_unit(const std::string& path) {
  return (path.ends_with(".cu") || path.ends_with(".cpp")) && !path.starts_with(kUserFolder);
}

Files library_sources(const std::vector<plan::Plugin>& plugins, const std::string& name_space,
                      const target::Target& target) {
  std::set<std::string> folders;
  std::vector<std::string> generated;
  Files files;
  for (const plan::Plugin& plugin : plugins) {
    if (plugin.generated != nullptr) {
      files[fmt::format("{}{}.cu", kGeneratedFolder, plugin.generated->identifier)] = compiler::emit(*plugin.generated);
      generated.push_back(plugin.generated->identifier);
    } else {
      folders.insert(plugin.type.folder);
    }
  }
  if (!generated.empty()) {
    files[kGeneratedList] = generated_list(generated);
  }
  files[target.is_legacy() ? "src/plugins.cu" : "src/plugins.cpp"] = entry_point(plugins, folders, target.is_legacy());
  files["src/namespace.cpp"] = fill_template("namespace.cpp.in", {{"NAMESPACE", cpp_literal(name_space)}});
  for (const auto& [path, contents] : embedded_files()) {
    const std::vector<std::string> parts = split(path, '/');
    if (parts[0] == "sdk" || (parts[0] == "ops" && folders.contains(parts[1]))) {
      files["src" + std::string(path.substr(parts[0].size()))] = contents;
    }
  }
  return files;
}

Files tpat_sources(const plan::Plugin& plugin) {
  Files files = library_sources({plugin}, "", target::Target::parse("any"));
  const std::string entry = files.extract("src/plugins.cpp").mapped();
  const size_t split = entry.find("PLUGSMITH_LIBRARY");
  std::string kernels;
  Files result = {{"src/" + plugin.name + ".h",
                   "#pragma once\n\n" + entry.substr(entry.find('\n') + 1, split - entry.find('\n') - 2)}};
  for (auto& [path, contents] : files) {
    if (path.starts_with(kGeneratedFolder) || path == kGeneratedList) {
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

std::string cmake_lists(const Files& sources, const std::vector<std::string>& architectures, const std::string& root,
                        const std::string& library) {
  std::string kernels;
  std::string others;
  for (const auto& [path, contents] : sources) {
    (path.ends_with(".cu") ? kernels : others) += is_unit(path) ? "\n  " + path : "";
  }
  return fill_template("CMakeLists.txt.in", {{"KERNELS", kernels},
                                             {"OTHERS", others},
                                             {"ROOT", root},
                                             {"LIBRARY", library},
                                             {"ARCHITECTURES", fmt::format("{}", fmt::join(architectures, "-real "))}});
}

}  // namespace plugsmith::project
