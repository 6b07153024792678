// `muster run`: applies jobs to a cluster and follows them.
#pragma once

#include <string>
#include <vector>

#include "cli/manifests.h"
#include "cli/suite.h"

namespace muster::cli {

// What is empty is as kubectl would have it.
struct ClusterChoice {
  std::string kubeconfig, context, namespaceName;
  bool again = false;  // Whether a job that has ended is deleted and run anew.
};

// Has the cluster check all the jobs, as its catalogue is the one that counts. Nothing, after reporting the faults, if
// any job has one.
std::optional<Suite> planClusterRun(const std::vector<Manifest>& manifests, const ClusterChoice& choice);

}  // namespace muster::cli
