#include "agent/trainer/dist/launch.h"

#include <dlfcn.h>
#include <netdb.h>
#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <memory>
#include <stdexcept>

#include "agent/trainer/kernels/cuda_module.h"
#include "common/files.h"
#include "common/text.h"

// c10d looks up the name of each socket's address, only for its log, which stalls the start for many seconds where DNS
// does not answer. This takes the place of the C library's function in the whole process.
extern "C" int getnameinfo(const sockaddr* address, socklen_t addressSize, char* host, socklen_t hostSize,
                           char* service, socklen_t serviceSize, int flags) {
  static const auto original = reinterpret_cast<decltype(&getnameinfo)>(::dlsym(RTLD_NEXT, "getnameinfo"));
  const unsigned numeric = (static_cast<unsigned>(flags) | unsigned{NI_NUMERICHOST}) & ~unsigned{NI_NAMEREQD};
  return original(address, addressSize, host, hostSize, service, serviceSize, static_cast<int>(numeric));
}

namespace muster::trainer {
namespace {

constexpr uint16_t kDefaultPort = 29500;

std::string required(const char* name) {
  if (auto value = environmentVariable(name)) return *value;
  throw std::runtime_error(fmt::format(
      "{} is not set; a job of several processes needs RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT", name));
}

int requiredNumber(const char* name, int least, int greatest) {
  const std::string text = required(name);
  const int64_t value = parseInteger(text).value_or(INT64_MIN);
  if (value < least || value > greatest) {
    throw std::runtime_error(
        fmt::format("{} is \"{}\"; it must be a whole number from {} to {}", name, text, least, greatest));
  }
  return static_cast<int>(value);
}

std::optional<std::string> choice(const char* name, std::string_view first, std::string_view second) {
  auto value = environmentVariable(name);
  if (value && *value != first && *value != second) {
    throw std::runtime_error(fmt::format("{} is \"{}\"; it must be {} or {}", name, *value, first, second));
  }
  return value;
}

void findMaster(Launch& launch, bool mpi) {
  // mpirun names no master, and ranks that are all on one machine need none named.
  const bool together = mpi && environmentVariable("OMPI_COMM_WORLD_LOCAL_SIZE") == std::to_string(launch.worldSize);
  launch.masterAddress = together ? environmentVariable("MASTER_ADDR").value_or("127.0.0.1") : required("MASTER_ADDR");
  launch.masterPort = mpi && !environmentVariable("MASTER_PORT")
                          ? kDefaultPort
                          : static_cast<uint16_t>(requiredNumber("MASTER_PORT", 1, UINT16_MAX));
  // The agent's tcp:// names the same store as the two variables.
  constexpr std::string_view kFileScheme = "file://";
  if (const std::string url = environmentVariable("MUSTER_INIT_METHOD").value_or(""); url.starts_with(kFileScheme)) {
    launch.storeFile = url.substr(0, url.rfind("?rank=")).substr(kFileScheme.size());
  }
}

void chooseDeviceAndBackend(Launch& launch) {
  const auto device = choice("MUSTER_DEVICE", "cpu", "cuda");
  const auto backend = choice("MUSTER_BACKEND", "gloo", "nccl");
  const auto obstacle = device == "cpu" ? "MUSTER_DEVICE is cpu" : whyNoGpu();
  if (obstacle && device == "cuda") throw std::runtime_error("MUSTER_DEVICE is cuda, but " + *obstacle);
  if (obstacle && backend == "nccl") {
    throw std::runtime_error("MUSTER_BACKEND is nccl, which needs a GPU, but " + *obstacle);
  }
  launch.useGpu = !obstacle;
  launch.backend = launch.useGpu && backend != "gloo" ? Backend::Nccl : Backend::Gloo;
}

}  // namespace

Launch Launch::fromEnvironment() {
  Launch launch;
  const bool torch = environmentVariable("RANK") || environmentVariable("WORLD_SIZE");
  const bool mpi = !torch && environmentVariable("OMPI_COMM_WORLD_SIZE");
  if (torch || mpi) {
    launch.worldSize = requiredNumber(mpi ? "OMPI_COMM_WORLD_SIZE" : "WORLD_SIZE", 1, INT_MAX);
    launch.rank = requiredNumber(mpi ? "OMPI_COMM_WORLD_RANK" : "RANK", 0, launch.worldSize - 1);
    if (launch.worldSize > 1 || environmentVariable("MASTER_ADDR")) findMaster(launch, mpi);
  }
  const char* localRank = mpi ? "OMPI_COMM_WORLD_LOCAL_RANK" : "LOCAL_RANK";
  if (environmentVariable(localRank)) launch.localRank = requiredNumber(localRank, 0, INT_MAX);
  const char* localSize = mpi ? "OMPI_COMM_WORLD_LOCAL_SIZE" : "LOCAL_WORLD_SIZE";
  if (environmentVariable(localSize)) launch.localSize = requiredNumber(localSize, 1, INT_MAX);
  launch.launcherServesStore = environmentVariable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  launch.attempt = environmentVariable("TORCHELASTIC_RESTART_COUNT").value_or("0");
  chooseDeviceAndBackend(launch);
  return launch;
}

std::string localAddressTowards(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int status = ::getaddrinfo(host.c_str(), "9", &hints, &found); status != 0) {
    throw std::runtime_error(fmt::format("cannot resolve MASTER_ADDR \"{}\": {}", host, ::gai_strerror(status)));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> candidates(found, ::freeaddrinfo);
  for (const addrinfo* candidate = found; candidate != nullptr; candidate = candidate->ai_next) {
    // Connecting a datagram socket only picks its route.
    const FileDescriptor probe(::socket(candidate->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage storage{};
    auto* local = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    std::array<char, NI_MAXHOST> digits{};
    if (::connect(probe.get(), candidate->ai_addr, candidate->ai_addrlen) == 0 &&
        ::getsockname(probe.get(), local, &size) == 0 &&
        ::getnameinfo(local, size, digits.data(), digits.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      return digits.data();
    }
  }
  throwErrno("no route to MASTER_ADDR " + host);
}

}  // namespace muster::trainer
