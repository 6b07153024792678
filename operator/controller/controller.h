// Watches jobs and their children, and carries out what reconcile() plans. It works from construction to destruction.
#pragma once

#include <string>
#include <thread>
#include <vector>

#include "operator/controller/job_links.h"
#include "operator/controller/reconcile.h"
#include "operator/kube/informer.h"
#include "operator/kube/work_queue.h"

namespace muster::controller {

class Controller {
 public:
  // `client` and `settings` must outlive it.
  Controller(kube::Client& client, const Settings& settings, int workers);
  ~Controller();

  // Whether it has seen everything that existed when it started.
  bool synced() const { return jobs_.synced() && pods_.synced() && services_.synced(); }

 private:
  kube::InformerOptions jobOptions();
  kube::InformerOptions childOptions();

  void work(const std::stop_token& stop);
  // False if something has to be tried again.
  bool sync(const std::string& key);
  std::optional<Refusal> createPods(const Plan& plan);
  void releasePods(const Plan& plan);
  void followAgents(const std::string& key, const Plan& plan);
  std::string ensureToken(const api::TrainingJob& job);
  void writeStatus(const Json& stored, const Plan& plan);
  void recordEvent(const api::TrainingJob& job, const Event& event);

  kube::Client& client_;
  const Settings& settings_;
  kube::WorkQueue queue_;  // Of "namespace/name".
  JobLinks links_;
  kube::Informer jobs_;
  kube::Informer pods_;
  kube::Informer services_;
  std::vector<std::jthread> workers_;
};

}  // namespace muster::controller
