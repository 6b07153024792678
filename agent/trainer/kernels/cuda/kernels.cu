#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "agent/trainer/kernels/cuda/kernels.h"

namespace muster::trainer::cuda {
namespace {

constexpr int kThreads = 256;

unsigned blocksFor(int64_t size) { return static_cast<unsigned>((size + kThreads - 1) / kThreads); }

__device__ int64_t elementIndex() { return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x; }

// Calls `launch` with a value of the element type, and returns the launch's status.
template <typename Launch>
cudaError_t withElementType(cudaDataType type, const Launch& launch) {
  switch (type) {
    case CUDA_R_32F:
      launch(float{});
      break;
    case CUDA_R_16F:
      launch(__half{});
      break;
    case CUDA_R_16BF:
      launch(__nv_bfloat16{});
      break;
    default:
      return cudaErrorInvalidValue;
  }
  return cudaGetLastError();
}

template <typename T>
__global__ void dropoutKernel(const T* input, T* output, int64_t size, Dropout mask) {
  const int64_t i = elementIndex();
  if (i < size) output[i] = static_cast<T>(mask.apply(static_cast<float>(input[i]), i));
}

__global__ void planKernel(const float* scaledGradientNorm, UpdateSettings settings, UpdateState* state) {
  state->plan(*scaledGradientNorm, settings);
}

template <typename T>
__global__ void adamwKernel(UpdateBuffers buffers, T* rounded, const UpdateState* state) {
  const int64_t i = elementIndex();
  if (i >= buffers.size) return;
  const float gradient = buffers.gradients[i];
  buffers.gradients[i] = 0;
  if (state->skipped) return;

  const UpdateFactors factors = state->factors;
  float weight = buffers.weights[i];
  float mean = buffers.means[i];
  float square = buffers.squares[i];
  factors.adamw(weight, gradient, mean, square, i >= buffers.firstDecayed);
  buffers.weights[i] = weight;
  buffers.means[i] = mean;
  buffers.squares[i] = square;
  if (rounded != nullptr) rounded[i] = static_cast<T>(weight);
}

__global__ void lambDirectionsKernel(UpdateBuffers buffers, const UpdateState* state) {
  const int64_t i = elementIndex();
  if (i >= buffers.size || state->skipped) return;
  buffers.gradients[i] = state->factors.lambDirection(buffers.weights[i], buffers.gradients[i], buffers.means[i],
                                                      buffers.squares[i], i >= buffers.firstDecayed);
}

template <typename T>
__global__ void lambStepsKernel(UpdateBuffers buffers, T* rounded, TrustRatios trust, const UpdateState* state) {
  const int64_t i = elementIndex();
  if (i >= buffers.size) return;
  if (!state->skipped)
    state->factors.lambStep(buffers.weights[i], buffers.gradients[i], trust.ratios[trust.tensorAt(i)]);
  buffers.gradients[i] = 0;
  if (rounded != nullptr) rounded[i] = static_cast<T>(buffers.weights[i]);
}

}  // namespace

cudaError_t launchDropout(const void* input, void* output, cudaDataType type, int64_t size, Dropout mask,
                          cudaStream_t stream) {
  return withElementType(type, [&](auto element) {
    using T = decltype(element);
    dropoutKernel<<<blocksFor(size), kThreads, 0, stream>>>(static_cast<const T*>(input), static_cast<T*>(output), size,
                                                            mask);
  });
}

cudaError_t launchPlan(const float* scaledGradientNorm, const UpdateSettings& settings, UpdateState* state,
                       cudaStream_t stream) {
  planKernel<<<1, 1, 0, stream>>>(scaledGradientNorm, settings, state);
  return cudaGetLastError();
}

cudaError_t launchAdamW(const UpdateBuffers& buffers, RoundedCopy rounded, const UpdateState* state,
                        cudaStream_t stream) {
  return withElementType(rounded.type, [&](auto element) {
    using T = decltype(element);
    adamwKernel<<<blocksFor(buffers.size), kThreads, 0, stream>>>(buffers, static_cast<T*>(rounded.values), state);
  });
}

cudaError_t launchLambDirections(const UpdateBuffers& buffers, const UpdateState* state, cudaStream_t stream) {
  lambDirectionsKernel<<<blocksFor(buffers.size), kThreads, 0, stream>>>(buffers, state);
  return cudaGetLastError();
}

cudaError_t launchLambSteps(const UpdateBuffers& buffers, RoundedCopy rounded, TrustRatios trust,
                            const UpdateState* state, cudaStream_t stream) {
  return withElementType(rounded.type, [&](auto element) {
    using T = decltype(element);
    lambStepsKernel<<<blocksFor(buffers.size), kThreads, 0, stream>>>(buffers, static_cast<T*>(rounded.values), trust,
                                                                      state);
  });
}

}  // namespace muster::trainer::cuda
