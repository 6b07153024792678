// This process's place in the job, from the variables that the agent, torchrun or mpirun sets. With none it runs
// alone.
#pragma once

#include <cstdint>
#include <string>

namespace muster::trainer {

enum class Backend { Gloo, Nccl };

struct Launch {
  int rank = 0;
  int worldSize = 1;
  int localRank = 0;
  int localSize = 1;  // The ranks on this machine.
  std::string masterAddress;  // Empty for a process that runs alone.
  uint16_t masterPort = 0;
  std::string storeFile;  // If the ranks meet through a file instead.
  bool launcherServesStore = false;
  std::string attempt;  // Differs between restarts that share a store.
  bool useGpu = false;
  Backend backend = Backend::Gloo;

  // Throws, naming the variable at fault.
  static Launch fromEnvironment();
};

// The address of this machine from which packets to `host` leave, as digits. Sends nothing.
std::string localAddressTowards(const std::string& host);

}  // namespace muster::trainer
