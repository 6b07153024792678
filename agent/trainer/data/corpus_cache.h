// Keeps tokenised corpora, so that of all the ranks and runs that share a folder only one tokenises each.
#pragma once

#include <filesystem>
#include <memory>

#include "agent/trainer/data/corpus.h"
#include "agent/trainer/data/corpus_writer.h"

namespace muster::data {

struct CacheSettings {
  std::filesystem::path folder;  // If empty, muster/corpora in the user's cache.
  bool overwrite = false;
  size_t threads = 1;
};

// Waits while another process writes the same corpus.
std::shared_ptr<const Corpus> cachedCorpus(const Shards& shards, const Tokenizer& tokenizer,
                                           const CacheSettings& settings);

}  // namespace muster::data
