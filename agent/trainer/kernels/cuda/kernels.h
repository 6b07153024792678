// Launches Muster's CUDA kernels. Pointers are to device memory. Apart from LibTorch, so that nvcc is quick.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "agent/trainer/kernels/adamw_math.h"
#include "agent/trainer/kernels/random.h"

namespace muster::trainer::cuda {

// `type` is CUDA_R_32F, CUDA_R_16F or CUDA_R_16BF.
cudaError_t launchDropout(const void* input, void* output, cudaDataType type, int64_t size, Dropout mask,
                          cudaStream_t stream);

// `rounded` is null where `roundedType` is CUDA_R_32F.
cudaError_t launchUpdate(const UpdateBuffers& buffers, void* rounded, cudaDataType roundedType,
                         const float* scaledGradientNorm, const UpdateSettings& settings, UpdateState* state,
                         cudaStream_t stream);

}  // namespace muster::trainer::cuda
