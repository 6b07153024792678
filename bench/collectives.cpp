// What the collectives library costs over c10d's own calls, on one Gloo group of two ranks that both sides share.
// The sides take turns, and each figure is a median. Exits with 1 if a ratio is over its limit.
#include <muster/collectives.h>
#include <sys/wait.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "common/files.h"

namespace {

using namespace muster;
using Clock = std::chrono::steady_clock;

constexpr int kRanks = 2;
constexpr double kAllReduceLimit = 1.05;
constexpr double kAccessorLimit = 1.7;
constexpr int kReadsPerRound = 100'000;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double nanoseconds(const std::function<void()>& action) {
  const auto start = Clock::now();
  action();
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

struct Comparison {
  std::string name;
  int rounds;
  int callsPerRound;
  double limit;
  std::function<void()> raw;
  std::function<void()> library;
};

// True if it is within its limit. Only rank 0 judges.
bool compare(const Comparison& comparison) {
  std::vector<double> raw;
  std::vector<double> library;
  std::vector<double> ratios;
  for (int round = 0; round < comparison.rounds; ++round) {
    // Each side has a first and a second turn in a round, so that neither gains from the order.
    const double before = nanoseconds(comparison.raw);
    library.push_back((nanoseconds(comparison.library) + nanoseconds(comparison.library)) / 2);
    raw.push_back((before + nanoseconds(comparison.raw)) / 2);
    ratios.push_back(library.back() / raw.back());
  }
  if (dist::rank() != 0) return true;
  const double ratio = median(ratios);
  std::printf("%-22s %14.1f %14.1f %7.3f %6.2f%s\n", comparison.name.c_str(), median(raw) / comparison.callsPerRound,
              median(library) / comparison.callsPerRound, ratio, comparison.limit,
              ratio > comparison.limit ? "  OVER" : "");
  return ratio <= comparison.limit;
}

// The compiler must assume that each value is used and that any memory has changed since the last.
template <typename Read>
void readOften(const Read& read) {
  for (int count = 0; count < kReadsPerRound; ++count) asm volatile("" : : "r"(read()) : "memory");
}

bool measure(int rank, const std::string& file) {
  const auto store = c10::make_intrusive<c10d::FileStore>(file, kRanks);
  const auto options = c10d::ProcessGroupGloo::Options::create(std::chrono::minutes(1));
  options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForInterface("lo"));
  const c10::intrusive_ptr<c10d::Backend> gloo =
      c10::make_intrusive<c10d::ProcessGroupGloo>(store, rank, kRanks, options);
  const auto group = c10::make_intrusive<c10d::ProcessGroup>(store, rank, kRanks);
  group->setBackend(at::kCPU, c10d::ProcessGroup::GLOO, gloo);
  dist::setLocalRank(rank);
  const dist::Session session(*group);

  if (rank == 0) std::printf("%-22s %14s %14s %7s %6s\n", "", "c10d, ns", "library, ns", "ratio", "limit");
  bool good = true;
  for (const auto& [elements, rounds] : {std::pair{1, 1000}, {16 * 1024, 500}, {4 * 1024 * 1024, 50}}) {
    std::vector<at::Tensor> tensors{at::zeros({elements})};
    good &= compare({"all-reduce, " + std::to_string(4 * elements) + " B", rounds, 1, kAllReduceLimit,
                     [&] { gloo->allreduce(tensors)->wait(); }, [&] { dist::world().allReduce(tensors[0]); }});
  }
  const c10d::ProcessGroup* raw = group.get();
  good &= compare({"rank", 200, kReadsPerRound, kAccessorLimit, [raw] { readOften([raw] { return raw->getRank(); }); },
                   [] { readOften([] { return dist::rank(); }); }});
  good &= compare({"world size", 200, kReadsPerRound, kAccessorLimit,
                   [raw] { readOften([raw] { return raw->getSize(); }); },
                   [] { readOften([] { return dist::worldSize(); }); }});
  return good;
}

}  // namespace

int main() {
  const TemporaryFolder folder("collectives-bench-");
  const pid_t child = ::fork();
  if (child < 0) throwErrno("cannot start the second rank");
  const bool good = measure(child == 0 ? 1 : 0, folder.path() / "store");
  if (child == 0) std::_Exit(0);
  int status = 0;
  return ::waitpid(child, &status, 0) == child && status == 0 && good ? 0 : 1;
}
