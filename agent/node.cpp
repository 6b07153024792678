#include "agent/node.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <spdlog/spdlog.h>

#include "agent/rendezvous/control_server.h"
#include "agent/steps.h"
#include "protocol/dialer.h"
#include "protocol/tls_channel.h"

namespace muster::agent {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using protocol::Report;

// How long a failed node waits to hear whether an earlier failure elsewhere was the cause.
constexpr auto kVerdictTimeout = std::chrono::seconds(5);
constexpr auto kSilentWait = std::chrono::seconds(10);
constexpr size_t kAttemptDigits = 12;

class Node {
 public:
  Node(asio::io_context& io, const NodeSettings& settings, Workload& workload)
      : io_(io),
        settings_(settings),
        workload_(workload),
        signals_(io),
        timer_(io),
        supervisor_(io, std::bind_front(&Node::settleSoon, this)),
        steps_(supervisor_),
        coordinator_(settings.coordinator),
        instance_(settings.join.instance.value_or(0)) {
    for (const int signal : {SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP}) signals_.add(signal);
    // nohup has asked for this one to be ignored.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals_.add(SIGHUP);
    awaitSignal();
    server_.emplace(io, settings.token, settings.rules, std::bind_front(&Node::onMembership, this));
    if (settings.listen) server_->listen(settings.listen());
    if (settings.rules) toOwnCoordinator_ = server_->connect(std::bind_front(&Node::onMessage, this));
    steps_.run(workload.preparation(), [this](const std::optional<api::Failure>& failure) {
      if (failure) return end(protocol::failureReport(instance_, *failure));
      stage_ = Stage::Joining;
      if (coordinator_) join();
    });
  }

  Ending ending() const { return {.report = *ending_, .signal = stopSignal_}; }

 private:
  enum class Stage { Preparing, Joining, Working, Restarting, Concluding, Left };

  void onMembership(const protocol::Endpoint& coordinator) {
    // The coordinator's pod may be replaced before the start, and then has another address.
    const bool settled = settings_.coordinator || (settings_.rules && coordinator_) || coordinator_ == coordinator;
    if (settled || ending_ || stage_ > Stage::Joining) return;
    coordinator_ = coordinator;
    if (stage_ == Stage::Joining) join();
  }

  void join() {
    protocol::Join join = settings_.join;
    if (settings_.rules) {
      join.attempt = protocol::makeToken().substr(0, kAttemptDigits);
      if (join.store.port == 0) {
        storeReservation_ = protocol::reservePort();
        join.store.port = protocol::portOf(storeReservation_);
      }
    }
    if (settings_.rules || hasStarted_) {
      send(protocol::message("join", join));
    } else {
      dialer_.emplace(io_, *coordinator_, settings_.token, protocol::message("join", join),
                      protocol::ChannelHandlers{.onMessage = std::bind_front(&Node::onMessage, this),
                                                .onClose = std::bind_front(&Node::onCoordinatorLost, this)});
    }
    if (settings_.joinTimeout) awaitStart(*settings_.joinTimeout);
  }

  void awaitStart(std::chrono::seconds timeout) {
    const auto describeWait = [this] {
      if (settings_.rules) return fmt::format("{} nodes to join", settings_.rules->minInstances);
      return fmt::format("the job at {} port {} to start{}", coordinator_->address, coordinator_->port, dialError_);
    };
    after(std::min(timeout, kSilentWait), [=, this] {
      if (timeout > kSilentWait) spdlog::info("waiting for {}", describeWait());
      after(timeout - kSilentWait, [=, this] {
        const std::string message = fmt::format("waited {} s for {}", timeout.count(), describeWait());
        end(protocol::failureReport(instance_, {.reason = "StartFailed", .message = message}));
      });
    });
  }

  void send(const Json& message) { toOwnCoordinator_ ? toOwnCoordinator_->send(message) : dialer_->send(message); }

  void onMessage(const Json& message) {
    if (ending_) return;
    const std::string type = protocol::typeOf(message);
    if (type == "start" && stage_ == Stage::Joining) start(protocol::bodyOf<protocol::Start>(message));
    if (type == "daemon" && generation_ && !stopping_) startDaemon(protocol::bodyOf<protocol::Daemon>(message));
    if (type == "restart" && stage_ == Stage::Working) restart(protocol::bodyOf<Report>(message));
    if (type == "store" && stage_ == Stage::Working) store();
    if (type == "finish") end(protocol::bodyOf<Report>(message));
  }

  void onCoordinatorLost(const std::string& cause) {
    dialError_ = " (" + cause + ")";
    if (!hasStarted_) return;
    end(ownFailure_.value_or(
        protocol::failureReport(0, {.reason = protocol::kAgentLost, .message = "its agent was lost: " + cause})));
  }

  void start(protocol::Start start) {
    stage_ = Stage::Working;
    hasStarted_ = true;
    instance_ = start.instance;
    timer_.cancel();
    if (settings_.lendsPort) server_->stopListening();
    if (start.store.address.empty()) start.store.address = settings_.coordinatorName;
    if (start.store.address.empty()) start.store.address = coordinator_->address;
    try {
      generation_ = workload_.launch(
          {.io = io_,
           .supervisor = supervisor_,
           .start = start,
           .report = std::bind_front(&Node::report, this),
           .requestDaemon = [this](const protocol::Daemon& daemon) { send(protocol::message("daemon", daemon)); }});
    } catch (const std::exception& error) {
      supervisor_.abandon();
      failToStart(error);
    }
  }

  void failToStart(const std::exception& error) {
    report(protocol::failureReport(instance_, {.reason = "StartFailed", .message = error.what()}));
  }

  void startDaemon(const protocol::Daemon& daemon) {
    try {
      generation_->startDaemon(daemon);
    } catch (const std::exception& error) {
      failToStart(error);
    }
  }

  void report(const Report& report) {
    if (ownFailure_ || ending_ || stage_ == Stage::Restarting) return;
    send(protocol::message("report", report));
    if (!report.failure) return;
    ownFailure_ = report;
    after(kVerdictTimeout, [this] { end(*ownFailure_); });
  }

  void restart(const Report& cause) {
    if (stopSignal_ != 0) return end(*ownFailure_);
    spdlog::warn("restarting the workers: {}", cause.failure ? cause.failure->message : "a node has joined");
    stage_ = Stage::Restarting;
    timer_.cancel();
    stopWorkers(cause);
  }

  void store() {
    stage_ = Stage::Concluding;
    const Report success{.phase = std::string(api::phase::kSucceeded)};
    steps_.run(workload_.conclusion(success), [=, this](const std::optional<api::Failure>& failure) {
      report(failure ? protocol::failureReport(instance_, *failure) : success);
    });
  }

  void end(const Report& ending) {
    if (ending_) return;
    ending_ = ending;
    timer_.cancel();
    if (dialer_) dialer_->stop();
    steps_.cancel();
    stopWorkers(ending);
  }

  void stopWorkers(const Report& cause) {
    if (!std::exchange(stopping_, true)) signalWorkers(SIGTERM);
    // Whoever signalled this node decides how long its workers may take: a kubelet follows with SIGKILL.
    orderly_ = cause.failure && cause.failure->reason == protocol::kTerminated;
    if (stopSignal_ == 0) supervisor_.killAfter(orderly_ ? settings_.gracePeriod : settings_.stopTimeout);
    settleSoon();
  }

  void signalWorkers(int signal) { generation_ ? generation_->signal(signal) : supervisor_.signal(signal); }

  // Later, because it destroys the generation that may be calling.
  void settleSoon() { asio::post(io_, std::bind_front(&Node::settle, this)); }

  void settle() {
    if (supervisor_.running() > 0 || stage_ == Stage::Left || (!ending_ && stage_ != Stage::Restarting)) return;
    generation_.reset();
    if (!ending_) {
      stage_ = Stage::Joining;
      stopping_ = false;
      ownFailure_.reset();
      return rejoin();
    }
    if (hasStarted_ && stage_ != Stage::Concluding) {
      stage_ = Stage::Concluding;
      return steps_.run(workload_.conclusion(*ending_), [this](const std::optional<api::Failure>& failure) {
        if (failure) spdlog::warn("{}", failure->message);
        settleSoon();
      });
    }
    stage_ = Stage::Left;
    signals_.cancel();
    server_.reset();
  }

  void rejoin() {
    try {
      if (settings_.lendsPort) server_->listen(settings_.listen());
      join();
    } catch (const std::system_error& error) {
      end(protocol::failureReport(instance_, {.reason = "StartFailed", .message = error.what()}));
    }
  }

  void awaitSignal() {
    signals_.async_wait([this](const error_code&, int signal) {
      if (stage_ == Stage::Left) return;
      awaitSignal();
      onSignal(signal);
    });
  }

  void onSignal(int signal) {
    if (signal == SIGTSTP) {
      supervisor_.signalGroups(SIGSTOP);
      std::ignore = std::raise(SIGSTOP);
      return supervisor_.signalGroups(SIGCONT);
    }
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      if (generation_) generation_->signal(signal);
      return;
    }
    if (signal == SIGINT && stopSignal_ != 0) return supervisor_.signalGroups(SIGKILL);

    // Workers that are saving after another node's signal must not be interrupted by this one's.
    if (!std::exchange(stopping_, true) || signal != SIGTERM) signalWorkers(signal);
    stopSignal_ = signal;
    if (orderly_) supervisor_.cancelKill();
    const Report stopped = protocol::failureReport(
        instance_, {.reason = protocol::kTerminated, .message = "the job was stopped by " + signalName(signal)});
    stage_ == Stage::Working ? report(stopped) : end(stopped);
  }

  // Replaces whatever was due before.
  void after(std::chrono::seconds delay, const std::function<void()>& action) {
    timer_.expires_after(delay);
    timer_.async_wait([action](const error_code& cancelled) {
      if (!cancelled) action();
    });
  }

  asio::io_context& io_;
  const NodeSettings& settings_;
  Workload& workload_;
  asio::signal_set signals_;
  asio::steady_timer timer_;
  Supervisor supervisor_;
  StepRunner steps_;
  std::unique_ptr<Generation> generation_;

  std::optional<ControlServer> server_;
  std::optional<protocol::Endpoint> coordinator_;
  std::shared_ptr<protocol::Channel> toOwnCoordinator_;
  std::optional<protocol::Dialer> dialer_;
  std::string dialError_;
  FileDescriptor storeReservation_;

  Stage stage_ = Stage::Preparing;
  int64_t instance_;
  bool hasStarted_ = false;
  bool stopping_ = false;  // Whether the present workers have been told to.
  bool orderly_ = false;   // Whether that was for a signal, here or elsewhere, and not for a failure.
  int stopSignal_ = 0;
  std::optional<Report> ownFailure_;
  std::optional<Report> ending_;
};

}  // namespace

Ending runNode(const NodeSettings& settings, Workload& workload) {
  asio::io_context io(1);
  Node node(io, settings, workload);
  io.run();
  return node.ending();
}

}  // namespace muster::agent
