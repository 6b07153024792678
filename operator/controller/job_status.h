// How a job's status follows from its instances, in a cluster and in local mode alike. No I/O.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/status.h"
#include "api/training_job.h"
#include "common/time.h"
#include "protocol/messages.h"

namespace muster::controller {

inline constexpr const char* kDeadlineExceeded = "DeadlineExceeded";

// One pod, or one local agent.
struct InstanceState {
  std::string pod, node;
  std::string waitingReason, waitingMessage;  // Why its agent has not started, if it has not.
  std::optional<WallClock::time_point> endTime;
  std::optional<protocol::Report> finalReport;
  std::optional<api::Failure> mishap;  // What ended it from outside, which its agent cannot know.
};

// The status of one job at one moment, and the changes that can be made to it.
class StatusUpdate {
 public:
  // An empty status becomes Pending. `job` must outlive the update.
  StatusUpdate(const api::TrainingJob& job, api::Status status, WallClock::time_point now);

  // Takes in progress, and ends the job if it has ended or is past its deadline. `report` is the coordinator's latest.
  void observe(const std::vector<InstanceState>& instances, const std::optional<protocol::Report>& report);
  void fail(const api::Failure& failure);
  void setCondition(const std::string& type, bool holds, const std::string& reason, const std::string& message);

  api::Status& status() { return status_; }
  // When to observe again even if nothing has changed.
  std::optional<WallClock::time_point> recheckTime() const { return recheckTime_; }

 private:
  void takeProgress(const protocol::Report& report);
  void takeFailure(const std::vector<InstanceState>& instances, const protocol::Report& verdict);
  void explainWait(const std::vector<InstanceState>& instances);
  void succeed();
  void end(std::string_view phase, const std::string& reason, const std::string& message);
  // Asks for a recheck at that time, if it is still to come.
  bool hasCome(WallClock::time_point time);

  const api::TrainingJob& job_;
  api::Status status_;
  const WallClock::time_point now_;
  std::optional<WallClock::time_point> recheckTime_;
};

}  // namespace muster::controller
