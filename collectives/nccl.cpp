#include "collectives/nccl.h"

#include <nccl.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace muster::dist {

c10d::Backend* musterConnectNccl(const c10::intrusive_ptr<c10d::Store>& store, const Membership& membership,
                                 const Route& route) {
  // The options below hold NCCL's own configuration, which an older library would misread.
  int version = 0;
  TORCH_CHECK(ncclGetVersion(&version) == ncclSuccess && version >= NCCL_VERSION_CODE, "NCCL is version ", version,
              ", and Muster was built for ", NCCL_VERSION_CODE, " or later");

  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = route.timeout;
  options->group_name = membership.name;
  options->global_ranks_in_group.assign(membership.ranks.begin(), membership.ranks.end());
  auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, membership.rank, membership.size(), options);
  // Connect now, so that a fault of the network shows at the start and not in the first step.
  const at::Device device(at::kCUDA, static_cast<c10::DeviceIndex>(route.gpu));
  backend->setBoundDeviceId(device);
  backend->eagerConnectSingleDevice(device);
  return backend.release();
}

}  // namespace muster::dist
