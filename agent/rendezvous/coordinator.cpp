#include "agent/rendezvous/coordinator.h"

#include <fmt/format.h>

namespace muster::agent {

using protocol::message;
using protocol::Report;

void Coordinator::addObserver(const Peer& peer, Clock::duration interval) {
  observers_[peer] = {.interval = interval};
  peer->send(message("report", report_));
}

void Coordinator::join(const Peer& peer, int64_t instance) {
  if (instance < 0 || instance >= instanceCount_ || instances_.contains(peer)) {
    throw std::runtime_error(fmt::format("cannot join as instance {} of {}", instance, instanceCount_));
  }
  if (report_.phase == api::phase::kRunning) {
    finish(protocol::failureReport(instance, {.reason = protocol::kAgentLost, .message = "its agent was replaced"}));
  }
  if (report_.finished()) return peer->send(message("finish", report_));

  // A pod that was replaced before the start may have left its connection behind.
  if (const Peer replaced = std::exchange(members_[instance], peer)) {
    instances_.erase(replaced);
    replaced->close();
  }
  instances_[peer] = instance;
  if (std::ssize(members_) < instanceCount_) return;

  report_.phase = api::phase::kRunning;
  const Json start = message("start", protocol::Start{.storePort = storePort_});
  for (const auto& [index, member] : members_) member->send(start);
  tellObservers();
}

void Coordinator::receive(const Peer& peer, const Report& report, Clock::time_point now) {
  const auto member = instances_.find(peer);
  if (member == instances_.end() || report_.phase != api::phase::kRunning) return;

  if (report.progress) report_.progress = report.progress;
  if (!report.metrics.empty()) report_.metrics = report.metrics;
  if (!report.modelRevision.empty()) report_.modelRevision = report.modelRevision;
  if (report.phase == api::phase::kSucceeded) succeeded_.insert(member->second);

  // The first failure to arrive is the cause; the other ranks fail because of it.
  if (report.phase == api::phase::kFailed || std::ssize(succeeded_) == instanceCount_) return finish(report);

  // Evaluation may follow the last step for a long time, with no later report to carry it.
  const bool lastStep = report.progress && report.progress->step == report.progress->total;
  for (auto& [channel, observer] : observers_) {
    if (now < observer.nextProgress && !lastStep) continue;
    if (report_.progress && report_.progress->step > 0) observer.nextProgress = now + observer.interval;
    channel->send(message("report", report_));
  }
}

void Coordinator::disconnect(const Peer& peer, const std::string& cause) {
  observers_.erase(peer);
  const auto member = instances_.extract(peer);
  if (member.empty()) return;
  const int64_t instance = member.mapped();
  members_.erase(instance);
  if (report_.phase != api::phase::kRunning || succeeded_.contains(instance)) return;
  finish(
      protocol::failureReport(instance, {.reason = protocol::kAgentLost, .message = "its agent was lost: " + cause}));
}

void Coordinator::finish(const Report& ending) {
  report_.phase = ending.phase;
  report_.failure = ending.failure;
  report_.failedInstance = ending.failedInstance;
  const Json finish = message("finish", report_);
  for (const auto& [index, member] : members_) member->send(finish);
  tellObservers();
}

void Coordinator::tellObservers() {
  for (const auto& [channel, observer] : observers_) channel->send(message("report", report_));
}

}  // namespace muster::agent
