// A job's checkpoints, as rank 0 keeps them: which to go on from, writing in the background, and pruning.
#pragma once

#include <future>

#include "agent/trainer/checkpoint/folder.h"

namespace muster::trainer {

class CheckpointStore {
 public:
  // Creates the folder: checkpoint_dir, else the job's own, else `outputFolder`.
  CheckpointStore(const api::TrainerOptions& options, const std::filesystem::path& outputFolder);

  std::filesystem::path pathOf(int64_t step) const;

  // The newest whole checkpoint of this job, or what resume_from_checkpoint names. Throws if there are only those of a
  // job that differs, unless the options say what to do.
  std::optional<CheckpointFolder> findStart(const Fingerprint& job) const;

  // Waits for the one before, and returns as this one begins.
  void save(RunState state, std::function<void(const std::filesystem::path&)> writeFiles);
  // Each throws what a save has thrown.
  void finishSaving();
  void checkSaving();

 private:
  // From the newest.
  std::vector<CheckpointFolder> readable(bool warn) const;
  std::optional<CheckpointFolder> startOfChangedJob(const std::vector<CheckpointFolder>& others,
                                                    const Fingerprint& job) const;
  void prune(const RunState& latest) const;

  const api::TrainerOptions& options_;
  std::filesystem::path folder_;
  std::future<void> saving_;
};

}  // namespace muster::trainer
