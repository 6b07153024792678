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

MUSTER_VECTORISED void adamwLoop(UpdateBuffers buffers, AdamWFactors factors, bool decayed, int64_t begin,
                                 int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    factors.apply(buffers.weights[i], buffers.gradients[i], buffers.means[i], buffers.squares[i], decayed);
    buffers.gradients[i] = 0;
  }
}

}  // namespace

void dropout(const float* input, float* output, Dropout mask, int64_t begin, int64_t end) {
  dropoutLoop(input, output, mask, begin, end);
}

double sumOfSquares(const float* values, int64_t begin, int64_t end) { return sumOfSquaresLoop(values, begin, end); }

void adamw(const UpdateBuffers& buffers, AdamWFactors factors, int64_t begin, int64_t end) {
  const int64_t boundary = std::clamp(buffers.firstDecayed, begin, end);
  adamwLoop(buffers, factors, false, begin, boundary);
  adamwLoop(buffers, factors, true, boundary, end);
}

}  // namespace muster::trainer::cpu
