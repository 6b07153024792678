#include "agent/trainer/kernels/cpu_loops.h"

#include <algorithm>
#include <array>
#include <numeric>

// AVX2 without FMA rounds as the baseline does, so replicas on different CPUs keep identical weights.
#ifdef __x86_64__
#define MUSTER_VECTORISED __attribute__((target_clones("default", "avx2")))
#else
#define MUSTER_VECTORISED
#endif

namespace muster::trainer::cpu {
namespace {

MUSTER_VECTORISED void dropoutLoop(const float* input, float* output, Dropout mask, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) output[i] = mask.apply(input[i], i);
}

MUSTER_VECTORISED double sumOfSquaresLoop(const float* values, int64_t begin, int64_t end) {
  constexpr int64_t kLanes = 16;
  std::array<double, kLanes> sums{};
  for (; begin + kLanes <= end; begin += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      sums[lane] += static_cast<double>(values[begin + lane]) * values[begin + lane];
    }
  }
  for (; begin < end; ++begin) sums[0] += static_cast<double>(values[begin]) * values[begin];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

MUSTER_VECTORISED void adamwLoop(UpdateBuffers buffers, UpdateFactors factors, bool decayed, int64_t begin,
                                 int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    factors.adamw(buffers.weights[i], buffers.gradients[i], buffers.means[i], buffers.squares[i], decayed);
    buffers.gradients[i] = 0;
  }
}

MUSTER_VECTORISED void lambDirectionsLoop(UpdateBuffers buffers, UpdateFactors factors, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    buffers.gradients[i] = factors.lambDirection(buffers.weights[i], buffers.gradients[i], buffers.means[i],
                                                 buffers.squares[i], i >= buffers.firstDecayed);
  }
}

MUSTER_VECTORISED void lambStepsLoop(UpdateBuffers buffers, UpdateFactors factors, float ratio, int64_t begin,
                                     int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    factors.lambStep(buffers.weights[i], buffers.gradients[i], ratio);
    buffers.gradients[i] = 0;
  }
}

}  // namespace

void dropout(const float* input, float* output, Dropout mask, int64_t begin, int64_t end) {
  dropoutLoop(input, output, mask, begin, end);
}

double sumOfSquares(const float* values, int64_t begin, int64_t end) { return sumOfSquaresLoop(values, begin, end); }

void adamw(const UpdateBuffers& buffers, UpdateFactors factors, int64_t begin, int64_t end) {
  const int64_t boundary = std::clamp(buffers.firstDecayed, begin, end);
  adamwLoop(buffers, factors, false, begin, boundary);
  adamwLoop(buffers, factors, true, boundary, end);
}

void lambDirections(const UpdateBuffers& buffers, UpdateFactors factors, int64_t begin, int64_t end) {
  lambDirectionsLoop(buffers, factors, begin, end);
}

void lambSteps(const UpdateBuffers& buffers, UpdateFactors factors, TrustRatios trust, int64_t begin, int64_t end) {
  for (int64_t tensor = trust.tensorAt(begin); begin < end; ++tensor) {
    const int64_t boundary = tensor + 1 < trust.count ? std::min(trust.starts[tensor + 1], end) : end;
    lambStepsLoop(buffers, factors, trust.ratios[tensor], begin, boundary);
    begin = boundary;
  }
}

}  // namespace muster::trainer::cpu
