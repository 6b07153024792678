#include "agent/workers.h"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "common/text.h"

namespace muster::agent {
namespace {

constexpr size_t kMaxErrorBytes = 1024;
constexpr std::string_view kErrorMark = "error: ";

}  // namespace

Workers::Workers(boost::asio::io_context& io, const protocol::AgentConfig& config, const std::vector<Command>& commands,
                 Exporter& exporter, std::function<void(const protocol::Report&)> onReport)
    : instance_(config.instance),
      exporter_(exporter),
      onReport_(std::move(onReport)),
      supervisor_(
          io, commands,
          {.onLine = std::bind_front(&Workers::onLine, this), .onExit = std::bind_front(&Workers::onExit, this)}) {
  for (int64_t localRank = 0; localRank < std::ssize(commands); ++localRank) {
    workers_.push_back({.rank = config.instance * config.processesPerInstance + localRank});
    exporter_.setProcess(localRank, supervisor_.pid(localRank));
  }
}

void Workers::onLine(size_t localRank, Stream stream, std::string_view line) {
  Worker& worker = workers_[localRank];
  if (stream == Stream::Output && worker.report.read(line)) {
    exporter_.setReport(localRank, worker.report);
    if (worker.rank != 0) return;
    return onReport_({.phase = std::string(api::phase::kRunning),
                      .progress = worker.report.progress(),
                      .metrics = worker.report.metrics,
                      .modelRevision = worker.report.modelRevision});
  }

  const bool marked = line.starts_with(kErrorMark);
  if (stream == Stream::Errors && !trim(line).empty() && (marked || !worker.explained)) {
    worker.lastError = abbreviate(trim(line.substr(marked ? kErrorMark.size() : 0)), kMaxErrorBytes);
    worker.explained = marked;
  }
  const std::string prefixed = fmt::format("[rank {}] {}\n", worker.rank, line);
  std::FILE* log = stream == Stream::Output ? stdout : stderr;
  // A log that nobody reads any more must not end the job.
  std::ignore = std::fwrite(prefixed.data(), 1, prefixed.size(), log);
  std::ignore = std::fflush(log);
}

void Workers::onExit(size_t localRank, int exitCode) {
  exporter_.setProcess(localRank, 0);
  if (exitCode == 0) {
    const bool all = ++succeeded_ == workers_.size();
    return onReport_({.phase = std::string(all ? api::phase::kSucceeded : api::phase::kRunning)});
  }
  const Worker& worker = workers_[localRank];
  std::string message = fmt::format("rank {} {}", worker.rank, describeExit(exitCode));
  if (exitCode == -SIGKILL) {
    message += ", which is also how the kernel ends a process when memory runs out";
  } else if (!worker.lastError.empty()) {
    message += (exitCode > 0 || worker.explained ? ": " : "; its last output was: ") + worker.lastError;
  }
  onReport_(protocol::failureReport(instance_, {.rank = worker.rank,
                                                .reason = exitCode < 0 ? "WorkerKilled" : "WorkerFailed",
                                                .exitCode = exitCode,
                                                .message = message}));
}

}  // namespace muster::agent
