// What a process has used of the machine.
#pragma once

#include <sys/types.h>

#include <optional>

namespace muster::agent {

struct ProcessUsage {
  double cpuSeconds;
  double residentBytes;
};

// Nothing if the process is gone.
std::optional<ProcessUsage> processUsage(pid_t pid);

}  // namespace muster::agent
