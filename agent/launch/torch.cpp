#include "agent/launch/torch.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/launch/hardware.h"

namespace muster::agent {
namespace {

// A GPU's worker mostly launches kernels, and more threads would only spin.
constexpr int64_t kMaxThreadsWithGpu = 4;

void checkVisibleDevices(const protocol::AgentConfig& config, const Environment& environment) {
  const auto setting = environment.find("CUDA_VISIBLE_DEVICES");
  if (config.gpusPerInstance == 0 || setting == environment.end()) return;
  const auto visible = std::ssize(parseVisibleDevices(setting->second));
  if (visible >= config.processesPerInstance) return;
  throw std::runtime_error(
      fmt::format("CUDA_VISIBLE_DEVICES is \"{}\", which leaves {} of the {} GPUs that the workers "
                  "need; lower processesPerInstance, or allow more",
                  setting->second, visible, config.processesPerInstance));
}

std::string channelVariable(std::string channel) {
  for (char& c : channel) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return "SM_CHANNEL_" + channel;
}

}  // namespace

std::vector<std::string> trainerArguments(const Json& hyperparameters, const std::string& root) {
  const std::string podRoot = protocol::kPodRoot;
  std::vector<std::string> arguments;
  for (const auto& [name, value] : hyperparameters.items()) {
    std::string text = value.is_string() ? value.get<std::string>() : toText(value);
    if ((text + "/").starts_with(podRoot + "/")) text.replace(0, podRoot.size(), root);
    // Joined, a value that looks like an option is still a value.
    if (text.starts_with('-')) {
      arguments.push_back("--" + name + "=" + text);
    } else {
      arguments.insert(arguments.end(), {"--" + name, text});
    }
  }
  return arguments;
}

std::vector<Command> workerCommands(const protocol::AgentConfig& config, const std::string& trainer,
                                    const protocol::Endpoint& store, Environment environment, int64_t cpus) {
  checkVisibleDevices(config, environment);
  const bool gpus = config.gpusPerInstance > 0;
  const int64_t processes = config.processesPerInstance;
  const int64_t threads = std::max<int64_t>(cpus / (processes * config.instancesOnMachine), 1);
  const auto set = [&](const std::string& name, const auto& value) { environment[name] = fmt::to_string(value); };

  environment.erase(protocol::kConfigVariable);
  environment.erase(protocol::kTokenVariable);
  environment.emplace("OMP_NUM_THREADS", std::to_string(gpus ? std::min(threads, kMaxThreadsWithGpu) : threads));
  environment.emplace("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  set("WORLD_SIZE", config.instanceCount * processes);
  set("LOCAL_WORLD_SIZE", processes);
  set("GROUP_RANK", config.instance);
  set("GROUP_WORLD_SIZE", config.instanceCount);
  set("ROLE_NAME", "default");
  set("ROLE_WORLD_SIZE", config.instanceCount * processes);
  set("MASTER_ADDR", store.address);
  set("MASTER_PORT", store.port);
  set("TORCHELASTIC_RUN_ID", config.job);
  set("TORCHELASTIC_RESTART_COUNT", 0);
  set("TORCHELASTIC_MAX_RESTARTS", 0);
  set("TORCHELASTIC_USE_AGENT_STORE", "False");
  set("MUSTER_DEVICE", gpus ? "cuda" : "cpu");
  set("MUSTER_BACKEND", config.backend);
  set("MUSTER_PROGRESS", 1);
  set("SM_MODEL_DIR", config.root + "/model");
  for (const std::string& channel : config.channels) {
    // With links resolved, an error in local mode names the user's own file.
    set(channelVariable(channel), std::filesystem::weakly_canonical(config.root + "/input/data/" + channel).string());
  }

  std::vector<std::string> argv = trainerArguments(config.hyperparameters, config.root);
  argv.insert(argv.begin(), trainer);
  std::vector<Command> commands;
  for (int64_t localRank = 0; localRank < processes; ++localRank) {
    set("LOCAL_RANK", localRank);
    set("RANK", config.instance * processes + localRank);
    set("ROLE_RANK", config.instance * processes + localRank);
    commands.push_back({.argv = argv, .environment = environment});
  }
  return commands;
}

}  // namespace muster::agent
