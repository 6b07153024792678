#include "agent/trainer/checkpoint/store.h"

#include <algorithm>

#include "agent/trainer/results.h"
#include "common/text.h"

namespace muster::trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "checkpoint-";

void warnOfDamage(const fs::path& path, const DamagedCheckpoint& damage) {
  logWarning("passing over " + path.string() + ": " + damage.what());
}

std::optional<CheckpointFolder> firstWhole(const std::vector<CheckpointFolder>& candidates) {
  for (const CheckpointFolder& candidate : candidates) {
    try {
      candidate.verify();
      return candidate;
    } catch (const DamagedCheckpoint& damage) {
      warnOfDamage(candidate.path(), damage);
    }
  }
  return std::nullopt;
}

CheckpointFolder named(const fs::path& path) {
  if (!fs::is_directory(path)) throw std::runtime_error("resume_from_checkpoint: there is no folder " + path.string());
  try {
    CheckpointFolder checkpoint(path);
    checkpoint.verify();
    return checkpoint;
  } catch (const DamagedCheckpoint& damage) {
    throw std::runtime_error("cannot resume from " + path.string() + ": " + damage.what() +
                             "; to take only its weights, give it as model_name_or_path");
  }
}

}  // namespace

CheckpointStore::CheckpointStore(const api::TrainerOptions& options, const fs::path& outputFolder)
    : options_(options),
      folder_(options.checkpointDir.empty() ? environmentVariable("MUSTER_CHECKPOINT_DIR").value_or(outputFolder)
                                            : options.checkpointDir) {
  requireWritable(folder_, "checkpoint_dir");
  removeDrafts(folder_);
}

fs::path CheckpointStore::pathOf(int64_t step) const { return folder_ / (std::string(kPrefix) + std::to_string(step)); }

std::vector<CheckpointFolder> CheckpointStore::readable(bool warn) const {
  std::map<int64_t, fs::path, std::greater<>> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    const auto step = name.starts_with(kPrefix) ? parseInteger(name.substr(kPrefix.size())) : std::nullopt;
    if (step && entry.is_directory()) paths[*step] = entry;
  }
  std::vector<CheckpointFolder> checkpoints;
  for (const auto& [step, path] : paths) {
    try {
      checkpoints.emplace_back(path);
    } catch (const DamagedCheckpoint& damage) {
      if (warn) warnOfDamage(path, damage);
    }
  }
  return checkpoints;
}

std::optional<CheckpointFolder> CheckpointStore::findStart(const Fingerprint& job) const {
  std::vector<CheckpointFolder> own;
  std::vector<CheckpointFolder> others;
  for (CheckpointFolder& checkpoint : readable(/*warn=*/true)) {
    (job.changesSince(checkpoint.state().fingerprint).empty() ? own : others).push_back(std::move(checkpoint));
  }
  const std::string& chosen = options_.resumeFromCheckpoint;
  if (chosen.empty() || chosen == "true") {
    if (auto newest = firstWhole(own)) return newest;
    return startOfChangedJob(others, job);
  }
  // After a restart, the job has got further than the checkpoint that it began with.
  std::erase_if(own, [&](const CheckpointFolder& checkpoint) { return checkpoint.state().origin != chosen; });
  if (auto newest = firstWhole(own)) return newest;
  return named(chosen);
}

std::optional<CheckpointFolder> CheckpointStore::startOfChangedJob(const std::vector<CheckpointFolder>& others,
                                                                   const Fingerprint& job) const {
  if (others.empty() || !options_.resumeFromCheckpoint.empty()) return firstWhole(others);
  const std::string difference = others.front().path().string() + " is of a job that differs from this one: " +
                                 join(job.changesSince(others.front().state().fingerprint), "; ");
  if (!options_.overwriteOutputDir) {
    throw std::runtime_error(
        difference +
        ". Set resume_from_checkpoint to true to go on from it, or overwrite_output_dir to delete it and start afresh");
  }
  logWarning(difference + ". Deleting that job's checkpoints");
  for (const CheckpointFolder& checkpoint : others) removeCheckpoint(checkpoint.path());
  return std::nullopt;
}

void CheckpointStore::save(RunState state, std::function<void(const fs::path&)> writeFiles) {
  finishSaving();
  saving_ = std::async(std::launch::async, [this, saved = std::move(state), write = std::move(writeFiles)]() mutable {
    const fs::path path = pathOf(saved.position.step);
    // The future would hold on to the tensors until the next save.
    commitCheckpoint(path, saved, std::exchange(write, nullptr));
    logInfo("saved " + path.string());
    prune(saved);
  });
}

void CheckpointStore::finishSaving() {
  if (saving_.valid()) saving_.get();
}

void CheckpointStore::checkSaving() {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) saving_.get();
}

void CheckpointStore::prune(const RunState& latest) const {
  if (!options_.saveTotalLimit) return;
  const int64_t bestStep = latest.best ? latest.best->step : latest.position.step;
  // The latest and the best stay in any case, and count towards the limit.
  int64_t kept = bestStep == latest.position.step ? 1 : 2;
  for (const CheckpointFolder& checkpoint : readable(/*warn=*/false)) {
    const int64_t step = checkpoint.state().position.step;
    if (checkpoint.state().runId != latest.runId || step >= latest.position.step || step == bestStep) continue;
    if (++kept > *options_.saveTotalLimit) removeCheckpoint(checkpoint.path());
  }
}

}  // namespace muster::trainer
