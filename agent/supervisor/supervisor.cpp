#include "agent/supervisor/supervisor.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <list>

#include "agent/supervisor/pipe_reader.h"

namespace muster::agent {

namespace asio = boost::asio;
using boost::system::error_code;

class Supervisor::State : public std::enable_shared_from_this<State> {
 public:
  struct Child {
    pid_t pid;
    Handlers handlers;
    std::list<PipeReader> pipes;
    int lastSignal = 0;
    std::optional<int> exitCode;
  };

  State(asio::io_context& io, std::function<void()> onIdle)
      : killTimer(io), io_(io), onIdle_(std::move(onIdle)), exits_(io, SIGCHLD) {
    // Descendants that lose their parent come to this process, which can then end them.
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::signal(SIGPIPE, SIG_IGN);
  }

  pid_t start(const Command& command, Handlers handlers) {
    Process process = spawn(command);
    Child& child = children.emplace_back(Child{.pid = process.pid, .handlers = std::move(handlers)});
    follow(child, std::move(process.output), Stream::Output);
    follow(child, std::move(process.errors), Stream::Errors);
    awaitExits();
    return child.pid;
  }

  void signalGroups(int signal) const {
    for (const Child& child : children) ::kill(-child.pid, signal);
  }

  void shutDown() {
    children.clear();
    killChildren();
    killTimer.cancel();
    exits_.cancel();
  }

  std::list<Child> children;
  asio::steady_timer killTimer;

 private:
  void follow(Child& child, FileDescriptor pipe, Stream stream) {
    if (pipe.get() < 0) return;
    const Handlers& handlers = child.handlers;
    child.pipes.emplace_back(io_, std::move(pipe), std::bind_front(handlers.onLine, stream),
                             handlers.onBytes ? std::bind_front(handlers.onBytes, stream) : PipeReader::OnText());
  }

  void awaitExits() {
    if (std::exchange(awaiting_, true)) return;
    exits_.async_wait([self = shared_from_this()](const error_code&, int) {
      self->awaiting_ = false;
      self->reap();
      if (!self->children.empty()) self->awaitExits();
    });
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; !children.empty() && (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (const auto child = std::ranges::find(children, pid, &Child::pid); child != children.end()) {
        child->exitCode = exitCodeOf(status);
        if (diedOfSignal(*child)) ::kill(-pid, child->lastSignal);
      }
      const auto hasEnded = [](const Child& child) {
        return child.exitCode && (!diedOfSignal(child) || ::kill(-child.pid, 0) != 0);
      };
      if (const auto child = std::ranges::find_if(children, hasEnded); child != children.end()) retire(child);
    }
  }

  static bool diedOfSignal(const Child& child) { return child.lastSignal != 0 && child.exitCode == -child.lastSignal; }

  void retire(std::list<Child>::iterator child) {
    ::kill(-child->pid, SIGKILL);
    for (PipeReader& pipe : child->pipes) pipe.finish();
    const auto onExit = std::move(child->handlers.onExit);
    const int exitCode = *child->exitCode;
    children.erase(child);
    if (children.empty()) shutDown();
    onExit(exitCode);
    if (children.empty() && onIdle_) onIdle_();
  }

  asio::io_context& io_;
  const std::function<void()> onIdle_;
  asio::signal_set exits_;
  bool awaiting_ = false;
};

Supervisor::Supervisor(asio::io_context& io, std::function<void()> onIdle)
    : state_(std::make_shared<State>(io, std::move(onIdle))) {}

Supervisor::~Supervisor() { state_->shutDown(); }

pid_t Supervisor::start(const Command& command, Handlers handlers) {
  return state_->start(command, std::move(handlers));
}

size_t Supervisor::running() const { return state_->children.size(); }

void Supervisor::signal(int signal) {
  for (State::Child& child : state_->children) {
    // Bash leaves SIGINT to the command that it waits for, and expects a terminal to have sent it there too.
    const bool toGroup = child.exitCode || signal == SIGKILL || (signal == SIGINT && isBash(child.pid));
    if (!child.exitCode) child.lastSignal = toGroup ? 0 : signal;
    ::kill(toGroup ? -child.pid : child.pid, signal);
  }
}

void Supervisor::signalGroups(int signal) { state_->signalGroups(signal); }

void Supervisor::killAfter(std::chrono::seconds delay) {
  if (running() == 0) return;
  state_->killTimer.expires_after(delay);
  state_->killTimer.async_wait([state = state_](const error_code& cancelled) {
    if (!cancelled) state->signalGroups(SIGKILL);
  });
}

void Supervisor::abandon() { state_->shutDown(); }

void Supervisor::cancelKill() { state_->killTimer.cancel(); }

}  // namespace muster::agent
