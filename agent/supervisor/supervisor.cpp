#include "agent/supervisor/supervisor.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <deque>

#include "agent/supervisor/line_splitter.h"

namespace muster::agent {

namespace asio = boost::asio;
using boost::system::error_code;

class Supervisor::State : public std::enable_shared_from_this<State> {
 public:
  State(asio::io_context& io, Handlers handlers)
      : io_(io), handlers_(std::move(handlers)), exits_(io, SIGCHLD), killTimer_(io) {
    // Descendants that lose their parent come to this process, which can then end them.
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::signal(SIGPIPE, SIG_IGN);
  }

  void start(const Command& command) {
    Process process = spawn(command);
    const size_t index = pids.size();
    pids.push_back(process.pid);
    running.emplace(process.pid, index);
    follow(std::move(process.output), index, Stream::Output);
    follow(std::move(process.errors), index, Stream::Errors);
  }

  void awaitExits() {
    exits_.async_wait([self = shared_from_this()](const error_code&, int) {
      self->reap();
      if (!self->running.empty()) self->awaitExits();
    });
  }

  void signal(int signal) const {
    for (const auto& [pid, index] : running) ::kill(pid, signal);
  }

  void killAfter(std::chrono::seconds delay) {
    if (running.empty()) return;
    killTimer_.expires_after(delay);
    killTimer_.async_wait([self = shared_from_this()](const error_code& cancelled) {
      if (!cancelled) self->signal(SIGKILL);
    });
  }

  void cancelKill() { killTimer_.cancel(); }

  void shutDown() {
    running.clear();
    killChildren();
    killTimer_.cancel();
    exits_.cancel();
    for (Pipe& pipe : pipes_) pipe.descriptor.close();
  }

  std::vector<pid_t> pids;
  std::map<pid_t, size_t> running;

 private:
  struct Pipe {
    asio::posix::stream_descriptor descriptor;
    LineSplitter lines;
  };

  void follow(FileDescriptor descriptor, size_t index, Stream stream) {
    pipes_.push_back({{io_, descriptor.release()},
                      LineSplitter([=, this](std::string_view line) { handlers_.onLine(index, stream, line); })});
    awaitOutput(pipes_.back());
  }

  void awaitOutput(Pipe& pipe) {
    pipe.descriptor.async_wait(asio::posix::stream_descriptor::wait_read,
                               [self = shared_from_this(), &pipe](const error_code& cancelled) {
                                 if (!cancelled && drain(pipe)) self->awaitOutput(pipe);
                               });
  }

  // Reads at most what a pipe can hold, so that one talkative process cannot starve the loop. False at the end.
  static bool drain(Pipe& pipe) {
    if (!pipe.descriptor.is_open()) return false;
    std::array<char, 65536> buffer;
    const ssize_t count = ::read(pipe.descriptor.native_handle(), buffer.data(), buffer.size());
    if (count > 0) pipe.lines.feed({buffer.data(), static_cast<size_t>(count)});
    return count != 0;
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; !running.empty() && (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto ended = running.extract(pid);
      if (ended.empty()) continue;
      ::kill(-pid, SIGKILL);
      const size_t index = ended.mapped();
      for (Pipe* pipe : {&pipes_[2 * index], &pipes_[2 * index + 1]}) {
        drain(*pipe);
        pipe->lines.flush();
      }
      if (running.empty()) shutDown();
      handlers_.onExit(index, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    }
  }

  asio::io_context& io_;
  Handlers handlers_;
  asio::signal_set exits_;
  asio::steady_timer killTimer_;
  std::deque<Pipe> pipes_;  // Two for each process.
};

Supervisor::Supervisor(asio::io_context& io, const std::vector<Command>& commands, Handlers handlers)
    : state_(std::make_shared<State>(io, std::move(handlers))) {
  try {
    for (const Command& command : commands) state_->start(command);
  } catch (...) {
    state_->shutDown();
    throw;
  }
  state_->awaitExits();
}

Supervisor::~Supervisor() { state_->shutDown(); }

pid_t Supervisor::pid(size_t index) const { return state_->pids.at(index); }

size_t Supervisor::running() const { return state_->running.size(); }

void Supervisor::signal(int signal) { state_->signal(signal); }

void Supervisor::killAfter(std::chrono::seconds delay) { state_->killAfter(delay); }

void Supervisor::cancelKill() { state_->cancelKill(); }

}  // namespace muster::agent
