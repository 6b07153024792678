// One instance's workers: their logs, their progress and how they ended. It belongs to the thread of its event loop.
#pragma once

#include <functional>
#include <vector>

#include "agent/metrics/exporter.h"
#include "agent/metrics/worker_report.h"
#include "agent/supervisor/supervisor.h"
#include "protocol/messages.h"

namespace muster::agent {

class Workers {
 public:
  // `onReport` gets rank 0's progress, and after each exit this instance's phase: Failed with the cause if the worker
  // failed, Succeeded if it was the last and all ended well, and otherwise Running.
  Workers(boost::asio::io_context& io, const protocol::AgentConfig& config, const std::vector<Command>& commands,
          Exporter& exporter, std::function<void(const protocol::Report&)> onReport);

  Supervisor& processes() { return supervisor_; }

 private:
  struct Worker {
    int64_t rank;
    WorkerReport report;
    std::string lastError;
    bool explained = false;  // Whether lastError is a line that the worker marked as its error.
  };

  void onLine(size_t localRank, Stream stream, std::string_view line);
  void onExit(size_t localRank, int exitCode);

  const int64_t instance_;
  Exporter& exporter_;
  const std::function<void(const protocol::Report&)> onReport_;
  std::vector<Worker> workers_;
  size_t succeeded_ = 0;
  Supervisor supervisor_;
};

}  // namespace muster::agent
