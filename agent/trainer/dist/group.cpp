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
  Launch launch;
  int subgroups = 0;
  std::shared_ptr<std::vector<BackendPointer>> all = std::make_shared<std::vector<BackendPointer>>();

  void connectBackend() {
    const auto connect = launch.backend == Backend::Nccl ? connectNccl : connectGloo;
    backend = connect(c10::make_intrusive<c10d::PrefixStore>("backend", store), launch);
    all->push_back(backend);
  }
};

Group::Group(int rank, int size) : rank_(rank), size_(size) {}

Group::Group(const Launch& launch) : rank_(launch.rank), size_(launch.worldSize) {
  if (launch.masterAddress.empty()) return;
  connections_ = std::make_unique<Connections>();
  communicate(
      [&] {
        connections_->store = connectStore(launch);
        connections_->launch = launch;
        connections_->connectBackend();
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

std::unique_ptr<Group> Group::subgroup(const std::vector<int>& ranks) {
  const std::string name = connections_ ? "group/" + std::to_string(connections_->subgroups++) : "";
  const auto found = std::ranges::find(ranks, rank_);
  if (found == ranks.end()) return nullptr;
  std::unique_ptr<Group> group(new Group(static_cast<int>(found - ranks.begin()), static_cast<int>(ranks.size())));
  if (group->size_ == 1) return group;
  group->connections_ = std::make_unique<Connections>();
  Connections& own = *group->connections_;
  own.store = c10::make_intrusive<c10d::PrefixStore>(name, connections_->store);
  own.launch = connections_->launch;
  own.launch.rank = group->rank_;
  own.launch.worldSize = group->size_;
  own.all = connections_->all;
  communicate([&] { own.connectBackend(); });
  return group;
}

std::function<void()> Group::startSend(const at::Tensor& tensor, int to) {
  std::vector<at::Tensor> tensors{tensor};
  auto work = communicate([&] { return connections_->backend->send(tensors, to, 0); });
  return [work] { communicate([&] { work->wait(); }); };
}

void Group::receive(const at::Tensor& tensor, int from) {
  std::vector<at::Tensor> tensors{tensor};
  communicate([&] { connections_->backend->recv(tensors, from, 0)->wait(); });
}

void Group::leave() {
  if (!connections_) return;
  communicate([&] {
    c10d::Store& store = *connections_->store;
    if (store.add("finished", 1) == size_) store.set("all finished", std::string());
    store.wait({"all finished"});
    for (const BackendPointer& backend : *connections_->all) backend->shutdown();
    // Rank 0 may be serving the store, so it goes last.
    if (store.add("left", 1) == size_) store.set("all left", std::string());
    if (rank_ == 0) store.wait({"all left"});
  });
}

}  // namespace muster::trainer
