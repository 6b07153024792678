#include "agent/launch/hardware.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "agent/metrics/nvml.h"
#include "common/text.h"

namespace muster::agent {
namespace {

bool isIndex(const std::string& entry) {
  return !entry.empty() && entry.size() < 6 && entry.find_first_not_of("0123456789") == std::string::npos;
}

}  // namespace

std::optional<int64_t> cpuLimit(const std::filesystem::path& cgroupRoot) {
  int64_t quota = 0;  // No limit is "max" in cgroup v2, which does not parse, and -1 in v1.
  int64_t period = 0;
  std::ifstream(cgroupRoot / "cpu.max") >> quota >> period;
  std::ifstream(cgroupRoot / "cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream(cgroupRoot / "cpu/cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::max<int64_t>(quota / period, 1);
}

int64_t usableCpus() {
  cpu_set_t allowed;
  const int64_t processors = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  return std::min(processors, cpuLimit().value_or(processors));
}

std::vector<std::string> parseVisibleDevices(const std::string& value) {
  std::vector<std::string> devices;
  for (const std::string& piece : split(value, ',')) {
    const std::string entry(trim(piece));
    if (!isIndex(entry) && !entry.starts_with("GPU-") && !entry.starts_with("MIG-")) break;
    devices.push_back(entry);
  }
  return devices;
}

std::vector<std::string> visibleGpus() {
  const int count = Nvml().deviceCount();
  std::vector<std::string> devices;
  if (const char* value = std::getenv("CUDA_VISIBLE_DEVICES"); value != nullptr && count > 0) {
    devices = parseVisibleDevices(value);
    const auto missing = [&](const std::string& entry) { return isIndex(entry) && std::stoi(entry) >= count; };
    devices.erase(std::ranges::find_if(devices, missing), devices.end());
  } else {
    for (int index = 0; index < count; ++index) devices.push_back(std::to_string(index));
  }
  return devices;
}

}  // namespace muster::agent
