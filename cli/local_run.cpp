#include "cli/local_run.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/system_timer.hpp>
#include <fmt/format.h>

#include <set>

#include "agent/launch/hardware.h"
#include "agent/supervisor/supervisor.h"
#include "api/validation.h"
#include "cli/display.h"
#include "cli/local_agents.h"
#include "cli/local_fit.h"
#include "operator/controller/children.h"
#include "operator/controller/job_status.h"
#include "protocol/job_link.h"
#include "protocol/tls_channel.h"

namespace muster::cli {
namespace {

namespace asio = boost::asio;
namespace fs = std::filesystem;
using boost::system::error_code;

constexpr auto kReportInterval = std::chrono::milliseconds(200);

class LocalRun {
 public:
  LocalRun(asio::io_context& io, const LocalJob& local)
      : local_(local), folder_(local), display_(local.job.name), signals_(io), recheckTimer_(io), agents_(io) {
    const std::string token = protocol::makeToken();
    for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP}) signals_.add(signal);
    // nohup has asked for this one to be ignored.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals_.add(SIGHUP);
    awaitSignal();
    std::vector<protocol::Endpoint> endpoints;
    for (int64_t i = 0; i < local.job.spec.instanceCount; ++i) {
      const FileDescriptor socket = protocol::listenOn({.address = protocol::kLoopback});
      endpoints.push_back({.address = protocol::kLoopback, .port = protocol::portOf(socket)});
      instances_.push_back({.pod = fmt::format("{}-{}", local.job.name, i)});
      agents_.start(folder_.agentCommand(i, token, socket.get()),
                    {[this](agent::Stream, std::string_view line) { display_.log(line); },
                     std::bind_front(&LocalRun::onExit, this, i)});
    }
    link_.emplace(io, endpoints, token, kReportInterval, [this](const protocol::Report& report) {
      report_ = report;
      update();
    });
    status_.resolved = local.resolved;
    update();
  }

  bool interrupted() const { return interrupted_; }
  const api::Status& status() const { return status_; }

 private:
  void awaitSignal() {
    signals_.async_wait([this](const error_code&, int signal) {
      if (agents_.running() == 0) return;
      awaitSignal();
      if (signal == SIGTSTP) {
        agents_.signalGroups(SIGTSTP);
        std::ignore = std::raise(SIGSTOP);
        return agents_.signalGroups(SIGCONT);
      }
      if (signal != SIGUSR1 && signal != SIGUSR2 && !std::exchange(interrupted_, true)) {
        display_.note("stopping; interrupt again to kill the workers");
      }
      agents_.signal(signal);
    });
  }

  void onExit(int64_t index, int exitCode) {
    controller::InstanceState& instance = instances_[index];
    instance.endTime = WallClock::now();
    if (const fs::path file = folder_.reportFile(index); fs::exists(file)) {
      instance.finalReport = protocol::decodeFinalReport(readFile(file));
    }
    if (!instance.finalReport) {
      instance.mishap = {
          .reason = "AgentFailed", .exitCode = exitCode, .message = "its agent " + agent::describeExit(exitCode)};
    }
    update();
    if (agents_.running() > 0) return;
    link_.reset();
    signals_.cancel();
    recheckTimer_.cancel();
    display_.finish(status_);
    if (status_.phase == api::phase::kSucceeded) display_.note("the results are in " + local_.root.string());
  }

  void update() {
    if (status_.finished()) return;
    controller::StatusUpdate update(local_.job, status_, WallClock::now());
    update.observe(instances_, report_);
    status_ = update.status();
    writeFileAtomically(local_.root / "status.json", toText(api::encodeStatus(status_), 2) + "\n");
    if (status_.phase != api::phase::kPending) display_.update(status_);

    if (status_.finished()) {
      // Agents that have the coordinator's verdict are already leaving.
      if ((report_ && report_->finished()) || interrupted_) return;
      agents_.signal(SIGTERM);
      agents_.killAfter(
          std::chrono::seconds(controller::agentConfig(local_.job, local_.resolved, 0).gracePeriodSeconds));
    } else if (const auto time = update.recheckTime()) {
      recheckTimer_.expires_at(*time);
      recheckTimer_.async_wait([this](const error_code& cancelled) {
        if (!cancelled) this->update();
      });
    }
  }

  const LocalJob& local_;
  const JobFolder folder_;
  Display display_;
  asio::signal_set signals_;
  asio::system_timer recheckTimer_;
  agent::Supervisor agents_;
  std::optional<protocol::JobLink> link_;

  std::vector<controller::InstanceState> instances_;
  std::optional<protocol::Report> report_;
  api::Status status_;
  bool interrupted_ = false;
};

// Here the job's folder keeps the results, and all instances share it.
api::Findings validateLocally(const Json& manifest, const api::Catalogue& catalogue) {
  api::Findings findings = api::validate(manifest, catalogue);
  std::erase_if(findings.warnings, [](const api::Finding& warning) { return warning.path == "spec.output"; });
  std::erase_if(findings.faults, [&](const api::Finding& fault) {
    return fault.path == "spec.distribution.initMethod" &&
           lookupText(manifest, {"spec", "distribution", "initMethod"}) == "file";
  });
  return findings;
}

}  // namespace

std::optional<Suite> planLocalRun(const std::vector<Manifest>& manifests, const controller::Settings& settings,
                                  const fs::path& directory) {
  const std::vector<std::string> gpus = agent::visibleGpus();
  const auto interrupted = std::make_shared<bool>(false);
  Suite suite{.interrupted = [interrupted] { return *interrupted; }};
  std::set<std::string> names;
  bool ok = true;
  for (const Manifest& manifest : manifests) {
    api::Findings findings = validateLocally(manifest.job, settings.catalogue);
    if (findings.ok()) {
      const api::TrainingJob job = api::readJob(manifest.job);
      const api::Topology topology = api::resolveTopology(job.spec, settings.catalogue);
      const LocalJob local{.job = job,
                           .resolved = {.gpusPerInstance = topology.gpusPerInstance,
                                        .processesPerInstance = topology.processesPerInstance,
                                        .backend = topology.backend},
                           .manifestFolder = manifest.folder,
                           .root = fs::weakly_canonical(fs::absolute(directory)) / job.name,
                           .gpus = gpus};
      checkLocalFit(job.spec, local.resolved, std::ssize(gpus), findings);
      if (!names.insert(job.name).second)
        findings.fault("metadata.name", "an earlier job has this name, and its folder");
      suite.jobs.push_back({job.name, manifest.origin, [local, interrupted] {
                              asio::io_context io(1);
                              LocalRun run(io, local);
                              io.run();
                              *interrupted = run.interrupted();
                              return run.status();
                            }});
    }
    ok &= report(manifest.origin, findings);
  }
  return ok ? std::optional(suite) : std::nullopt;
}

}  // namespace muster::cli
