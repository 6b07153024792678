#include <fcntl.h>
#include <muster/collectives/session.h>
#include <muster/collectives/spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <thread>

#include "collectives/transport.h"
#include "common/files.h"
#include "common/text.h"

namespace muster::dist {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr uint16_t kDefaultPort = 2222;
// After a failure, the other ranks have this long to end by themselves.
constexpr auto kGrace = 5s;

void check(const SpawnOptions& options) {
  if (options.processesPerNode < 1 || options.nodeCount < 1 || options.nodeCount > INT_MAX / options.processesPerNode) {
    throw std::invalid_argument("processesPerNode and nodeCount must be at least 1, and their product an int");
  }
  if (options.nodeRank < 0 || options.nodeRank >= options.nodeCount) {
    throw std::invalid_argument("nodeRank should be between 0 and " + std::to_string(options.nodeCount - 1) +
                                ", but given " + std::to_string(options.nodeRank));
  }
  if (options.initMethod != "env://" && (!options.masterAddress.empty() || options.masterPort)) {
    throw std::invalid_argument("a master address or port goes only with env://, not with " + options.initMethod);
  }
  if (Store::anyOpen()) throw std::logic_error("spawn forks, so it must come before this process joins a job");
}

void setVariables(const SpawnOptions& options, int rank, int localRank) {
  const auto set = [](const char* name, int value, bool replace = true) {
    ::setenv(name, std::to_string(value).c_str(), replace ? 1 : 0);
  };
  set("RANK", rank);
  set("LOCAL_RANK", localRank);
  set("WORLD_SIZE", options.nodeCount * options.processesPerNode);
  set("LOCAL_WORLD_SIZE", options.processesPerNode);
  set("MASTER_PORT", options.masterPort.value_or(kDefaultPort),
      options.masterPort || !environmentVariable("MASTER_PORT"));
  if (!options.masterAddress.empty()) ::setenv("MASTER_ADDR", options.masterAddress.c_str(), 1);
  if (options.nodeCount == 1 && !environmentVariable("MASTER_ADDR")) ::setenv("MASTER_ADDR", "127.0.0.1", 1);
  // A launcher's store listens at the launcher's port only.
  if (options.masterPort) ::unsetenv("TORCHELASTIC_USE_AGENT_STORE");
}

void flushOutput() {
  std::cout.flush();
  std::fflush(nullptr);
}

// Never returns, so that the caller's destructors and exit handlers run only in the parent.
[[noreturn]] void beRank(const SpawnOptions& options, int localRank, const std::function<void(int)>& body, int causes) {
  const int rank = options.nodeRank * options.processesPerNode + localRank;
  std::optional<Session> session;
  std::optional<std::string> cause;
  try {
    setVariables(options, rank, localRank);
    session.emplace(Options{options.backend, options.initMethod, rank, options.nodeCount * options.processesPerNode,
                            options.timeout});
    body(localRank);
    session->finalize();
    Store::closeAll();
  } catch (const std::exception& error) {
    cause = causeOf(error);
  } catch (...) {
    cause = "it threw something that is not a std::exception";
  }
  if (cause) {
    // Before the others hear of it, so that the first cause in the pipe is the root. Short writes do not mix.
    const std::string text = abbreviate("rank " + std::to_string(rank) + " failed: " + *cause, PIPE_BUF - 1);
    if (::write(causes, text.c_str(), text.size() + 1) < 0) std::cerr << text << '\n';
    if (session) session->abort(*cause);
  }
  flushOutput();
  std::_Exit(cause ? EXIT_FAILURE : EXIT_SUCCESS);
}

// Kills and reaps those that still run when it goes.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    for (const auto& [process, rank] : running_) ::kill(process, SIGKILL);
    for (const auto& [process, rank] : running_) TEMP_FAILURE_RETRY(::waitpid(process, nullptr, 0));
  }

  void add(pid_t process, int rank) { running_[process] = rank; }

  struct Failure {
    std::string text;
    bool silent;  // The process cannot have written a cause.
  };

  // Polls each process, because waiting for any child would take the caller's other children.
  std::optional<Failure> wait() {
    std::optional<Failure> failure;
    auto deadline = Clock::time_point::max();
    while (!running_.empty() && Clock::now() < deadline) {
      std::this_thread::sleep_for(10ms);
      std::erase_if(running_, [&](const auto& entry) {
        int status = 0;
        const pid_t ended = ::waitpid(entry.first, &status, WNOHANG);
        if (ended < 0) throwErrno("cannot wait for rank " + std::to_string(entry.second));
        if (ended == 0 || status == 0) return ended != 0;
        deadline = std::min(deadline, Clock::now() + kGrace);
        const Failure found = describe(entry.second, status);
        if (!failure || (found.silent && !failure->silent)) failure = found;
        return true;
      });
    }
    return failure;
  }

 private:
  static Failure describe(int rank, int status) {
    const std::string name = "rank " + std::to_string(rank);
    if (WIFSIGNALED(status)) return {name + " died of a signal: " + ::strsignal(WTERMSIG(status)), true};
    return {name + " exited with code " + std::to_string(WEXITSTATUS(status)), WEXITSTATUS(status) != EXIT_FAILURE};
  }

  std::map<pid_t, int> running_;
};

}  // namespace

void spawn(const SpawnOptions& options, const std::function<void(int)>& body) {
  check(options);
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throwErrno("cannot make a pipe");
  const FileDescriptor reader(ends[0]);
  const FileDescriptor writer(ends[1]);

  flushOutput();
  const pid_t parent = ::getpid();
  Ranks ranks;
  for (int localRank = 0; localRank < options.processesPerNode; ++localRank) {
    const pid_t process = ::fork();
    if (process < 0) throwErrno("cannot start local rank " + std::to_string(localRank));
    if (process == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (::getppid() != parent) std::_Exit(EXIT_FAILURE);
      beRank(options, localRank, body, writer.get());
    }
    ranks.add(process, options.nodeRank * options.processesPerNode + localRank);
  }

  const auto failure = ranks.wait();
  if (!failure) return;
  std::array<char, PIPE_BUF + 1> causes{};
  const bool written = !failure->silent && ::read(reader.get(), causes.data(), PIPE_BUF) > 0;
  throw Error(written ? causes.data() : failure->text);
}

}  // namespace muster::dist
