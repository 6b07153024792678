// Launches Muster's CUDA kernels. Pointers are to device memory. Apart from LibTorch, so that nvcc is quick.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "agent/trainer/kernels/random.h"
#include "agent/trainer/kernels/update_math.h"

namespace muster::trainer::cuda {

// `type` is CUDA_R_32F, CUDA_R_16F or CUDA_R_16BF.
cudaError_t launchDropout(const void* input, void* output, cudaDataType type, int64_t size, Dropout mask,
                          cudaStream_t stream);

// Where the weights also go in 16 bits, if anywhere.
struct RoundedCopy {
  void* values = nullptr;
  cudaDataType type = CUDA_R_32F;
};

cudaError_t launchPlan(const float* scaledGradientNorm, const UpdateSettings& settings, UpdateState* state,
                       cudaStream_t stream);
cudaError_t launchAdamW(const UpdateBuffers& buffers, RoundedCopy rounded, const UpdateState* state,
                        cudaStream_t stream);
cudaError_t launchLambDirections(const UpdateBuffers& buffers, const UpdateState* state, cudaStream_t stream);
cudaError_t launchLambSteps(const UpdateBuffers& buffers, RoundedCopy rounded, TrustRatios trust,
                            const UpdateState* state, cudaStream_t stream);

}  // namespace muster::trainer::cuda
