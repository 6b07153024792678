// Stands in for the driver's libnvidia-ml.so.1: four GPUs, whose figures tell them apart.
#include <cstdint>

namespace {

constexpr unsigned kGpus = 4;
unsigned indices[kGpus] = {0, 1, 2, 3};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = kGpus;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned** device) {
  if (index >= kGpus) return 2;
  *device = &indices[index];
  return 0;
}

int nvmlDeviceGetUtilizationRates(const unsigned* device, unsigned* gpuAndMemory) {
  gpuAndMemory[0] = 10 * *device;
  return 0;
}

int nvmlDeviceGetMemoryInfo(const unsigned* device, uint64_t* totalFreeAndUsed) {
  totalFreeAndUsed[0] = 1000;
  totalFreeAndUsed[2] = 100 * *device;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
