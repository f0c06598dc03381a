// Selects the back end: CUDA's own keywords and indices under nvcc, else the emulator's stand-ins for them.
#pragma once

#include "plugsmith/portability.h"

#ifdef __CUDACC__
#include <cuda_runtime.h>
#else
#include "plugsmith/emulator/cuda_calls.h"
#include "plugsmith/emulator/keywords.h"
#endif
