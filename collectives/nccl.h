// The CUDA module's entry point for NCCL.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "collectives/transport.h"

namespace muster::dist {

// The caller takes over the one reference to the result.
extern "C" c10d::Backend* musterConnectNccl(const c10::intrusive_ptr<c10d::Store>& store, const Membership& membership,
                                            const Route& route);

}  // namespace muster::dist
