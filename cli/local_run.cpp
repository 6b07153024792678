#include "cli/local_run.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/system_timer.hpp>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <set>

#include "agent/launch/hardware.h"
#include "agent/supervisor/supervisor.h"
#include "api/validation.h"
#include "cli/display.h"
#include "cli/local_fit.h"
#include "common/text.h"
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
// A pod's default grace period.
constexpr auto kStopTimeout = std::chrono::seconds(30);

struct LocalJob {
  api::TrainingJob job;
  api::Resolved resolved;
  fs::path manifestFolder;
  fs::path root;
  std::vector<std::string> gpus;

  fs::path reportFile(size_t instance) const { return root / fmt::format(".report-{}.json", instance); }
};

// Makes the job's folder ready, and keeps other runs out of it while the result lives.
FileDescriptor claimFolder(const LocalJob& local) {
  const fs::path channels = local.root / "input/data";
  fs::create_directories(channels);
  FileDescriptor lock(::open(local.root.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.get() < 0) throwErrno("cannot open " + local.root.string());
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw std::runtime_error(fmt::format("another run is using {}; choose another --dir", local.root.string()));
  }
  for (const api::Input& input : local.job.spec.inputs) {
    const fs::path link = channels / input.name;
    if (fs::weakly_canonical(link) == fs::weakly_canonical(input.path)) continue;
    if (fs::is_symlink(link)) fs::remove(link);
    fs::create_directory_symlink(input.path, link);
  }
  for (int64_t i = 0; i < local.job.spec.instanceCount; ++i) fs::remove(local.reportFile(i));
  return lock;
}

// As a kubelet does: $(NAME) is an earlier variable's value, $$ is $, and an unknown name stays as it is.
std::string expand(std::string_view text, const agent::Environment& variables) {
  std::string expanded;
  while (!text.empty()) {
    const size_t close = text.starts_with("$(") ? text.find(')') : std::string_view::npos;
    if (close == std::string_view::npos) {
      expanded += text.front();
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    const auto variable = variables.find(std::string(text.substr(2, close - 2)));
    expanded += variable == variables.end() ? text.substr(0, close + 1) : variable->second;
    text.remove_prefix(close + 1);
  }
  return expanded;
}

agent::Command agentCommand(const LocalJob& local, int64_t instance, const std::string& token, int socket) {
  protocol::AgentConfig config = controller::agentConfig(local.job, local.resolved, instance);
  config.root = local.root;
  config.reportFile = local.reportFile(instance);
  config.metrics = {.address = protocol::kLoopback};
  config.controlSocket = agent::kInheritedSocket;
  config.instancesOnMachine = config.instanceCount;

  agent::Environment environment;
  for (const api::EnvVar& variable : local.job.spec.env)
    environment[variable.name] = expand(variable.value, environment);
  environment.merge(agent::currentEnvironment());
  environment[protocol::kConfigVariable] = protocol::encodeConfig(config);
  environment[protocol::kTokenVariable] = token;
  // Gloo would otherwise listen at whatever address the machine's name has, and fail if it has none.
  environment.emplace("GLOO_SOCKET_IFNAME", "lo");
  if (config.gpusPerInstance > 0) {
    const auto first = local.gpus.begin() + instance * config.gpusPerInstance;
    environment["CUDA_VISIBLE_DEVICES"] = join({first, first + config.gpusPerInstance}, ",");
  }
  return {.argv = {programDirectory() / "muster-agent", "instance"},
          .environment = environment,
          .directory = local.manifestFolder,
          .socket = socket};
}

class LocalRun {
 public:
  LocalRun(asio::io_context& io, const LocalJob& local)
      : local_(local), lock_(claimFolder(local)), display_(local.job.name), signals_(io), recheckTimer_(io) {
    const std::string token = protocol::makeToken();
    std::vector<FileDescriptor> sockets;
    std::vector<protocol::Endpoint> endpoints;
    std::vector<agent::Command> commands;
    for (int64_t i = 0; i < local.job.spec.instanceCount; ++i) {
      sockets.push_back(protocol::listenOn({.address = protocol::kLoopback}));
      endpoints.push_back({.address = protocol::kLoopback, .port = protocol::portOf(sockets.back())});
      commands.push_back(agentCommand(local, i, token, sockets.back().get()));
      instances_.push_back({.pod = fmt::format("{}-{}", local.job.name, i)});
    }
    for (const int signal : {SIGINT, SIGTERM, SIGQUIT}) signals_.add(signal);
    // nohup has asked for this one to be ignored.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals_.add(SIGHUP);
    awaitSignal();
    agents_.emplace(io, commands,
                    agent::Supervisor::Handlers{
                        .onLine = [this](size_t, agent::Stream, std::string_view line) { display_.log(line); },
                        .onExit = std::bind_front(&LocalRun::onExit, this)});
    link_.emplace(io, endpoints, token, kReportInterval, [this](const protocol::Report& report) {
      report_ = report;
      update();
    });
    status_.resolved = local.resolved;
    update();
  }

  bool interrupted() const { return interrupted_; }
  bool succeeded() const { return status_.phase == api::phase::kSucceeded; }

 private:
  void awaitSignal() {
    signals_.async_wait([this](const error_code&, int signal) {
      if (agents_->running() == 0) return;
      if (!interrupted_) display_.note("stopping; interrupt again to kill the workers");
      interrupted_ = true;
      agents_->signal(signal);
      awaitSignal();
    });
  }

  void onExit(size_t index, int exitCode) {
    controller::InstanceState& instance = instances_[index];
    instance.endTime = WallClock::now();
    if (const fs::path file = local_.reportFile(index); fs::exists(file)) {
      instance.finalReport = protocol::decodeFinalReport(readFile(file));
      fs::remove(file);
    }
    if (!instance.finalReport) {
      instance.mishap = {
          .reason = "AgentFailed", .exitCode = exitCode, .message = "its agent " + agent::describeExit(exitCode)};
    }
    update();
    if (agents_->running() > 0) return;
    link_.reset();
    signals_.cancel();
    recheckTimer_.cancel();
    display_.finish(status_);
    if (succeeded()) display_.note("the results are in " + local_.root.string());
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
      if (!report_ || !report_->finished()) agents_->signal(SIGTERM);
      if (!interrupted_) agents_->killAfter(kStopTimeout);
    } else if (const auto time = update.recheckTime()) {
      recheckTimer_.expires_at(*time);
      recheckTimer_.async_wait([this](const error_code& cancelled) {
        if (!cancelled) this->update();
      });
    }
  }

  const LocalJob& local_;
  const FileDescriptor lock_;
  Display display_;
  asio::signal_set signals_;
  asio::system_timer recheckTimer_;
  std::optional<agent::Supervisor> agents_;
  std::optional<protocol::JobLink> link_;

  std::vector<controller::InstanceState> instances_;
  std::optional<protocol::Report> report_;
  api::Status status_;
  bool interrupted_ = false;
};

}  // namespace

bool runLocally(const std::vector<Manifest>& manifests, const controller::Settings& settings,
                const fs::path& directory) {
  const std::vector<std::string> gpus = agent::visibleGpus();
  std::vector<LocalJob> jobs;
  std::set<std::string> names;
  bool ok = true;
  for (const Manifest& manifest : manifests) {
    api::Findings findings = api::validate(manifest.job, settings.catalogue);
    // Here the job's folder keeps the results.
    std::erase_if(findings.warnings, [](const api::Finding& warning) { return warning.path == "spec.output"; });
    if (findings.ok()) {
      const api::TrainingJob job = api::readJob(manifest.job);
      jobs.push_back({.job = job,
                      .resolved = controller::resolve(job.spec, settings),
                      .manifestFolder = manifest.folder,
                      .root = fs::weakly_canonical(fs::absolute(directory)) / job.name,
                      .gpus = gpus});
      jobs.back().resolved.image.clear();
      jobs.back().resolved.podTemplate = nullptr;
      checkLocalFit(job.spec, jobs.back().resolved, std::ssize(gpus), findings);
      if (!names.insert(job.name).second)
        findings.fault("metadata.name", "an earlier job has this name, and its folder");
    }
    ok &= report(manifest.origin, findings);
  }
  if (!ok) return false;

  for (const LocalJob& job : jobs) {
    asio::io_context io(1);
    LocalRun run(io, job);
    io.run();
    if (run.interrupted()) return false;
    ok &= run.succeeded();
  }
  return ok;
}

}  // namespace muster::cli
