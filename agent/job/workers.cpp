#include "agent/job/workers.h"

#include <boost/asio/io_context.hpp>
#include <fmt/format.h>

#include <csignal>

#include "agent/launch/sagemaker.h"
#include "agent/launch/torch.h"

namespace muster::agent {
namespace {

namespace fs = std::filesystem;

// However much the workers print. The other instances' reports seldom count, and there may be thousands.
constexpr auto kFirstInstanceInterval = std::chrono::milliseconds(100);
constexpr auto kOtherInstancesInterval = std::chrono::milliseconds(1000);

// A file's time comes from a coarser clock, or from a file server's.
constexpr auto kClockSlack = std::chrono::seconds(1);

std::vector<fs::path> resultFoldersOf(const protocol::AgentConfig& config, const Command& command) {
  constexpr std::string_view kJoined = "--output_dir=";
  std::vector<fs::path> folders = {config.root + "/output/data", config.root + "/model"};
  for (size_t i = 1; i < command.argv.size(); ++i) {
    if (command.argv[i - 1] == "--output_dir") folders.push_back(command.directory / command.argv[i]);
    if (command.argv[i].starts_with(kJoined))
      folders.push_back(command.directory / command.argv[i].substr(kJoined.size()));
  }
  return folders;
}

}  // namespace

Workers::Workers(const GenerationContext& context, const protocol::AgentConfig& config, const Command& command,
                 const fs::path& attemptFolder, Exporter& exporter)
    : context_(context),
      config_(config),
      exporter_(exporter),
      patterns_(config.metricDefinitions),
      resultFolders_(resultFoldersOf(config, command)),
      startTime_(fs::file_time_type::clock::now() - kClockSlack),
      console_(context.io),
      outcome_(context, config.processesPerInstance, attemptFolder, std::bind_front(&Workers::onEnd, this)),
      workers_(config.processesPerInstance),
      publishTimer_(context.io) {
  for (int64_t localRank = 0; localRank < std::ssize(workers_); ++localRank)
    onStart(localRank, outcome_.rank(localRank), 0);
  if (config.launcher != protocol::launcher::kMpi) {
    startDirectly(command, attemptFolder);
    return;
  }
  mpi_.emplace(
      context, config, command, attemptFolder,
      MpiLaunch::Handlers{
          .onStart = std::bind_front(&Workers::onStart, this),
          .onLine = std::bind_front(&Workers::onLine, this),
          .onExit = std::bind_front(&Workers::onExit, this),
          .onLauncherLine = [this](Stream stream, std::string_view line) { console_.print(stream, "[mpi] ", line); },
          .onFailure = std::bind_front(&Outcome::fail, &outcome_)});
}

void Workers::startDirectly(Command command, const fs::path& attemptFolder) {
  const Environment shared = command.environment;
  for (int64_t localRank = 0; localRank < std::ssize(workers_); ++localRank) {
    const int64_t rank = outcome_.rank(localRank);
    command.environment = shared;
    setRankVariables(command.environment, rank, localRank, attemptFolder);
    onStart(localRank, rank,
            context_.supervisor.start(command, {std::bind_front(&Workers::onLine, this, localRank),
                                                std::bind_front(&Workers::onExit, this, localRank)}));
  }
}

void Workers::signal(int signal) { mpi_ ? mpi_->signal(signal) : context_.supervisor.signal(signal); }

void Workers::startDaemon(const protocol::Daemon& daemon) {
  if (mpi_) mpi_->startDaemon(daemon);
}

void Workers::onStart(int64_t localRank, int64_t rank, pid_t pid) {
  outcome_.setRank(localRank, rank);
  workers_[localRank].prefix = fmt::format("[rank {}] ", rank);
  exporter_.setProcess(localRank, rank, pid);
}

void Workers::onLine(int64_t localRank, Stream stream, std::string_view line) {
  Worker& worker = workers_[localRank];
  if (worker.report.read(line)) {
    worker.reportsItself = true;
    return publishSoon();
  }
  console_.print(stream, worker.prefix, line);
  if (stream == Stream::Errors) outcome_.onErrorLine(localRank, line);
  if (patterns_.read(line, worker.report)) publishSoon();
  if (!worker.reportsItself && worker.transformers.read(line, worker.report)) publishSoon();
}

void Workers::onExit(int64_t localRank, int exitCode) {
  exporter_.setProcess(localRank, outcome_.rank(localRank), 0);
  outcome_.onExit(localRank, exitCode);
}

void Workers::onEnd(const protocol::Report& ending) {
  if (!config_.runsTrainer() && config_.instance == 0 && !ending.failure) {
    for (const fs::path& folder : resultFolders_) readResultFiles(folder, startTime_, workers_.front().report);
  }
  protocol::Report report = publish();
  report.phase = ending.phase;
  report.failure = ending.failure;
  report.failedInstance = ending.failedInstance;
  if (const auto written = ending.failure && !config_.runsTrainer() ? readFailureFile(config_) : std::nullopt) {
    const bool repeats = report.failure->message.find(*written) != std::string::npos;
    if (!repeats) report.failure->message = *written + " (" + report.failure->message + ")";
  }
  if (config_.runsTrainer() && report.failure && report.failure->exitCode == -SIGKILL) {
    report.failure->message +=
        "; if so, try a lower per_device_train_batch_size or max_seq_length, gradient_checkpointing, or more pipeline "
        "stages";
  }
  context_.report(report);
}

void Workers::publishSoon() {
  if (std::exchange(publishing_, true)) return;
  publishTimer_.expires_after(config_.instance == 0 ? kFirstInstanceInterval : kOtherInstancesInterval);
  publishTimer_.async_wait([this](const boost::system::error_code& cancelled) {
    if (cancelled) return;
    publishing_ = false;
    context_.report(publish());
  });
}

// Where ranks differ, the lowest counts.
protocol::Report Workers::publish() {
  protocol::Report report{.phase = std::string(api::phase::kRunning)};
  for (size_t localRank = 0; localRank < workers_.size(); ++localRank) {
    const WorkerReport& worker = workers_[localRank].report;
    exporter_.setReport(localRank, worker);
    if (!report.progress) report.progress = worker.progress();
    if (report.modelRevision.empty()) report.modelRevision = worker.modelRevision;
    if (report.metrics.size() < api::kMaxMetrics) report.metrics.insert(worker.metrics.begin(), worker.metrics.end());
  }
  return report;
}

}  // namespace muster::agent
