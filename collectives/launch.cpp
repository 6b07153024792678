#include <muster/collectives/launch.h>

#include <climits>
#include <stdexcept>

#include "collectives/gpu.h"
#include "collectives/variables.h"
#include "common/text.h"

namespace muster::dist {
namespace {

constexpr uint16_t kMpiPort = 29500;
constexpr uint16_t kLonePort = 15000;
constexpr const char* kLoopback = "127.0.0.1";

[[noreturn]] void refuse(const std::string& name, std::string_view value, const std::string& wanted) {
  throw std::invalid_argument(name + " is \"" + std::string(value) + "\"; it must be " + wanted);
}

std::string required(const char* name) {
  if (auto value = environmentVariable(name)) return *value;
  throw std::invalid_argument(
      std::string(name) +
      " is not set; a job of several processes needs RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT");
}

int number(const std::string& name, std::string_view text, int least, int greatest) {
  const int64_t value = parseInteger(text).value_or(INT64_MIN);
  if (value < least || value > greatest) {
    refuse(name, text, "a whole number from " + std::to_string(least) + " to " + std::to_string(greatest));
  }
  return static_cast<int>(value);
}

std::optional<int> optionalNumber(const char* name, int least, int greatest = INT_MAX) {
  const auto text = environmentVariable(name);
  return text ? std::optional(number(name, *text, least, greatest)) : std::nullopt;
}

std::optional<std::string> choice(const char* name, const std::string& first, const std::string& second) {
  auto value = environmentVariable(name);
  if (value && *value != first && *value != second) refuse(name, *value, first + " or " + second);
  return value;
}

bool underTorch() { return environmentVariable("RANK") || environmentVariable("WORLD_SIZE"); }
bool underMpi() { return !underTorch() && environmentVariable("OMPI_COMM_WORLD_SIZE"); }

struct InitMethod {
  std::string host;  // Of tcp://.
  uint16_t port = 0;
  std::string file;
  std::optional<std::string> rank;
  std::optional<std::string> worldSize;
};

InitMethod parseInitMethod(const std::string& name, const std::string& url) {
  InitMethod method;
  std::string_view rest = url;
  // Any other question mark is part of a file's name.
  const size_t mark = rest.rfind('?');
  const std::string_view query = mark == std::string_view::npos ? "" : rest.substr(mark + 1);
  if (query.starts_with("rank=") || query.starts_with("world_size=")) {
    rest = rest.substr(0, mark);
    for (const std::string& pair : split(query, '&')) {
      const bool rank = pair.starts_with("rank=");
      if (!rank && !pair.starts_with("world_size="))
        refuse(name, url, "a URL whose query has rank and world_size only");
      (rank ? method.rank : method.worldSize) = pair.substr(pair.find('=') + 1);
    }
  }
  const auto consume = [&](std::string_view scheme) {
    const bool found = rest.starts_with(scheme) && rest != scheme;
    if (found) rest.remove_prefix(scheme.size());
    return found;
  };
  if (consume("file://")) {
    method.file = rest;
  } else if (consume("tcp://")) {
    const size_t colon = rest.rfind(':');
    if (colon == std::string_view::npos || colon == 0 || rest.ends_with(']')) refuse(name, url, "tcp://HOST:PORT");
    method.port = static_cast<uint16_t>(number("the port of " + name, rest.substr(colon + 1), 1, UINT16_MAX));
    rest = rest.substr(0, colon);
    method.host = rest.starts_with('[') && rest.ends_with(']') ? rest.substr(1, rest.size() - 2) : rest;
  } else if (rest != "env://") {
    refuse(name, url, "env://, tcp://HOST:PORT or file://PATH");
  }
  return method;
}

// False if nothing names a rank or a world size.
bool findPlace(Launch& launch, const Options& options, const InitMethod& method) {
  const bool launched = underTorch() || underMpi();
  const bool named = options.rank || options.worldSize || method.rank || method.worldSize;
  if (!launched && !named && method.host.empty() && method.file.empty()) return false;
  const auto find = [&](const std::string& name, std::optional<int> option, const std::optional<std::string>& query,
                        const char* variable, int least, int greatest) {
    if (option) return number(name, std::to_string(*option), least, greatest);
    if (query) return number("the init method's " + name, *query, least, greatest);
    if (launched) return number(variable, required(variable), least, greatest);
    throw std::invalid_argument(name + " is not given; pass it as an option, in the init method's query " +
                                "(?rank=0&world_size=2), or in " + variable);
  };
  launch.worldSize = find("world_size", options.worldSize, method.worldSize,
                          underMpi() ? "OMPI_COMM_WORLD_SIZE" : "WORLD_SIZE", 1, INT_MAX);
  launch.rank =
      find("rank", options.rank, method.rank, underMpi() ? "OMPI_COMM_WORLD_RANK" : "RANK", 0, launch.worldSize - 1);
  return true;
}

void findStore(Launch& launch, const InitMethod& method) {
  // mpirun names no master, and ranks that are all on one machine need none named.
  const bool together = launch.worldSize == 1 || (underMpi() && launch.localSize == launch.worldSize);
  launch.masterAddress = environmentVariable("MASTER_ADDR").value_or(together ? kLoopback : "");
  const bool agentStore = environmentVariable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  if (!method.file.empty()) {
    launch.storeFile = method.file;
  } else if (!method.host.empty()) {
    launch.masterAddress = method.host;
    launch.masterPort = method.port;
    // At any other port than the launcher's, nobody would listen unless rank 0 did.
    launch.launcherServesStore = agentStore && environmentVariable("MASTER_PORT") == std::to_string(method.port);
  } else {
    if (launch.masterAddress.empty()) launch.masterAddress = required("MASTER_ADDR");
    if (!underMpi() && launch.worldSize > 1) required("MASTER_PORT");
    launch.masterPort =
        static_cast<uint16_t>(optionalNumber("MASTER_PORT", 1, UINT16_MAX).value_or(underMpi() ? kMpiPort : kLonePort));
    launch.launcherServesStore = agentStore;
  }
}

void chooseDeviceAndBackend(Launch& launch, std::optional<Backend> wanted) {
  const std::string chooser = wanted ? "the backend" : "MUSTER_BACKEND";
  const auto device = choice("MUSTER_DEVICE", "cpu", "cuda");
  if (const auto name = wanted ? std::nullopt : choice("MUSTER_BACKEND", "gloo", "nccl")) {
    wanted = name == "nccl" ? Backend::Nccl : Backend::Gloo;
  }
  const auto obstacle = device == "cpu" ? "MUSTER_DEVICE is cpu" : whyNoGpu();
  if (obstacle && device == "cuda") throw std::invalid_argument("MUSTER_DEVICE is cuda, but " + *obstacle);
  if (obstacle && wanted == Backend::Nccl) {
    throw std::invalid_argument(chooser + " is nccl, which needs a GPU, but " + *obstacle);
  }
  launch.useGpu = !obstacle;
  launch.backend = wanted.value_or(launch.useGpu ? Backend::Nccl : Backend::Gloo);
}

}  // namespace

std::optional<int> launcherLocalRank() {
  return optionalNumber(underMpi() ? "OMPI_COMM_WORLD_LOCAL_RANK" : "LOCAL_RANK", 0);
}

Launch Launch::fromEnvironment(const Options& options) {
  const InitMethod method =
      options.initMethod.empty()
          ? parseInitMethod("MUSTER_INIT_METHOD", environmentVariable("MUSTER_INIT_METHOD").value_or("env://"))
          : parseInitMethod("the init method", options.initMethod);
  Launch launch;
  const bool placed = findPlace(launch, options, method);
  launch.localRank = launcherLocalRank().value_or(0);
  launch.localSize = optionalNumber(underMpi() ? "OMPI_COMM_WORLD_LOCAL_SIZE" : "LOCAL_WORLD_SIZE", 1).value_or(1);
  launch.attempt = environmentVariable("TORCHELASTIC_RESTART_COUNT").value_or("0");
  // A single rank connects only if it is told where, or over what.
  const bool told =
      options.backend || !method.host.empty() || !method.file.empty() || (placed && environmentVariable("MASTER_ADDR"));
  if (launch.worldSize > 1 || told) findStore(launch, method);
  chooseDeviceAndBackend(launch, options.backend);
  return launch;
}

}  // namespace muster::dist
