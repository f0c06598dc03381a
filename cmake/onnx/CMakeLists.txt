# libonnx, from the C++ sources inside PyPI's onnx wheel. ../Onnx.cmake builds this once and caches it.
cmake_minimum_required(VERSION 3.22)
project(plugsmith_onnx CXX)

find_package(Protobuf REQUIRED)

set(generated "${CMAKE_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
foreach(proto onnx-ml onnx-operators-ml onnx-data)
  add_custom_command(
    OUTPUT "${generated}/onnx/${proto}.pb.cc" "${generated}/onnx/${proto}.pb.h"
    COMMAND protobuf::protoc -I "${ONNX_PARENT}" --cpp_out "${generated}" "onnx/${proto}.proto")
  list(APPEND messages "${generated}/onnx/${proto}.pb.cc")
endforeach()

file(GLOB_RECURSE sources "${ONNX_PARENT}/onnx/*.cc")
list(FILTER sources EXCLUDE REGEX "cpp2py_export")

add_library(onnx STATIC ${messages} ${sources})
target_compile_features(onnx PRIVATE cxx_std_20)
target_compile_definitions(onnx PRIVATE ${ONNX_DEFINITIONS})
target_compile_options(onnx PRIVATE -O1 -w -ffunction-sections -fdata-sections -fPIC)
target_precompile_headers(onnx PRIVATE <onnx/defs/function.h> <onnx/defs/schema.h> <onnx/defs/shape_inference.h>)
set_source_files_properties(${messages} PROPERTIES SKIP_PRECOMPILE_HEADERS ON UNITY_GROUP messages)

# Most files are small, and their time goes on the same templates. Namesakes in defs/ share a unit, as do the other
# files of a folder.
foreach(source ${sources})
  file(RELATIVE_PATH path "${ONNX_PARENT}/onnx" "${source}")
  string(REGEX REPLACE "^defs/.*/(.*)\\.cc$" "all_\\1" group "${path}")
  string(REGEX REPLACE "[/.].*" "" group "${group}")
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
endforeach()
# It specialises a template that its neighbours use.
set_source_files_properties("${ONNX_PARENT}/onnx/defs/tensor_proto_util.cc" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(onnx PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(onnx PRIVATE "${ONNX_PARENT}" "${generated}" ${Protobuf_INCLUDE_DIRS})

install(TARGETS onnx DESTINATION lib)
install(DIRECTORY "${ONNX_PARENT}/onnx" "${generated}/onnx" DESTINATION include FILES_MATCHING PATTERN "*.h")
