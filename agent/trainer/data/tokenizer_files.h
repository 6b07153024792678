// Reads a WordPiece tokenizer's files and settles their disagreements as Transformers 5.17 does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "agent/trainer/data/unicode.h"

namespace muster::data {

// Text that always becomes one id, wherever it stands.
struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool normalized = false;  // Looked for in the normalised text, not in the original.
  bool singleWord = false;  // Not matched inside a longer word.
};

struct TokenizerDefinition {
  std::unordered_map<std::string, int32_t> vocabulary;
  std::vector<AddedToken> addedTokens;
  Normalizer normalizer;
  std::string continuationPrefix = "##";
  int64_t longestWord = 100;  // In characters; a longer one is unknown.
  int32_t unknownId = 0;
  int32_t startId = 0;
  int32_t separatorId = 0;
  int64_t size = 0;
  bool truncateLeft = false;
  std::optional<int64_t> lengthLimit;
};

TokenizerDefinition readTokenizerFiles(const std::filesystem::path& folder);

}  // namespace muster::data
