// Starts a node's ranks without a launcher.
#pragma once

#include <muster/collectives/launch.h>

#include <functional>

namespace muster::dist {

struct SpawnOptions {
  std::optional<Backend> backend;
  int processesPerNode = 1;
  int nodeCount = 1;
  int nodeRank = 0;
  std::string initMethod = "env://";
  std::string masterAddress;           // Only with env://. Else MASTER_ADDR, else 127.0.0.1 for one node.
  std::optional<uint16_t> masterPort;  // Only with env://. Else MASTER_PORT, else 2222.
  std::chrono::milliseconds timeout = kDefaultTimeout;
};

// Calls `body` with the local rank in each of this node's processes, inside a Session, and waits for them. If one
// fails, it ends the rest and throws Error with the first cause. It forks, so call it before this process starts a
// thread, computes with LibTorch or uses a GPU.
void spawn(const SpawnOptions& options, const std::function<void(int localRank)>& body);

}  // namespace muster::dist
