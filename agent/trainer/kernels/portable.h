// Marks per-element arithmetic that both the CPU's loops and the CUDA kernels run, so that CPU tests cover it.
#pragma once

#ifdef __CUDACC__
#define MUSTER_PORTABLE __host__ __device__ inline
#else
#define MUSTER_PORTABLE inline
#endif
