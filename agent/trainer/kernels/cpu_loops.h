// The CPU's vectorised loops, each over one thread's range [begin, end). Apart from LibTorch, to build fast at -O3.
#pragma once

#include <cstdint>

#include "agent/trainer/kernels/random.h"
#include "agent/trainer/kernels/update_math.h"

namespace muster::trainer::cpu {

void dropout(const float* input, float* output, Dropout mask, int64_t begin, int64_t end);
double sumOfSquares(const float* values, int64_t begin, int64_t end);
void adamw(const UpdateBuffers& buffers, UpdateFactors factors, int64_t begin, int64_t end);
void lambDirections(const UpdateBuffers& buffers, UpdateFactors factors, int64_t begin, int64_t end);
void lambSteps(const UpdateBuffers& buffers, UpdateFactors factors, TrustRatios trust, int64_t begin, int64_t end);

}  // namespace muster::trainer::cpu
