// What a pod, as the API server shows it, says of its instance.
#pragma once

#include "operator/controller/job_status.h"

namespace muster::controller {

InstanceState instanceStateOf(const Json& pod);

// The mishap of a pod that is gone, or going.
api::Failure deletedPod();

// Pods and jobs alike.
bool isBeingDeleted(const Json& object);
bool hasEnded(const Json& pod);

// Drops what the operator never reads, which is most of a pod and all but the metadata of a Service.
void slimChild(Json& child);

}  // namespace muster::controller
