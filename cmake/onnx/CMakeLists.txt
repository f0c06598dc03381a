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
set_source_files_properties(${messages} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(onnx PRIVATE "${ONNX_PARENT}" "${generated}" ${Protobuf_INCLUDE_DIRS})

install(TARGETS onnx DESTINATION lib)
install(DIRECTORY "${ONNX_PARENT}/onnx" "${generated}/onnx" DESTINATION include FILES_MATCHING PATTERN "*.h")
