#include "agent/trainer/dist/nccl.h"

#include <nccl.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace muster::trainer {

c10d::Backend* musterConnectNccl(const c10::intrusive_ptr<c10d::Store>& store, const Launch& launch,
                                 std::chrono::milliseconds timeout) {
  // The options below hold NCCL's own configuration, which an older library would misread.
  int version = 0;
  TORCH_CHECK(ncclGetVersion(&version) == ncclSuccess && version >= NCCL_VERSION_CODE, "NCCL is version ", version,
              ", and Muster was built for ", NCCL_VERSION_CODE, " or later");

  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = timeout;
  options->group_name = "0";
  auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, launch.rank, launch.worldSize, options);
  // Connect now, so that a fault of the network shows at the start and not in the first step.
  const at::Device device(at::kCUDA, static_cast<c10::DeviceIndex>(launch.localRank));
  backend->setBoundDeviceId(device);
  backend->eagerConnectSingleDevice(device);
  return backend.release();
}

}  // namespace muster::trainer
