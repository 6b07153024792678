#include <muster/collectives/group.h>
#include <muster/collectives/one_rank.h>
#include <muster/collectives/session.h>

#include "collectives/job.h"
#include "collectives/variables.h"
#include "common/text.h"

namespace muster::dist {
namespace {

struct State {
  std::shared_ptr<Job> job;  // Null when serial.
  Group world;
  bool inSession = false;
  std::optional<int> localRank;
  std::optional<int> processesPerNode;
};

State& state() {
  static State current;
  return current;
}

std::optional<int> localRankHint;

void install(const std::shared_ptr<Job>& job) {
  state() = {job, job ? Group(job) : Group()};
  detail::place = {.settled = job != nullptr, .rank = state().world.rank(), .worldSize = state().world.size()};
}

// A rank may have adopted the group already, unlike the others. It must not count as joining twice.
void installAdopted(const Adopted& adopted) {
  if (state().job && state().job->world()->sharesBackendWith(*adopted.connection)) return;
  install(std::make_shared<Job>(adopted));
}

int findLocalRank(Job& job) {
  if (const auto named = launcherLocalRank()) return *named;
  if (localRankHint) return *localRankHint;
  if (job.size() > 1) {
    warn(
        "the local rank is guessed from host names; set LOCAL_RANK or call setLocalRank if ranks of one host differ "
        "in them");
  }
  return job.countEarlierRanksOnHost();
}

// Its reduction is also the barrier that starts a session.
const State& withTopology() {
  detail::currentPlace();
  State& current = state();
  if (current.job && !current.processesPerNode) {
    if (!current.localRank) current.localRank = findLocalRank(*current.job);
    current.processesPerNode = static_cast<int>(current.world.allReduce(*current.localRank, Op::Max)) + 1;
  }
  return current;
}

void requireNoSession() {
  if (state().inSession) throw std::logic_error("this process is already in a session; finalize that one first");
}

void requireAllRankVariablesOrNone() {
  std::vector<std::string> missing;
  for (const char* name : {"RANK", "LOCAL_RANK", "WORLD_SIZE"}) {
    if (!environmentVariable(name)) missing.emplace_back(name);
  }
  if (missing.empty() || missing.size() == 3) return;
  throw std::invalid_argument("set all of RANK, LOCAL_RANK and WORLD_SIZE or none; missing: " + join(missing, ", "));
}

void begin() {
  detail::place.settled = true;
  try {
    if (state().job) state().job->watch();
    withTopology();
  } catch (...) {
    install(nullptr);
    throw;
  }
  state().inSession = true;
}

void checkChosen(int rank, int count) {
  if (rank >= 0 && rank < count) return;
  throw std::invalid_argument(c10::str("rank should be between 0 and ", count - 1, ", but given ", rank));
}

}  // namespace

detail::Place detail::place;

void detail::adoptDefaultGroup() {
  if (const auto adopted = adoptDefault()) installAdopted(*adopted);
}

Session::Session(const Options& options) {
  requireNoSession();
  requireAllRankVariablesOrNone();
  if (options.timeout.count() <= 0) throw std::invalid_argument("the timeout must be positive");
  const Launch launch = Launch::fromEnvironment(options);
  int local = launch.localRank;
  const auto prepare = [&](Job& job) {
    local = findLocalRank(job);
    return launch.useGpu ? selectGpu(local, /*share=*/launch.backend == Backend::Gloo) : 0;
  };
  install(launch.alone() ? nullptr : std::make_shared<Job>(launch, options.timeout, prepare));
  if (state().job) state().localRank = local;
  begin();
}

Session::Session(c10d::ProcessGroup& group) {
  requireNoSession();
  installAdopted(adopt(group));
  begin();
}

Session::~Session() {
  try {
    if (std::uncaught_exceptions() > exceptionsAtStart_) abort("an exception ended its session");
    finalize();
  } catch (const std::exception& error) {
    warn("the session did not end in order: " + causeOf(error));
  }
}

void Session::finalize() {
  if (!open_) return;
  try {
    state().world.leave();
  } catch (const std::exception& error) {
    abort(causeOf(error));
    throw;
  }
  open_ = false;
  install(nullptr);
}

void Session::abort(const std::string& cause) {
  if (!std::exchange(open_, false)) return;
  if (state().job) state().job->fail(cause);
  install(nullptr);
}

void run(const Options& options, const std::function<void()>& body) {
  Session session(options);
  try {
    body();
  } catch (const std::exception& error) {
    session.abort(causeOf(error));
    throw;
  }
  session.finalize();
}

void sync() {
  if (state().inSession) return;
  if (const auto adopted = adoptDefault()) {
    installAdopted(*adopted);
  } else {
    install(nullptr);
  }
  detail::place.settled = true;
  withTopology();
}

void setLocalRank(int localRank) {
  if (localRank < 0) throw std::invalid_argument(c10::str("the local rank is ", localRank, "; it must be 0 or more"));
  localRankHint = localRank;
}

const Group& world() {
  detail::currentPlace();
  return state().world;
}

std::optional<Backend> backend() {
  detail::currentPlace();
  return state().job ? std::optional(state().job->route().backend) : std::nullopt;
}

int localRank() { return withTopology().localRank.value_or(0); }
int processesPerNode() { return withTopology().processesPerNode.value_or(1); }

void detail::runOnOneRank(const std::function<void()>& action, int rank, bool withBarrier) {
  checkChosen(rank, worldSize());
  const auto onChosen = [&] {
    if (dist::rank() == rank) action();
  };
  if (withBarrier) {
    world().barrierAfter(onChosen);
  } else {
    onChosen();
  }
}

void oneRankFirst(const std::function<void()>& body, int rank, bool local) {
  checkChosen(rank, local ? processesPerNode() : worldSize());
  const bool first = (local ? localRank() : dist::rank()) == rank;
  world().barrierAfter([&] {
    if (first) body();
  });
  if (!first) body();
}

}  // namespace muster::dist
