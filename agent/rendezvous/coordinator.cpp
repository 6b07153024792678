#include "agent/rendezvous/coordinator.h"

#include <fmt/format.h>

#include <algorithm>

namespace muster::agent {
namespace {

using protocol::message;
using protocol::Report;

constexpr int64_t kMaxProcesses = 65536;

void refuse(const Coordinator::Peer& peer, const std::string& why) {
  peer->send(message("finish", protocol::failureReport(-1, {.reason = "StartFailed", .message = why})));
}

}  // namespace

void Coordinator::addObserver(const Peer& peer, Clock::duration interval) {
  observers_[peer] = {.interval = interval};
  peer->send(message("report", report_));
}

std::optional<std::string> Coordinator::objectionTo(const protocol::Join& join) const {
  if (join.job != rules_.job) return fmt::format("this node has {}, but the coordinator has {}", join.job, rules_.job);
  if (join.processes < 1 || join.processes > kMaxProcesses) return fmt::format("cannot run {} workers", join.processes);
  const bool named = join.instance.has_value();
  if (named && (*join.instance < 0 || *join.instance >= rules_.maxInstances)) {
    return fmt::format("a job of {} nodes has no node {}", rules_.maxInstances, *join.instance);
  }
  if (join.instance == 0 && claims_.contains(0)) return "the coordinator is node 0 itself";
  return std::nullopt;
}

void Coordinator::join(const Peer& peer, const protocol::Join& join, Clock::time_point now) {
  if (const auto known = agents_.find(peer); known != agents_.end()) {
    if (known->second.state != Agent::State::Stopping) return;
    known->second.join.store = join.store;
    known->second.join.attempt = join.attempt;
    setState(known->second, Agent::State::Waiting);
  } else {
    if (const auto objection = objectionTo(join)) return refuse(peer, *objection);
    // A pod that was replaced may have left its connection behind.
    if (join.instance && claims_.contains(*join.instance)) {
      const Peer replaced = claims_[*join.instance];
      refuse(replaced, fmt::format("another agent has joined as node {}", *join.instance));
      remove(replaced, "its agent was replaced");
    }
    if (stage_ == Stage::Finished) return peer->send(message("finish", report_));
    agents_[peer] = {.join = join, .arrival = arrivals_++};
    ++counts_[Agent::State::Waiting];
    if (join.instance) claims_[*join.instance] = peer;

    const bool hasRoom = count(Agent::State::Working) < rules_.maxInstances && count(Agent::State::Done) == 0;
    if (stage_ == Stage::Training && hasRoom) restart({});
  }
  advance(now);
}

void Coordinator::receive(const Peer& peer, const Report& report, Clock::time_point now) {
  const auto found = agents_.find(peer);
  if (found == agents_.end() || stage_ == Stage::Finished) return;
  Agent& agent = found->second;
  if (agent.state != Agent::State::Working && agent.state != Agent::State::Done) return;

  takeProgress(report, agent.instance);
  // The first failure to arrive is the cause; the other ranks fail because of it.
  if (report.failure) return fail(report);
  if (report.phase == api::phase::kSucceeded) setState(agent, Agent::State::Done);
  advance(now);
}

void Coordinator::takeProgress(const Report& report, int64_t instance) {
  // Most programs log on rank 0, and some only on the last.
  if (report.progress && instance <= progressInstance_) {
    progressInstance_ = instance;
    report_.progress = report.progress;
  }
  // A worker's report holds all its metrics, and has dropped those that are no longer finite.
  if (stage_ == Stage::Training && !report.failure) {
    std::erase_if(report_.metrics, [&](const auto& metric) { return metricInstances_[metric.first] == instance; });
    std::erase_if(metricInstances_, [&](const auto& source) { return source.second == instance; });
  }
  for (const auto& [name, value] : report.metrics) {
    const bool known = report_.metrics.contains(name);
    if (known ? instance > metricInstances_[name] : report_.metrics.size() == api::kMaxMetrics) continue;
    report_.metrics[name] = value;
    metricInstances_[name] = instance;
  }
  if (!report.modelRevision.empty()) report_.modelRevision = report.modelRevision;
  for (auto& [channel, observer] : observers_) observer.behind = true;
}

void Coordinator::relay(const protocol::Daemon& daemon) {
  const auto target = claims_.find(daemon.instance);
  if (stage_ == Stage::Training && target != claims_.end()) target->second->send(message("daemon", daemon));
}

void Coordinator::disconnect(const Peer& peer, const std::string& cause, Clock::time_point now) {
  observers_.erase(peer);
  remove(peer, "its agent was lost: " + cause);
  advance(now);
}

void Coordinator::remove(const Peer& peer, const std::string& why) {
  const auto removed = agents_.extract(peer);
  if (removed.empty()) return;
  const Agent& agent = removed.mapped();
  --counts_[agent.state];
  if (agent.join.instance) claims_.erase(*agent.join.instance);
  const bool owesResults = agent.state == Agent::State::Done && stage_ == Stage::Training && rules_.stores;
  if (stage_ != Stage::Finished && (agent.state == Agent::State::Working || owesResults)) {
    fail(protocol::failureReport(agent.instance, {.reason = protocol::kAgentLost, .message = why}));
  }
}

std::optional<Coordinator::Clock::time_point> Coordinator::advance(Clock::time_point now) {
  std::optional<Clock::time_point> next;
  const int64_t waiting = count(Agent::State::Waiting);
  if (stage_ == Stage::Gathering && waiting >= rules_.minInstances && count(Agent::State::Stopping) == 0 &&
      claims_.contains(0)) {
    if (!lastCall_) lastCall_ = now + rules_.lastCall;
    if (waiting >= rules_.maxInstances || now >= *lastCall_) {
      lastCall_ = now;
      start();
    } else {
      next = lastCall_;
    }
  } else if (stage_ == Stage::Training && count(Agent::State::Working) == 0 && rules_.stores) {
    stage_ = Stage::Storing;
    for (auto& [peer, agent] : agents_) {
      if (agent.state != Agent::State::Done) continue;
      setState(agent, Agent::State::Working);
      peer->send({{"type", "store"}});
    }
  } else if ((stage_ == Stage::Training || stage_ == Stage::Storing) && count(Agent::State::Working) == 0) {
    finish({.phase = std::string(api::phase::kSucceeded)});
  }

  for (auto& [channel, observer] : observers_) {
    if (observer.behind && now >= observer.nextProgress) {
      observer.behind = false;
      if (report_.progress && report_.progress->step > 0) observer.nextProgress = now + observer.interval;
      channel->send(message("report", report_));
    }
    if (observer.behind) next = std::min(observer.nextProgress, next.value_or(observer.nextProgress));
  }
  return next;
}

void Coordinator::start() {
  std::vector<std::pair<Peer, Agent*>> members;
  members.reserve(agents_.size());
  for (auto& [peer, agent] : agents_) members.emplace_back(peer, &agent);
  std::ranges::sort(members, {}, [](const auto& member) {
    return std::pair(member.second->join.instance.value_or(INT64_MAX), member.second->arrival);
  });
  members.resize(std::min<size_t>(members.size(), rules_.maxInstances));

  const protocol::Join& first = members.front().second->join;
  protocol::Start start{.instanceCount = std::ssize(members),
                        .worldSize = 0,
                        .restarts = restarts_,
                        .store = first.store,
                        .attempt = first.attempt};
  for (const auto& [peer, agent] : members) {
    start.worldSize += agent->join.processes;
    if (!first.address.empty()) start.addresses += agent->join.address + " ";
  }
  for (const auto& [peer, agent] : members) {
    agent->instance = start.instance;
    setState(*agent, Agent::State::Working);
    peer->send(message("start", start));
    ++start.instance;
    start.firstRank += agent->join.processes;
  }
  stage_ = Stage::Training;
  report_.phase = api::phase::kRunning;
  tellObservers();
}

void Coordinator::fail(const Report& failure) {
  if (stage_ != Stage::Training || restarts_ == rules_.maxRestarts) return finish(failure);
  ++restarts_;
  restart(failure);
}

void Coordinator::restart(const Report& cause) {
  stage_ = Stage::Gathering;
  const Json restart = message("restart", cause);
  for (auto& [peer, agent] : agents_) {
    if (agent.state == Agent::State::Waiting) continue;
    setState(agent, Agent::State::Stopping);
    peer->send(restart);
  }
}

void Coordinator::finish(const Report& ending) {
  stage_ = Stage::Finished;
  report_.phase = ending.failure ? api::phase::kFailed : api::phase::kSucceeded;
  report_.failure = ending.failure;
  report_.failedInstance = ending.failedInstance;
  const Json finish = message("finish", report_);
  for (const auto& [peer, agent] : agents_) peer->send(finish);
  tellObservers();
}

void Coordinator::tellObservers() {
  for (auto& [channel, observer] : observers_) {
    observer.behind = false;
    channel->send(message("report", report_));
  }
}

void Coordinator::setState(Agent& agent, Agent::State state) {
  --counts_[agent.state];
  agent.state = state;
  ++counts_[state];
}

int64_t Coordinator::count(Agent::State state) const { return counts_.contains(state) ? counts_.at(state) : 0; }

}  // namespace muster::agent
