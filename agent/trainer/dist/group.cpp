#include "agent/trainer/dist/group.h"

#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "agent/trainer/dist/nccl.h"
#include "agent/trainer/errors.h"
#include "agent/trainer/kernels/cuda_module.h"
#include "common/text.h"

namespace muster::trainer {
namespace {

// Ranks wait this long for each other, which must cover the slowest one's download of the model.
constexpr std::chrono::minutes kTimeout{30};

using StorePointer = c10::intrusive_ptr<c10d::Store>;
using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

// c10d's messages name sockets and source files, and never say that the likely cause is in another process.
template <typename Action>
auto communicate(const Action& action, const std::string& context = "lost contact with another rank") {
  try {
    return action();
  } catch (const std::exception& error) {
    throw std::runtime_error(context + ": " + causeOf(error));
  }
}

StorePointer connectStore(const Launch& launch) {
  if (!launch.storeFile.empty()) {
    StorePointer store = c10::make_intrusive<c10d::FileStore>(launch.storeFile, launch.worldSize);
    store->setTimeout(kTimeout);
    return store;
  }
  const c10d::TCPStoreOptions options{.port = launch.masterPort,
                                      .isServer = launch.rank == 0 && !launch.launcherServesStore,
                                      .waitWorkers = false,
                                      .timeout = kTimeout};
  return c10::make_intrusive<c10d::PrefixStore>("muster/" + launch.attempt,
                                                c10::make_intrusive<c10d::TCPStore>(launch.masterAddress, options));
}

BackendPointer connectGloo(const StorePointer& store, const Launch& launch) {
  using Gloo = c10d::ProcessGroupGloo;
  auto options = Gloo::Options::create(kTimeout);
  if (const auto interfaces = environmentVariable("GLOO_SOCKET_IFNAME")) {
    for (const std::string& name : split(*interfaces, ',')) {
      options->devices.push_back(Gloo::createDeviceForInterface(name));
    }
  } else {
    options->devices.push_back(Gloo::createDeviceForHostname(localAddressTowards(launch.masterAddress)));
  }
  options->threads = 2 * static_cast<int>(options->devices.size());
  return c10::make_intrusive<Gloo>(store, launch.rank, launch.worldSize, options);
}

BackendPointer connectNccl(const StorePointer& store, const Launch& launch) {
  const auto connect = reinterpret_cast<decltype(&musterConnectNccl)>(cudaModuleFunction("musterConnectNccl"));
  return BackendPointer::reclaim(connect(store, launch, kTimeout));
}

}  // namespace

struct Group::Connections {
  StorePointer store;
  BackendPointer backend;
  std::vector<c10::intrusive_ptr<c10d::Work>> sums;
};

Group::Group(const Launch& launch) : rank_(launch.rank), size_(launch.worldSize) {
  if (launch.masterAddress.empty()) return;
  connections_ = std::make_unique<Connections>();
  communicate(
      [&] {
        connections_->store = connectStore(launch);
        const auto connect = launch.backend == Backend::Nccl ? connectNccl : connectGloo;
        connections_->backend = connect(c10::make_intrusive<c10d::PrefixStore>("backend", connections_->store), launch);
      },
      "cannot join the job at " + launch.masterAddress + " port " + std::to_string(launch.masterPort));
}

Group::~Group() = default;

std::string Group::fromFirstRank(const std::function<std::string()>& produce) {
  if (!connections_) return produce();
  const std::string key = "shared/" + std::to_string(sharedValues_++);
  if (rank_ != 0) return communicate([&] { return connections_->store->get_to_str(key); });
  std::string value = produce();
  communicate([&] { connections_->store->set(key, value); });
  return value;
}

void Group::broadcastFromFirstRank(const at::Tensor& tensor) {
  if (!connections_) return;
  std::vector<at::Tensor> tensors{tensor};
  communicate([&] { connections_->backend->broadcast(tensors)->wait(); });
}

void Group::startSum(const at::Tensor& tensor) {
  if (!connections_) return;
  std::vector<at::Tensor> tensors{tensor};
  communicate([&] { connections_->sums.push_back(connections_->backend->allreduce(tensors)); });
}

void Group::finishSums() {
  if (!connections_) return;
  communicate([&] {
    for (const auto& sum : connections_->sums) sum->wait();
  });
  connections_->sums.clear();
}

void Group::leave() {
  if (!connections_) return;
  communicate([&] {
    c10d::Store& store = *connections_->store;
    if (store.add("finished", 1) == size_) store.set("all finished", std::string());
    store.wait({"all finished"});
    connections_->backend->shutdown();
    // Rank 0 may be serving the store, so it goes last.
    if (store.add("left", 1) == size_) store.set("all left", std::string());
    if (rank_ == 0) store.wait({"all left"});
  });
}

}  // namespace muster::trainer
