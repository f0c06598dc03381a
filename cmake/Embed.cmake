# A script: writes OUTPUT, the definition of embedded_files() (src/base/embedded.h) for FILES, which are relative to ROOT.
set(text "#include \"base/embedded.h\"\n\n")
string(APPEND text "const std::map<std::string_view, std::string_view>& plugsmith::embedded_files() {\n")
string(APPEND text "  static const std::map<std::string_view, std::string_view> files = {\n")
foreach(path IN LISTS FILES)
  file(READ "${ROOT}/${path}" contents)
  string(APPEND text "{\"${path}\", R\"plugsmith_file(${contents})plugsmith_file\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${text}  };\n  return files;\n}\n")
