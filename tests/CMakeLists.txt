# Nothing here is built by default: `unit_tests` and `gpu_tests` are the targets.
find_package(GTest REQUIRED)
include(GoogleTest)
include(CheckLanguage)
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)

file(GLOB device_tests CONFIGURE_DEPENDS sdk/device_test.cu ../ops/*/tests/*.cu ../ops/*/*.cu)
set(samples ${CMAKE_CURRENT_SOURCE_DIR}/plugins/samples.cu)
set(exports LINKER:--version-script=${PROJECT_SOURCE_DIR}/sdk/plugsmith/tensorrt/exports.map)

# Makes device_tests and libsamples.so, in the language that the calling folder gives to .cu files.
function(add_device_targets suffix)
  add_executable(device_tests${suffix} ${device_tests} ${ARGN})
  target_include_directories(device_tests${suffix} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(device_tests${suffix} PRIVATE plugsmith_sdk GTest::gtest_main)
  add_library(samples${suffix} MODULE ${samples})
  target_link_libraries(samples${suffix} PRIVATE plugsmith_sdk ${CMAKE_DL_LIBS})
  target_link_options(samples${suffix} PRIVATE ${exports})
  set_target_properties(device_tests${suffix} samples${suffix} PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17)
endfunction()

set_source_files_properties(${device_tests} ${samples} sdk/emulator_test.cu PROPERTIES LANGUAGE CXX)
add_device_targets("" sdk/emulator_test.cu sdk/scalar_test.cpp)
target_compile_definitions(samples PRIVATE PLUGSMITH_EMULATOR)

add_executable(adapter_tests sdk/adapter_test.cpp)
target_link_libraries(adapter_tests PRIVATE plugsmith_base GTest::gtest_main)

add_executable(compiler_tests compiler/index_test.cpp)
target_link_libraries(compiler_tests PRIVATE plugsmith_core GTest::gtest_main)
add_executable(interpret compiler/interpret.cpp)
target_link_libraries(interpret PRIVATE plugsmith_core)

gtest_discover_tests(compiler_tests DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(device_tests DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(adapter_tests DISCOVERY_MODE PRE_TEST)
add_custom_target(unit_tests DEPENDS device_tests adapter_tests compiler_tests interpret samples)

check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  add_subdirectory(gpu)
endif()
