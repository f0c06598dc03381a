# The same sources again, with nvcc. A source's language belongs to the folder, hence this one.
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPU that the tests are built for")
enable_language(CUDA)
set_directory_properties(PROPERTIES COMPILE_OPTIONS -lineinfo)
if(CMAKE_CUDA_ARCHITECTURES STREQUAL 90)  # For device/warpgroup.h
  set(CMAKE_CUDA_ARCHITECTURES 90a-real)
endif()
add_device_targets(_gpu)
add_plugins(gallery_elsewhere ${gallery})
set_target_properties(gallery_elsewhere PROPERTIES CUDA_ARCHITECTURES 120-real)
add_custom_target(gpu_tests DEPENDS device_tests_gpu samples_gpu gallery_gpu gallery_elsewhere restore
                  legacy8 legacy10 legacy11)
