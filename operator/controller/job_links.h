// The operator's connections to the agents of all jobs, on a thread of their own. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protocol/messages.h"

namespace muster::controller {

// A job is known by its uid.
class JobLinks {
 public:
  JobLinks();
  ~JobLinks();

  // Whether the job's link is to exactly these agents.
  bool connects(const std::string& job, const std::vector<protocol::Endpoint>& agents) const;
  // Replaces the job's link. `onReport` is called, on the links' thread, whenever report() has news.
  void connect(const std::string& job, const std::vector<protocol::Endpoint>& agents, const std::string& token,
               std::function<void()> onReport);
  void disconnect(const std::string& job);

  std::optional<protocol::Report> report(const std::string& job) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster::controller
