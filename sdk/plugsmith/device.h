// The device layer. Kernels written against it build with nvcc, and with a plain C++ compiler for the emulator.
//
// Kernels are ordinary CUDA (__global__, __launch_bounds__, threadIdx, __syncthreads), except that they are started by
// `launch`, get shared memory from `shared_memory`, and use the functions of device/ for everything else.
#pragma once

#include "plugsmith/device/async_copy.h"
#include "plugsmith/device/atomic.h"
#include "plugsmith/device/launch.h"
#include "plugsmith/device/math.h"
#include "plugsmith/device/memory.h"
#include "plugsmith/device/runs.h"
#include "plugsmith/device/tensor_core.h"
#include "plugsmith/device/warp.h"
