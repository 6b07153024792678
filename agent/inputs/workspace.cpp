#include "agent/inputs/workspace.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

namespace muster::agent {

namespace fs = std::filesystem;

void prepareWorkspace(const protocol::AgentConfig& config) {
  const fs::path root = config.root;
  const fs::path kept = config.outputFolder.empty() ? root : fs::path(config.outputFolder);
  try {
    for (const char* name : {"model", "output", "checkpoints"}) {
      fs::create_directories(kept / name);
      if (::access((kept / name).c_str(), W_OK) != 0) throwErrno(name);
      if (kept != root) fs::create_directory_symlink(kept / name, root / name);
    }
    fs::create_directories(kept / "output/data");
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("user {} cannot write the job's output to {}: {}", ::getuid(), kept.string(),
                                         error.code().message()));
  }
}

}  // namespace muster::agent
