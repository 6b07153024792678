// What the groups of one job share in one process: the store, the connections, and whether any rank has failed.
// One thread uses it, beside its own watcher.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "collectives/transport.h"

namespace muster::dist {

void warn(const std::string& text);

class Job {
 public:
  // Once the store is open, `prepare` is called and returns the GPU for NCCL.
  Job(const Launch& launch, std::chrono::milliseconds timeout, const std::function<int(Job&)>& prepare);
  explicit Job(const Adopted& adopted);

  int rank() const { return rank_; }
  int size() const { return size_; }
  const Route& route() const { return route_; }
  const std::shared_ptr<Connection>& world() const { return world_; }

  // The lower ranks that have this host's name. Waits for them to join.
  int countEarlierRanksOnHost();

  // Connects these ranks of the world, which include this one. With `reuse`, only the first such call does, and only
  // then is the flag in the result set.
  std::pair<std::shared_ptr<Connection>, bool> connect(const std::vector<int>& ranks, bool reuse);

  // Calls `action`, which uses the store or a connection. Throws Error if it does, or if any rank has failed.
  template <typename Action>
  void communicate(const Action& action) {
    throwIfFailed();
    try {
      action();
    } catch (const std::exception& error) {
      explain(error);
    }
    // An aborted NCCL call returns as if it had finished.
    throwIfFailed();
  }

  // From now on another rank's call of `fail` ends this rank's calls.
  void watch();
  void fail(const std::string& cause);

  // Every member calls it. Leaving the world closes all connections.
  void leave(const std::shared_ptr<Connection>& connection);

 private:
  void enter(const Store& store, const std::string& attempt);
  void arrive(const std::string& meeting, int count);
  // False if the meeting is not complete in time. Polls, because a wait in the store cannot be interrupted.
  bool await(const std::string& meeting, std::chrono::milliseconds timeout, bool stopAtFailure);
  void meet(const std::string& meeting, int count);

  void throwIfFailed() const;
  [[noreturn]] void explain(const std::exception& error);
  void lookForFailure();

  int rank_;
  int size_;
  Route route_;
  std::optional<Store> store_;
  std::shared_ptr<Connection> world_;
  std::map<std::vector<int>, int> timesConnected_;
  std::map<std::vector<int>, std::shared_ptr<Connection>> reusable_;

  struct Subgroup {
    Membership membership;
    std::shared_ptr<Connection> connection;
  };
  std::mutex mutex_;
  std::vector<Subgroup> subgroups_;  // Changed under mutex_. In order of creation, which NCCL needs to close them in.
  std::string failure_;              // Written once, before failed_ is set.
  std::atomic<bool> failed_ = false;
  std::jthread watcher_;  // Last, so that it stops first.
};

}  // namespace muster::dist
