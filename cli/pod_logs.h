// Shows the logs of a job's pods as they are written.
#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "cli/display.h"
#include "operator/kube/client.h"

namespace muster::cli {

class PodLogs {
 public:
  // `client` and `display` must outlive it.
  PodLogs(kube::Client& client, Display& display) : client_(client), display_(display) {}

  // Starts on a pod's log if its agent has started, and it is not followed already. For one thread only.
  void follow(const Json& pod);
  // Waits for the logs to end, but no longer than this.
  void awaitEnds(std::chrono::seconds timeout);

 private:
  void read(const std::stop_token& stop, const std::string& namespaceName, const std::string& pod);

  kube::Client& client_;
  Display& display_;

  std::mutex mutex_;
  std::condition_variable ended_;
  int open_ = 0;                                 // Guarded by mutex_.
  std::map<std::string, std::jthread> readers_;  // By the pod's uid.
};

}  // namespace muster::cli
