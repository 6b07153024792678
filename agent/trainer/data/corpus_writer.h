// Tokenises shards into the files of a Corpus, in memory that does not grow with their size.
#pragma once

#include <filesystem>
#include <vector>

#include "agent/trainer/data/corpus_text.h"
#include "agent/trainer/data/tokenizer.h"

namespace muster::data {

struct CorpusSource {
  std::vector<std::filesystem::path> shards;
  TextFields fields;
};

// `folder` must be empty. The files do not depend on `threads`, nor on where one shard ends and the next begins.
void writeCorpus(const CorpusSource& source, const Tokenizer& tokenizer, size_t threads,
                 const std::filesystem::path& folder);

}  // namespace muster::data
