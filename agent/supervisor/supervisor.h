// Runs a set of processes and leaves none of their descendants behind. It reaps every child of this process, so there
// is one at a time, on the thread of its event loop.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "agent/supervisor/process.h"

namespace boost::asio {
class io_context;
}

namespace muster::agent {

enum class Stream { Output, Errors };

class Supervisor {
 public:
  // A process is known by its position among the commands.
  struct Handlers {
    std::function<void(size_t index, Stream, std::string_view line)> onLine;
    // After the process's last line. The code is -N for signal N.
    std::function<void(size_t index, int exitCode)> onExit;
  };

  // Throws std::system_error, having ended those already started, if a process cannot be started.
  Supervisor(boost::asio::io_context& io, const std::vector<Command>& commands, Handlers handlers);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  pid_t pid(size_t index) const;
  size_t running() const;

  // To the processes themselves and not to their children, which their handlers may still need.
  void signal(int signal);
  // Replaces any earlier time.
  void killAfter(std::chrono::seconds delay);
  void cancelKill();

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace muster::agent
