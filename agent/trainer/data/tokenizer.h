// BERT's WordPiece tokenizer, with the ids that Transformers gives. Thread-safe once built.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace muster::data {

// The files that make up a tokenizer. A model has some of them.
inline constexpr std::array<std::string_view, 5> kTokenizerFiles = {
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt"};

struct Encoding {
  std::vector<int32_t> ids;
  int32_t firstLength = 0;  // The ids before this have token type 0, the rest type 1.
};

class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& folder);
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  // [CLS] first [SEP] or [CLS] first [SEP] second [SEP], cut to `maxLength` from the longer text. Takes UTF-8.
  Encoding encode(std::string_view first, std::optional<std::string_view> second, int64_t maxLength) const;

  // One more than the highest id: the least number of embeddings that a model needs.
  int64_t vocabularySize() const;

  // The tokenizer's own model_max_length, if it states one.
  std::optional<int64_t> lengthLimit() const;

  // Writes the tokenizer's files into an existing folder, such as a saved model's.
  void save(const std::filesystem::path& folder) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace muster::data
