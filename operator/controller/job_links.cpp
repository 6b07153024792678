#include "operator/controller/job_links.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include <map>
#include <mutex>
#include <thread>

#include "protocol/job_link.h"

namespace muster::controller {
namespace {

// Each report becomes a write to the API server.
constexpr auto kReportInterval = std::chrono::seconds(2);

}  // namespace

struct JobLinks::State {
  struct Job {
    std::vector<protocol::Endpoint> agents;
    std::optional<protocol::Report> report;
  };

  std::mutex mutex;
  std::map<std::string, Job> jobs;  // Guarded by mutex.

  boost::asio::io_context io{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> work = boost::asio::make_work_guard(io);
  std::map<std::string, protocol::JobLink> links;  // Only the thread touches these.
  std::jthread thread{[this] { io.run(); }};
};

JobLinks::JobLinks() : state_(std::make_unique<State>()) {}

JobLinks::~JobLinks() {
  boost::asio::post(state_->io, [state = state_.get()] {
    state->links.clear();
    state->io.stop();
  });
}

bool JobLinks::connects(const std::string& job, const std::vector<protocol::Endpoint>& agents) const {
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->jobs.find(job);
  return found != state_->jobs.end() && found->second.agents == agents;
}

void JobLinks::connect(const std::string& job, const std::vector<protocol::Endpoint>& agents, const std::string& token,
                       std::function<void()> onReport) {
  State* state = state_.get();
  const auto keepReport = [state, job, onReport = std::move(onReport)](const protocol::Report& report) {
    const std::scoped_lock lock(state->mutex);
    const auto found = state->jobs.find(job);
    if (found == state->jobs.end()) return;
    found->second.report = report;
    onReport();
  };
  const std::scoped_lock lock(state->mutex);
  state->jobs[job] = {.agents = agents};
  boost::asio::post(state->io, [=] {
    state->links.erase(job);
    state->links.try_emplace(job, state->io, agents, token, kReportInterval, keepReport);
  });
}

void JobLinks::disconnect(const std::string& job) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->jobs.erase(job) == 0) return;
  boost::asio::post(state_->io, [state = state_.get(), job] { state->links.erase(job); });
}

std::optional<protocol::Report> JobLinks::report(const std::string& job) const {
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->jobs.find(job);
  return found == state_->jobs.end() ? std::nullopt : found->second.report;
}

}  // namespace muster::controller
