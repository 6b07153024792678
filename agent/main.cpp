// muster-agent: the first process of a training pod.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <iostream>

#include "agent/agent.h"
#include "common/text.h"

namespace {

using namespace muster;

constexpr const char* kUsage =
    "Usage: muster-agent instance\n\n"
    "Runs one instance of a TrainingJob, as MUSTER_AGENT_CONFIG and MUSTER_TOKEN describe it.\n"
    "The operator and `muster run --local` start it.\n";

// A coordinator holds a connection for every instance.
void allowManyConnections() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

int runInstance(const protocol::AgentConfig& config, const std::string& token) {
  spdlog::set_pattern(fmt::format("[agent {}] %v", config.instance));
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  allowManyConnections();
  protocol::Report ending;
  try {
    ending = agent::runAgent(config, token);
  } catch (const std::exception& error) {
    ending = protocol::failureReport(config.instance, {.reason = "StartFailed", .message = error.what()});
  }
  // In place, because in a pod the file is a mount point.
  if (!(std::ofstream(config.reportFile) << protocol::encodeFinalReport(ending) << std::flush)) {
    spdlog::warn("cannot write {}", config.reportFile);
  }
  if (!ending.failure) return 0;
  spdlog::error("the job failed in instance {}: {}", ending.failedInstance, ending.failure->message);
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("agent"));
  const std::string command = argc == 2 ? argv[1] : "";
  if (command == "--version" || command == "--help") {
    std::cout << (command == "--help" ? kUsage : MUSTER_VERSION "\n");
    return 0;
  }
  const auto config = environmentVariable(protocol::kConfigVariable);
  const auto token = environmentVariable(protocol::kTokenVariable);
  if (command != "instance" || !config || !token) {
    std::cerr << kUsage;
    return 2;
  }
  try {
    return runInstance(protocol::decodeConfig(*config), *token);
  } catch (const Json::exception& error) {
    std::cerr << "error: " << protocol::kConfigVariable << " is malformed: " << error.what() << '\n';
    return 2;
  }
}
