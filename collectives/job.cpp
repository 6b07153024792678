#include "collectives/job.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <condition_variable>
#include <cstdio>
#include <numeric>

#include "common/files.h"
#include "common/text.h"

namespace muster::dist {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kWatchInterval = 200ms;
// A rank that fails stays this long at most for all to hear of it, because the store may go with it.
constexpr auto kLinger = 3s;
constexpr size_t kLongestCause = 4000;
constexpr const char* kFailureKey = "failure";
// c10d's messages name sockets and source files, and never say that the likely cause is in another process.
constexpr const char* kLostContact = "lost contact with another rank: ";

std::string hostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) throwErrno("cannot read the host's name");
  return name.data();
}

std::string hostKey(int rank) { return "host/" + std::to_string(rank); }

}  // namespace

void warn(const std::string& text) { std::fputs(("warning: " + text + "\n").c_str(), stderr); }

Job::Job(const Launch& launch, std::chrono::milliseconds timeout, const std::function<int(Job&)>& prepare)
    : rank_(launch.rank), size_(launch.worldSize), route_{launch.backend, 0, launch.masterAddress, timeout} {
  try {
    enter(Store::open(launch, timeout), launch.attempt);
    route_.gpu = prepare(*this);
    Membership all{"0", std::vector<int>(size_), rank_};
    std::iota(all.ranks.begin(), all.ranks.end(), 0);
    meet("joined", size_);
    world_ = std::make_shared<Connection>(store_->within("world"), all, route_);
  } catch (const std::exception& error) {
    if (store_) fail(causeOf(error));
    const std::string place = launch.storeFile.empty()
                                  ? "at " + launch.masterAddress + " port " + std::to_string(launch.masterPort)
                                  : "through " + launch.storeFile;
    throw Error("cannot join the job " + place + ": " + causeOf(error));
  }
}

Job::Job(const Adopted& adopted)
    : rank_(adopted.rank), size_(adopted.size), route_(adopted.route), world_(adopted.connection) {
  communicate([&] { enter(adopted.store, "adopted"); });
}

// A launcher's store or a file may hold the keys of earlier jobs, so each rank counts the jobs that it has joined.
void Job::enter(const Store& store, const std::string& attempt) {
  const Store shared = store.within("muster/" + attempt + "/" + std::to_string(size_));
  store_ = shared.within(std::to_string(shared.increment("jobs/" + std::to_string(rank_))));
  store_->set(hostKey(rank_), hostName());
}

int Job::countEarlierRanksOnHost() {
  const std::string own = hostName();
  int count = 0;
  communicate([&] {
    for (int rank = 0; rank < rank_; ++rank) count += store_->get(hostKey(rank)) == own ? 1 : 0;
  });
  return count;
}

std::pair<std::shared_ptr<Connection>, bool> Job::connect(const std::vector<int>& ranks, bool reuse) {
  if (const auto found = reusable_.find(ranks); reuse && found != reusable_.end()) return {found->second, false};
  // Named by its members, so that the other ranks need take no part. The list itself may be too long for a key.
  std::string list;
  for (const int rank : ranks) list += std::to_string(rank) + ",";
  const Membership membership{
      std::to_string(std::hash<std::string>()(list)) + "-" + std::to_string(timesConnected_[ranks]++), ranks,
      static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin())};
  std::shared_ptr<Connection> connection;
  communicate([&] {
    meet(membership.name + " joined", membership.size());
    connection = std::make_shared<Connection>(store_->within(membership.name), membership, route_);
    const std::scoped_lock lock(mutex_);
    subgroups_.push_back({membership, connection});
  });
  if (reuse) reusable_[ranks] = connection;
  return {connection, true};
}

void Job::arrive(const std::string& meeting, int count) {
  if (store_->increment(meeting + "/count") == count) store_->set(meeting, "all");
}

bool Job::await(const std::string& meeting, std::chrono::milliseconds timeout, bool stopAtFailure) {
  const auto start = Clock::now();
  while (!store_->has(meeting)) {
    if (stopAtFailure) {
      lookForFailure();
      throwIfFailed();
    }
    const auto waited = Clock::now() - start;
    if (waited > timeout) return false;
    std::this_thread::sleep_for(std::clamp<Clock::duration>(waited / 16, 1ms, 100ms));
  }
  return true;
}

void Job::meet(const std::string& meeting, int count) {
  arrive(meeting, count);
  if (!await(meeting, route_.timeout, true)) {
    throw Error("not all " + std::to_string(count) + " ranks came within " +
                std::to_string(std::chrono::ceil<std::chrono::seconds>(route_.timeout).count()) + " s");
  }
}

void Job::throwIfFailed() const {
  if (failed_) throw Error(failure_);
}

void Job::explain(const std::exception& error) {
  // A peer that has heard of a failure hangs up, maybe before this rank's watcher has looked.
  if (watcher_.joinable()) lookForFailure();
  throwIfFailed();
  if (const auto* own = dynamic_cast<const Error*>(&error)) throw *own;
  throw Error(kLostContact + causeOf(error));
}

void Job::lookForFailure() {
  const std::scoped_lock lock(mutex_);
  if (failed_) return;
  try {
    if (!store_->has(kFailureKey)) return;
    failure_ = store_->get(kFailureKey);
    arrive("told", size_);
  } catch (const std::exception& error) {
    if (failure_.empty()) failure_ = kLostContact + causeOf(error);
  }
  failed_ = true;
  for (const Subgroup& subgroup : subgroups_) subgroup.connection->sever();
  if (world_) world_->sever();
}

void Job::watch() {
  if (size_ == 1) return;
  watcher_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex sleeping;
    std::unique_lock lock(sleeping);
    std::condition_variable_any alarm;
    while (!failed_ && !alarm.wait_for(lock, stop, kWatchInterval, [&] { return stop.stop_requested(); })) {
      lookForFailure();
    }
  });
}

void Job::fail(const std::string& cause) {
  watcher_ = {};
  try {
    store_->setIfAbsent(kFailureKey, "rank " + std::to_string(rank_) + " failed: " + abbreviate(cause, kLongestCause));
    lookForFailure();
    await("told", kLinger, false);
  } catch (const std::exception&) {
    lookForFailure();  // The store is gone, which the others see for themselves.
  }
}

void Job::leave(const std::shared_ptr<Connection>& connection) {
  // The barrier notices a rank that has died. The meeting keeps a rank from hanging up on one that is still in it.
  communicate([&] { connection->barrier()(); });
  if (connection != world_) {
    const Membership& membership = std::ranges::find(subgroups_, connection, &Subgroup::connection)->membership;
    std::erase_if(reusable_, [&](const auto& entry) { return entry.second == connection; });
    communicate([&] {
      meet(membership.name + " finished", membership.size());
      const std::scoped_lock lock(mutex_);
      connection->close();
    });
    return;
  }
  communicate([&] {
    meet("finished", size_);
    watcher_ = {};
    for (const Subgroup& subgroup : subgroups_) subgroup.connection->close();
    world_->close();
    // Rank 0 may be serving the store, so it goes last.
    if (rank_ == 0) {
      meet("left", size_);
    } else {
      arrive("left", size_);
    }
  });
}

}  // namespace muster::dist
