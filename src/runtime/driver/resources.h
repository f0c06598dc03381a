// What TensorRT lends to a plugin that is attached to a context.
#pragma once

#include "runtime/driver/device.h"

namespace plugsmith::runtime {

/// Where the allocator takes its memory. Until this is called, it has none.
void lend_memory_of(Device* device);

/// An IGpuAllocator.
void* lend_allocator(bool is_before_10);

/// The cuBLAS or cuDNN handle that `create` makes, if the plugin's library links to that and there is a GPU.
void* lend_handle(void* library, const char* create);

}  // namespace plugsmith::runtime
