// This process's place in the job, from options or from the variables that Muster's agent, torchrun or mpirun sets.
// With neither it runs alone.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace muster::dist {

enum class Backend { Gloo, Nccl };

// Ranks wait this long for each other, which must cover the slowest one's download of a model.
inline constexpr std::chrono::minutes kDefaultTimeout{30};

struct Options {
  std::optional<Backend> backend;  // Else MUSTER_BACKEND, else NCCL where there is a GPU.
  std::string initMethod;          // env://, tcp://HOST:PORT or file://PATH. Else MUSTER_INIT_METHOD, else env://.
  std::optional<int> rank;         // These two go before the init method's query, and that before the variables.
  std::optional<int> worldSize;
  std::chrono::milliseconds timeout = kDefaultTimeout;
};

struct Launch {
  int rank = 0;
  int worldSize = 1;
  int localRank = 0;
  int localSize = 1;          // The ranks on this machine.
  std::string masterAddress;  // Empty for a process that runs alone.
  uint16_t masterPort = 0;
  std::string storeFile;  // If the ranks meet through a file instead.
  bool launcherServesStore = false;
  std::string attempt;  // Differs between restarts that share a store.
  bool useGpu = false;
  Backend backend = Backend::Gloo;

  bool alone() const { return masterAddress.empty() && storeFile.empty(); }

  // Throws std::invalid_argument, naming the variable or option at fault.
  static Launch fromEnvironment(const Options& options = {});
};

}  // namespace muster::dist
