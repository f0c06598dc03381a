cmake_minimum_required(VERSION 3.22)
project(plugsmith VERSION 0.1.0 LANGUAGES CXX)

option(PLUGSMITH_TESTS "Build the tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra)

set(Protobuf_USE_STATIC_LIBS ON)  # So that the wheel stands alone
find_package(Protobuf REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(YAML_CPP_STATIC NAMES libyaml-cpp.a yaml-cpp REQUIRED)
find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
include(cmake/Onnx.cmake)

add_library(plugsmith_sdk INTERFACE)
target_include_directories(plugsmith_sdk INTERFACE sdk ops)

# Driving a plugin library needs no ONNX, so this part also goes into a small library for Python.
file(GLOB driver_sources CONFIGURE_DEPENDS src/base/*.cpp src/runtime/driver/*.cpp)
list(FILTER driver_sources EXCLUDE REGEX "c_api")
add_library(plugsmith_base STATIC ${driver_sources})
target_include_directories(plugsmith_base PUBLIC src)
target_include_directories(plugsmith_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(plugsmith_base PUBLIC plugsmith_sdk fmt::fmt-header-only nlohmann_json::nlohmann_json
                      Threads::Threads ${CMAKE_DL_LIBS})

add_library(plugsmith_driver MODULE src/runtime/driver/c_api.cpp)
target_link_libraries(plugsmith_driver PRIVATE plugsmith_base)

file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} sdk/* src/project/templates/*)
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ops/*/*.h ops/*/*.cuh ops/*/*.cu)
list(APPEND embedded ${kernels} python/plugsmith/worker.py python/plugsmith/_tensorrt.py
     python/plugsmith/_engine.py python/plugsmith/_timing.py python/plugsmith/_triton.py docs/spec.schema.json)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}" -DOUTPUT=embedded.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${embedded} cmake/Embed.cmake
  VERBATIM)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.cpp ops/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "^src/(base|runtime/driver|cli)/|/tests/")
list(TRANSFORM core_sources PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(plugsmith_core STATIC ${core_sources} embedded.cpp)
target_link_libraries(plugsmith_core PUBLIC plugsmith_base onnx::onnx ${YAML_CPP_STATIC})
target_precompile_headers(plugsmith_core PRIVATE <onnx/onnx_pb.h> <fmt/ranges.h> <nlohmann/json.hpp> <filesystem>
                          <random>)
target_compile_options(plugsmith_core PRIVATE -O1)

function(use_core program)  # Its precompiled headers serve only with its flags.
  target_link_libraries(${program} PRIVATE plugsmith_core)
  target_precompile_headers(${program} REUSE_FROM plugsmith_core)
  target_compile_options(${program} PRIVATE -O1 -fPIC)
endfunction()

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(plugsmith ${cli_sources})
target_compile_definitions(plugsmith PRIVATE PLUGSMITH_VERSION="${PROJECT_VERSION}")
use_core(plugsmith)
target_link_libraries(plugsmith PRIVATE CLI11::CLI11)
target_link_options(plugsmith PRIVATE LINKER:--gc-sections
                    LINKER:--dynamic-list=${PROJECT_SOURCE_DIR}/src/runtime/driver/stand_in.list)

# Each folder is one unit, and so are some with their subfolders, since most of a file's time goes on what others instantiate too.
foreach(source ${driver_sources} ${core_sources} ${cli_sources})
  cmake_path(GET source PARENT_PATH folder)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
  string(REGEX REPLACE "^ops/.*" ops folder ${folder})
  string(REGEX REPLACE "^(src/(checks|cli|runtime))/.*" "\\1" folder ${folder})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(plugsmith_base plugsmith_core plugsmith PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

include(cmake/Install.cmake)

if(PLUGSMITH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
