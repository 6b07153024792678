// muster-train: fine-tunes BERT or DistilBERT, alone or as one rank of a job.
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "agent/trainer/errors.h"
#include "agent/trainer/trainer.h"

namespace {

using namespace muster;
using namespace muster::trainer;

constexpr int kFailed = 1;
constexpr int kBadArguments = 2;

// Runs no destructor. After a failure that keeps the connections open until the process is gone, so the rank at fault
// is seen to die before the ranks that lose it.
[[noreturn]] void exitNow(int code) {
  std::fflush(nullptr);
  std::_Exit(code);
}

[[noreturn]] void fail(int code, const std::string& cause) {
  std::fputs(("error: " + cause + "\n").c_str(), stderr);
  exitNow(code);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto given = [&](const char* flag) { return std::ranges::find(arguments, flag) != arguments.end(); };
  if (given("--help") || given("-h")) {
    std::cout << "Usage: muster-train --name value ...\n\n" << api::trainerOptionsHelp();
    return 0;
  }
  if (given("--version")) {
    std::cout << "muster-train " MUSTER_VERSION "\n";
    return 0;
  }

  // These outlive the try block, so that an exception does not close them.
  std::unique_ptr<Device> device;
  std::optional<Group> group;
  try {
    api::Findings findings;
    const api::TrainerOptions options =
        api::parseTrainerOptions(api::hyperparametersFromArguments(arguments, findings), "", findings);
    std::vector<std::string> faults;
    faults.reserve(findings.faults.size());
    for (const api::Finding& fault : findings.faults) faults.push_back(fault.text());
    if (!faults.empty()) fail(kBadArguments, oneLine(join(faults, " | ")));

    const Launch launch = Launch::fromEnvironment();
    startLogging(launch.rank);
    for (const api::Finding& warning : findings.warnings) logWarning(warning.text());
    device = openDevice(launch);
    group.emplace(launch);
    runJob(options, *device, *group);
    group->leave();
  } catch (const std::exception& error) {
    fail(kFailed, causeOf(error));
  }
  exitNow(0);
}
