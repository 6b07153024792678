#include "agent/agent.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <spdlog/spdlog.h>

#include "agent/inputs/workspace.h"
#include "agent/launch/hardware.h"
#include "agent/launch/torch.h"
#include "agent/rendezvous/control_server.h"
#include "agent/workers.h"
#include "protocol/dialer.h"

namespace muster::agent {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using protocol::Report;

// How long workers have to stop after another has failed.
constexpr auto kStopTimeout = std::chrono::seconds(10);
// How long a failed instance waits to hear whether an earlier failure elsewhere was the cause.
constexpr auto kVerdictTimeout = std::chrono::seconds(5);

class Agent {
 public:
  Agent(asio::io_context& io, const protocol::AgentConfig& config, const std::string& token)
      : io_(io), config_(config), token_(token), signals_(io), verdictTimer_(io), exporter_(config) {
    for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) signals_.add(signal);
    awaitSignal();
    server_.emplace(io, config, token, std::bind_front(&Agent::join, this));
    spdlog::info("instance {} of {}, with metrics on port {}", config.instance, config.instanceCount, exporter_.port());
    if (config.instanceCount == 1) join({.address = protocol::kLoopback, .port = server_->port()});
  }

  const Report& ending() const { return *ending_; }

 private:
  void join(const protocol::Endpoint& coordinator) {
    const bool alone = config_.instanceCount == 1 && dialer_;
    if (started_ || ending_ || alone || coordinator == coordinator_) return;
    coordinator_ = coordinator;
    dialer_.emplace(io_, coordinator, token_, protocol::message("join", protocol::Join{config_.instance}),
                    protocol::ChannelHandlers{.onMessage = std::bind_front(&Agent::onCoordinatorMessage, this),
                                              .onClose = std::bind_front(&Agent::onCoordinatorLost, this)});
  }

  void onCoordinatorMessage(const Json& message) {
    const std::string type = protocol::typeOf(message);
    if (type == "start" && !started_) start(protocol::bodyOf<protocol::Start>(message));
    if (type == "finish") end(protocol::bodyOf<Report>(message));
  }

  void onCoordinatorLost(const std::string& cause) {
    if (!started_) return;
    end(ownFailure_.value_or(
        protocol::failureReport(0, {.reason = protocol::kAgentLost, .message = "its agent was lost: " + cause})));
  }

  void start(const protocol::Start& start) {
    started_ = true;
    try {
      const auto commands = workerCommands(config_, programDirectory() / "muster-train",
                                           {coordinator_.address, start.storePort}, currentEnvironment(), usableCpus());
      workers_.emplace(io_, config_, commands, exporter_, std::bind_front(&Agent::onWorkerReport, this));
      spdlog::info("all instances have met; started {} worker(s)", commands.size());
    } catch (const std::exception& error) {
      fail(protocol::failureReport(config_.instance, {.reason = "StartFailed", .message = error.what()}));
    }
  }

  void onWorkerReport(const Report& report) {
    if (report.failure) {
      fail(report);
    } else if (!ownFailure_) {
      dialer_->send(protocol::message("report", report));
    }
    leaveIfDone();
  }

  void fail(const Report& failure) {
    if (ownFailure_ || ending_) return;
    ownFailure_ = failure;
    dialer_->send(protocol::message("report", failure));
    verdictTimer_.expires_after(kVerdictTimeout);
    verdictTimer_.async_wait([this](const error_code& cancelled) {
      if (!cancelled) end(*ownFailure_);
    });
  }

  void end(const Report& ending) {
    if (ending_) return;
    ending_ = ending;
    verdictTimer_.cancel();
    if (dialer_) dialer_->stop();
    if (workers_ && !signalled_) {
      workers_->processes().signal(SIGTERM);
      workers_->processes().killAfter(kStopTimeout);
    }
    leaveIfDone();
  }

  void leaveIfDone() {
    if (!ending_ || (workers_ && workers_->processes().running() > 0)) return;
    left_ = true;
    signals_.cancel();
    server_.reset();
  }

  void awaitSignal() {
    signals_.async_wait([this](const error_code&, int signal) {
      if (left_) return;
      awaitSignal();
      onSignal(signal);
    });
  }

  void onSignal(int signal) {
    const bool impatient = signalled_ && signal == SIGINT;
    if (workers_) workers_->processes().signal(impatient ? SIGKILL : signal);
    if (signal == SIGUSR1 || signal == SIGUSR2) return;

    // The sender decides how long the workers may take: a kubelet follows with SIGKILL after the grace period.
    signalled_ = true;
    if (workers_) workers_->processes().cancelKill();
    const Report stopped = protocol::failureReport(
        config_.instance, {.reason = protocol::kTerminated, .message = "the job was stopped by " + signalName(signal)});
    if (started_) {
      fail(stopped);
    } else {
      end(stopped);
    }
  }

  asio::io_context& io_;
  const protocol::AgentConfig& config_;
  const std::string token_;
  asio::signal_set signals_;
  asio::steady_timer verdictTimer_;
  Exporter exporter_;
  std::optional<ControlServer> server_;
  protocol::Endpoint coordinator_;
  std::optional<protocol::Dialer> dialer_;
  std::optional<Workers> workers_;

  bool started_ = false;
  bool signalled_ = false;
  bool left_ = false;
  std::optional<Report> ownFailure_;
  std::optional<Report> ending_;
};

}  // namespace

Report runAgent(const protocol::AgentConfig& config, const std::string& token) {
  prepareWorkspace(config);
  asio::io_context io(1);
  Agent agent(io, config, token);
  io.run();
  return agent.ending();
}

}  // namespace muster::agent
