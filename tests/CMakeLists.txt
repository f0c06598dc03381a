# Nothing here is built by default: `unit_tests` and `gpu_tests` are the targets.
find_package(GTest REQUIRED)
include(GoogleTest)
include(CheckLanguage)
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)

file(GLOB device_tests CONFIGURE_DEPENDS sdk/device_test.cu ../ops/*/tests/*.cu ../ops/*/*.cu)
set(samples ${CMAKE_CURRENT_SOURCE_DIR}/plugins/samples.cu)
set(gallery ${CMAKE_CURRENT_SOURCE_DIR}/plugins/gallery.cu)
set(exports LINKER:--version-script=${PROJECT_SOURCE_DIR}/sdk/plugsmith/tensorrt/exports.map)

function(add_plugins name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE plugsmith_sdk ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE ${exports})
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17)
endfunction()

# Makes device_tests, libsamples.so and libgallery.so, in the language that the calling folder gives to .cu files.
function(add_device_targets suffix)
  add_executable(device_tests${suffix} ${device_tests} ${ARGN})
  target_include_directories(device_tests${suffix} PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(device_tests${suffix} PRIVATE plugsmith_sdk GTest::gtest_main)
  set_target_properties(device_tests${suffix} PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17)
  add_plugins(samples${suffix} ${samples})
  add_plugins(gallery${suffix} ${gallery})
endfunction()

set_source_files_properties(${device_tests} ${samples} ${gallery} sdk/emulator_test.cu PROPERTIES LANGUAGE CXX)
add_device_targets("" sdk/emulator_test.cu sdk/scalar_test.cpp)
# All in a few units, which spares most of the time that GoogleTest's headers and the emulator take.
set_target_properties(device_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 11)
target_compile_definitions(samples PRIVATE PLUGSMITH_EMULATOR)
target_compile_definitions(gallery PRIVATE PLUGSMITH_EMULATOR)

# Each links to a libnvinfer that the loader will not find.
foreach(release 8 10 11)
  file(CONFIGURE OUTPUT absent.cpp CONTENT "")
  add_library(absent${release} SHARED ${CMAKE_CURRENT_BINARY_DIR}/absent.cpp)
  set_target_properties(absent${release} PROPERTIES OUTPUT_NAME nvinfer SOVERSION ${release}
                        LIBRARY_OUTPUT_DIRECTORY absent${release})
  add_plugins(legacy${release} plugins/legacy.cpp)
  target_compile_definitions(legacy${release} PRIVATE RELEASE=${release})
  target_link_libraries(legacy${release} PRIVATE -Wl,--no-as-needed absent${release})
  set_target_properties(legacy${release} PROPERTIES SKIP_BUILD_RPATH ON)
endforeach()

add_executable(adapter_tests sdk/adapter_test.cpp sdk/layout_test.cpp)
set_target_properties(adapter_tests PROPERTIES UNITY_BUILD ON)
target_link_libraries(adapter_tests PRIVATE plugsmith_base GTest::gtest_main)
add_executable(restore sdk/restore.cpp)
target_link_libraries(restore PRIVATE plugsmith_base)

add_executable(compiler_tests compiler/index_test.cpp compiler/spec_test.cpp compiler/vector_test.cpp
               plan/plan_test.cpp)
target_compile_definitions(compiler_tests PRIVATE SAMPLE_SPEC="${CMAKE_CURRENT_SOURCE_DIR}/specs/spec.yaml")
target_link_libraries(compiler_tests PRIVATE GTest::gtest_main)
set_target_properties(compiler_tests PROPERTIES UNITY_BUILD ON)
use_core(compiler_tests)
add_executable(interpret compiler/interpret.cpp)
use_core(interpret)
add_executable(subsets plan/subsets.cpp)
use_core(subsets)

gtest_discover_tests(compiler_tests DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(device_tests DISCOVERY_MODE PRE_TEST)
# The kernels that GPUs with less shared memory choose. Two tests ask for more by themselves.
foreach(kilobytes 163 99 64)  # An Orin's; that of sm_86, sm_89 and sm_120; and of sm_75
  add_test(NAME SharedMemoryOf${kilobytes}KB COMMAND device_tests --gtest_filter=-Device.Reduction*:DeformConv.ByWarps)
  set_tests_properties(SharedMemoryOf${kilobytes}KB PROPERTIES ENVIRONMENT PLUGSMITH_SHARED_KB=${kilobytes})
endforeach()
gtest_discover_tests(adapter_tests DISCOVERY_MODE PRE_TEST)
add_custom_target(unit_tests DEPENDS device_tests adapter_tests compiler_tests interpret subsets restore samples
                  gallery legacy8 legacy10 legacy11)

check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  add_subdirectory(gpu)
endif()
