// A local job's folder, and the commands that start its agents in it.
#pragma once

#include "agent/supervisor/process.h"
#include "api/status.h"
#include "api/training_job.h"

namespace muster::cli {

struct LocalJob {
  api::TrainingJob job;
  api::Resolved resolved;
  std::filesystem::path manifestFolder;
  std::filesystem::path root;
  std::vector<std::string> gpus;
};

// The job's folder, made ready. Other runs are kept out of it while this lives.
class JobFolder {
 public:
  // Throws std::runtime_error if another run has it. `local` must outlive it.
  explicit JobFolder(const LocalJob& local);
  JobFolder(const JobFolder&) = delete;
  JobFolder& operator=(const JobFolder&) = delete;
  ~JobFolder();

  // The agent inherits `socket`.
  agent::Command agentCommand(int64_t instance, const std::string& token, int socket) const;
  std::filesystem::path reportFile(int64_t instance) const;

 private:
  // For what lasts only as long as the run.
  std::filesystem::path ownFolder() const { return local_.root / ".run"; }
  // The first instance's /opt/ml is the job's folder. The others' share its data and results.
  std::filesystem::path rootOf(int64_t instance) const;

  const LocalJob& local_;
  FileDescriptor lock_;
};

}  // namespace muster::cli
