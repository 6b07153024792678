#include "agent/metrics/process_usage.h"

#include <unistd.h>

#include "agent/supervisor/process.h"

namespace muster::agent {

std::optional<ProcessUsage> processUsage(pid_t pid) {
  constexpr int kUserTicks = 14;
  constexpr int kSystemTicks = 15;
  constexpr int kResidentPages = 24;
  const auto stat = processStat(pid);
  if (stat.size() < kResidentPages) return std::nullopt;
  const auto field = [&](int number) { return std::stod(stat[number - 3]); };
  return ProcessUsage{.cpuSeconds = (field(kUserTicks) + field(kSystemTicks)) / ::sysconf(_SC_CLK_TCK),
                      .residentBytes = field(kResidentPages) * ::sysconf(_SC_PAGESIZE)};
}

}  // namespace muster::agent
