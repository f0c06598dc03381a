# Defines the target onnx::onnx. Compiling it takes minutes, so the result is kept in the user's cache, keyed by
# everything that affects it, and shared by every checkout and by `pip install`.

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.metadata as m; d = m.distribution('onnx'); print(d.version, d.locate_file(''), sep=';')"
  OUTPUT_VARIABLE onnx_wheel
  OUTPUT_STRIP_TRAILING_WHITESPACE
  RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no onnx package, whose C++ sources are needed. Run `make`.")
endif()
list(GET onnx_wheel 0 onnx_version)
list(GET onnx_wheel 1 onnx_parent)

set(onnx_definitions ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1 __ONNX_NO_DOC_STRINGS NDEBUG)
file(SHA256 "${CMAKE_CURRENT_LIST_DIR}/onnx/CMakeLists.txt" recipe)
string(JOIN " " key ${recipe} ${onnx_definitions} ${Protobuf_VERSION} ${CMAKE_CXX_COMPILER_ID}
       ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR})
string(SHA256 key "${key}")
string(SUBSTRING "${key}" 0 12 key)

if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache "$ENV{XDG_CACHE_HOME}/plugsmith")
else()
  set(cache "$ENV{HOME}/.cache/plugsmith")
endif()
set(onnx_prefix "${cache}/onnx-${onnx_version}-${key}")

file(LOCK "${onnx_prefix}.lock")
if(NOT EXISTS "${onnx_prefix}")
  message(STATUS "Compiling libonnx ${onnx_version} into ${onnx_prefix} (once; a few minutes)")
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(work "${onnx_prefix}.work")
  file(REMOVE_RECURSE "${work}")
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/onnx" -B "${work}" -G "${CMAKE_GENERATOR}"
            "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
            "-DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE}"
            "-DONNX_PARENT=${onnx_parent}" "-DONNX_DEFINITIONS=${onnx_definitions}"
    OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${CMAKE_COMMAND}" --build "${work}" --parallel ${cores} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${CMAKE_COMMAND}" --install "${work}" --prefix "${work}/prefix"
                  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME "${work}/prefix" "${onnx_prefix}")
  file(REMOVE_RECURSE "${work}")
endif()
file(LOCK "${onnx_prefix}.lock" RELEASE)

list(REMOVE_ITEM onnx_definitions NDEBUG)
add_library(onnx::onnx STATIC IMPORTED)
set_target_properties(onnx::onnx PROPERTIES
  IMPORTED_LOCATION "${onnx_prefix}/lib/libonnx.a"
  INTERFACE_INCLUDE_DIRECTORIES "${onnx_prefix}/include"
  INTERFACE_COMPILE_DEFINITIONS "${onnx_definitions}"
  INTERFACE_LINK_LIBRARIES protobuf::libprotobuf-lite)
