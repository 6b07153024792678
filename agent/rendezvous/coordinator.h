// The job's one authority, in instance 0: starts a generation of workers when enough agents have joined, starts another
// after a failure if the rules allow it, and decides how the job ends. It does no I/O of its own, and belongs to the
// thread of its channels.
#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "protocol/channel.h"
#include "protocol/messages.h"

namespace muster::agent {

class Coordinator {
 public:
  using Clock = std::chrono::steady_clock;
  using Peer = std::shared_ptr<protocol::Channel>;

  struct Rules {
    std::string job;  // As in a Join.
    int64_t minInstances = 1;
    int64_t maxInstances = 1;
    Clock::duration lastCall{};  // How long the first generation waits for more than the minimum.
    int64_t maxRestarts = 0;
    bool stores = false;  // Whether success has to wait until every agent has stored its results.
  };

  explicit Coordinator(Rules rules) : rules_(std::move(rules)) {}

  // Sends the job's report now, at each change of phase, and otherwise at most once in `interval`.
  void addObserver(const Peer& peer, Clock::duration interval);

  void join(const Peer& peer, const protocol::Join& join, Clock::time_point now);
  void receive(const Peer& peer, const protocol::Report& report, Clock::time_point now);
  void relay(const protocol::Daemon& daemon);
  void disconnect(const Peer& peer, const std::string& cause, Clock::time_point now);

  // Does what has become due, and returns when to call it again.
  std::optional<Clock::time_point> advance(Clock::time_point now);

 private:
  enum class Stage { Gathering, Training, Storing, Finished };

  struct Agent {
    enum class State { Waiting, Working, Done, Stopping };

    protocol::Join join;
    int64_t arrival = 0;
    int64_t instance = 0;  // In the latest generation that it was part of.
    State state = State::Waiting;
  };

  struct Observer {
    Clock::duration interval;
    Clock::time_point nextProgress;
    bool behind = false;
  };

  std::optional<std::string> objectionTo(const protocol::Join& join) const;
  void remove(const Peer& peer, const std::string& why);
  void setState(Agent& agent, Agent::State state);
  int64_t count(Agent::State state) const;
  void start();
  void takeProgress(const protocol::Report& report, int64_t instance);
  void fail(const protocol::Report& failure);
  void restart(const protocol::Report& cause);
  void finish(const protocol::Report& ending);
  void tellObservers();

  const Rules rules_;
  Stage stage_ = Stage::Gathering;
  std::map<Peer, Agent> agents_;
  std::map<int64_t, Peer> claims_;          // Of the agents that have named their instance.
  std::map<Agent::State, int64_t> counts_;  // So that a message costs the same in a job of any size.
  int64_t arrivals_ = 0;
  int64_t restarts_ = 0;
  std::optional<Clock::time_point> lastCall_;

  protocol::Report report_;
  int64_t progressInstance_ = INT64_MAX;
  std::map<std::string, int64_t> metricInstances_;  // Whose each metric is.
  std::map<Peer, Observer> observers_;
};

}  // namespace muster::agent
