// The CUDA module's entry point for NCCL.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "agent/trainer/dist/launch.h"

namespace muster::trainer {

// The caller takes over the one reference to the result.
extern "C" c10d::Backend* musterConnectNccl(const c10::intrusive_ptr<c10d::Store>& store, const Launch& launch,
                                            std::chrono::milliseconds timeout);

}  // namespace muster::trainer
