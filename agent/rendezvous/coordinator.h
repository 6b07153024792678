// The job's one authority, in instance 0: starts the workers when every agent has joined, and decides how the job ends.
// It does no I/O of its own, and belongs to the thread of its channels.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>

#include "protocol/channel.h"
#include "protocol/messages.h"

namespace muster::agent {

class Coordinator {
 public:
  using Clock = std::chrono::steady_clock;
  using Peer = std::shared_ptr<protocol::Channel>;

  Coordinator(int64_t instanceCount, int64_t storePort) : instanceCount_(instanceCount), storePort_(storePort) {}

  // Sends the job's report now, at each change of phase, and otherwise at most once in `interval`.
  void addObserver(const Peer& peer, Clock::duration interval);

  // Throws std::runtime_error for an agent that has no place in the job.
  void join(const Peer& peer, int64_t instance);
  void receive(const Peer& peer, const protocol::Report& report, Clock::time_point now);
  void disconnect(const Peer& peer, const std::string& cause);

 private:
  struct Observer {
    Clock::duration interval;
    Clock::time_point nextProgress;
  };

  void finish(const protocol::Report& ending);
  void tellObservers();

  const int64_t instanceCount_;
  const int64_t storePort_;
  std::map<Peer, int64_t> instances_;
  std::map<int64_t, Peer> members_;
  std::set<int64_t> succeeded_;
  std::map<Peer, Observer> observers_;
  protocol::Report report_;
};

}  // namespace muster::agent
