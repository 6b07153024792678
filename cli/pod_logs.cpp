#include "cli/pod_logs.h"

#include <fmt/format.h>

#include "api/training_job.h"
#include "operator/controller/pod_template.h"

namespace muster::cli {

void PodLogs::follow(const Json& pod) {
  const Json& trainer = controller::trainerAmong(lookup(pod, {"status", "containerStatuses"}));
  const bool started =
      !lookup(trainer, {"state", "running"}).is_null() || !lookup(trainer, {"state", "terminated"}).is_null();
  const std::string uid = lookupText(pod, {"metadata", "uid"});
  if (!started || readers_.contains(uid)) return;
  const std::scoped_lock lock(mutex_);
  ++open_;
  readers_.try_emplace(uid, std::bind_front(&PodLogs::read, this), lookupText(pod, {"metadata", "namespace"}),
                       lookupText(pod, {"metadata", "name"}));
}

void PodLogs::awaitEnds(std::chrono::seconds timeout) {
  std::unique_lock lock(mutex_);
  ended_.wait_for(lock, timeout, [&] { return open_ == 0; });
}

void PodLogs::read(const std::stop_token& stop, const std::string& namespaceName, const std::string& pod) {
  try {
    client_.followLog(
        namespaceName, pod, {.container = std::string(api::kTrainerContainer)},
        [&](std::string_view line) { display_.log(line); }, stop);
  } catch (const kube::ApiError& error) {
    if (!stop.stop_requested()) display_.note(fmt::format("cannot follow the log of {}: {}", pod, error.what()));
  }
  const std::scoped_lock lock(mutex_);
  --open_;
  ended_.notify_all();
}

}  // namespace muster::cli
