#include "agent/trainer/data/corpus_cache.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "common/files.h"
#include "common/text.h"

namespace muster::data {
namespace {

namespace fs = std::filesystem;

fs::path usualFolder() {
  const fs::path home = environmentVariable("HOME").value_or("/tmp");
  return fs::path(environmentVariable("XDG_CACHE_HOME").value_or(home / ".cache")) / "muster/corpora";
}

// Reading every shard at every start would cost too much. Its two ends are read, because archives and image builds
// give different files one time.
std::string keyOf(const Shards& shards, const Tokenizer& tokenizer) {
  Digest digest;
  digest.add(tokenizer.fingerprint());
  std::array<char, 65536> sample{};
  for (const fs::path& shard : shards) {
    const FileDescriptor file = openFile(shard, O_RDONLY);
    const auto size = static_cast<off_t>(fs::file_size(shard));
    digest.add(fmt::format("{}\n{} {}\n", fs::absolute(shard).lexically_normal().string(), size,
                           fs::last_write_time(shard).time_since_epoch().count()));
    for (const off_t offset : {off_t{0}, std::max<off_t>(size - std::ssize(sample), 0)}) {
      const ssize_t count = TEMP_FAILURE_RETRY(::pread(file.get(), sample.data(), sample.size(), offset));
      if (count < 0) throwErrno("cannot read " + shard.string());
      digest.add({sample.data(), static_cast<size_t>(count)});
    }
  }
  return digest.finish().substr(0, 32);
}

// The kernel releases it when its holder dies.
FileDescriptor lock(const fs::path& path) {
  FileDescriptor file = openFile(path, O_RDWR | O_CREAT);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  spdlog::info("waiting while another process tokenises the corpus");
  if (TEMP_FAILURE_RETRY(::flock(file.get(), LOCK_EX)) != 0) throwErrno("cannot lock " + path.string());
  return file;
}

std::optional<fs::file_time_type> commitTime(const fs::path& entry) {
  std::error_code absent;
  const fs::file_time_type time = fs::last_write_time(entry / Corpus::kManifest, absent);
  return absent ? std::nullopt : std::optional(time);
}

void rewrite(const Shards& shards, const Tokenizer& tokenizer, size_t threads, const fs::path& entry) {
  spdlog::info("tokenising {}{} into {}", shards[0].string(),
               shards.size() > 1 ? fmt::format(" and {} more", shards.size() - 1) : "", entry.string());
  // Old files are unlinked, not written over, because a running job may have them mapped.
  fs::remove(entry / Corpus::kManifest);
  fs::remove_all(entry);
  fs::create_directory(entry);
  try {
    writeCorpus(shards, tokenizer, threads, entry);
  } catch (const std::exception&) {
    std::error_code ignored;
    fs::remove_all(entry, ignored);
    throw;
  }
}

}  // namespace

std::shared_ptr<const Corpus> cachedCorpus(const Shards& shards, const Tokenizer& tokenizer,
                                           const CacheSettings& settings) {
  const fs::path folder = settings.folder.empty() ? usualFolder() : settings.folder;
  const fs::path entry = folder / fmt::format("corpus-v{}-{}", Corpus::kVersion, keyOf(shards, tokenizer));
  const auto committed = commitTime(entry);
  // Without the lock, so that ranks open it at once and a filled cache may be read-only.
  if (committed && !settings.overwrite) {
    try {
      return std::make_shared<Corpus>(entry);
    } catch (const std::runtime_error& error) {
      spdlog::warn("the cached corpus is damaged, and is made again: {}", error.what());
    }
  }
  try {
    fs::create_directories(folder);
    const FileDescriptor held = lock(entry.string() + ".lock");
    // One that was committed in the meantime is another rank's, and new enough even for overwrite_cache.
    if (const auto latest = commitTime(entry); !latest || latest == committed) {
      rewrite(shards, tokenizer, settings.threads, entry);
    }
    return std::make_shared<Corpus>(entry);
  } catch (const std::system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot keep the tokenised corpus in {}; cache_dir can name another folder: {}", folder.string(),
                    error.what()));
  }
}

}  // namespace muster::data
