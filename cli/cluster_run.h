// `muster run`: applies jobs to a cluster and follows them.
#pragma once

#include <string>
#include <vector>

#include "cli/manifests.h"

namespace muster::cli {

// What is empty is as kubectl would have it.
struct ClusterChoice {
  std::string kubeconfig, context, namespaceName;
};

// Has the cluster check all the jobs, as its catalogue is the one that counts, then runs them in order. True if all
// succeed.
bool runOnCluster(const std::vector<Manifest>& manifests, const ClusterChoice& choice);

}  // namespace muster::cli
