#include "agent/trainer/data/tokenizer_files.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "agent/trainer/data/json_file.h"
#include "agent/trainer/data/text_file.h"
#include "common/text.h"

namespace muster::data {
namespace {

constexpr int64_t kLargestVocabulary = 1U << 24U;

// An absent file gives an empty object.
Json readObject(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? readJsonObject(path) : Json::object();
}

template <typename Type>
Type valueOr(const Json& object, std::string_view key, const Type& fallback) {
  const Json& value = lookup(object, {key});
  try {
    return value.is_null() ? fallback : value.get<Type>();
  } catch (const Json::type_error&) {
    throw std::runtime_error(
        fmt::format("{} is {}; expected a {}", key, abbreviate(toText(value), 60), Json(fallback).type_name()));
  }
}

std::string tokenText(const Json& token) {
  return token.is_string() ? token.get<std::string>() : lookupText(token, {"content"});
}

int64_t tokenId(const std::string& text, const Json& id) {
  if (id.is_number()) return id.get<int64_t>();
  throw std::runtime_error(
      fmt::format("the id of {} is {}; expected a number", quote(text), abbreviate(toText(id), 60)));
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& folder)
      : folder_(folder),
        file_(readObject(folder / "tokenizer.json")),
        config_(readObject(folder / "tokenizer_config.json")) {}

  TokenizerDefinition read() {
    readVocabulary();
    readAddedTokens();
    // Transformers builds its BERT classes from tokenizer_config.json, and takes any other from tokenizer.json.
    std::string name = lookupText(config_, {"tokenizer_class"});
    if (name.ends_with("Fast")) name.resize(name.size() - 4);
    if (name.empty() || name == "BertTokenizer" || name == "DistilBertTokenizer" || name == "ElectraTokenizer") {
      readStepsFromConfig();
    } else {
      readStepsFromFile(name);
    }
    const std::string side = lookupText(file_, {"truncation", "direction"});
    result_.truncateLeft = lowercase(valueOr(config_, "truncation_side", side)) == "left";
    // "No limit" is written as 1e30.
    const double limit = valueOr(config_, "model_max_length", 0.0);
    if (limit >= 1 && limit < 1e9) result_.lengthLimit = static_cast<int64_t>(limit);
    for (auto& [text, token] : added_) result_.addedTokens.push_back(token);
    return std::move(result_);
  }

 private:
  int32_t claimId(int64_t id) {
    if (id < 0 || id >= kLargestVocabulary)
      throw std::runtime_error(fmt::format("the token id {} is out of range", id));
    result_.size = std::max(result_.size, id + 1);
    return static_cast<int32_t>(id);
  }

  void readVocabulary() {
    if (file_.empty()) {
      if (!std::filesystem::exists(folder_ / "vocab.txt")) {
        throw std::runtime_error("there is no tokenizer.json or vocab.txt; tokenizer_name can name another source");
      }
      std::vector<std::string> lines = split(TextFile(folder_ / "vocab.txt").text(), '\n');
      if (lines.back().empty()) lines.pop_back();
      for (int64_t id = 0; id < std::ssize(lines); ++id) result_.vocabulary[lines[id]] = claimId(id);
      return;
    }
    // Older files do not name their model's type.
    const Json& model = lookup(file_, {"model"});
    if (valueOr<std::string>(model, "type", "WordPiece") != "WordPiece" || model.contains("merges") ||
        !lookup(model, {"vocab"}).is_object()) {
      throw std::runtime_error("only WordPiece tokenizers, as BERT and DistilBERT have, are supported");
    }
    for (const auto& [text, id] : model["vocab"].items()) result_.vocabulary[text] = claimId(tokenId(text, id));
  }

  void add(const Json& token, int64_t id, bool special) {
    const std::string text = tokenText(token);
    const auto known = result_.vocabulary.find(text);
    added_[text] = {text, claimId(known == result_.vocabulary.end() ? id : known->second),
                    valueOr(token, "normalized", !valueOr(token, "special", special)),
                    valueOr(token, "single_word", false)};
  }

  int32_t addSpecial(const Json& token) {
    const std::string text = tokenText(token);
    if (!added_.contains(text)) add(token, result_.size, true);
    return added_.at(text).id;
  }

  void readAddedTokens() {
    if (config_.contains("added_tokens_decoder")) {
      for (const auto& [id, token] : config_["added_tokens_decoder"].items())
        add(token, Json::parse(id).get<int64_t>(), false);
    } else {
      config_.update(readObject(folder_ / "special_tokens_map.json"));
      const Json older = readObject(folder_ / "added_tokens.json");
      for (const auto& [text, id] : older.items()) add(text, tokenId(text, id), isListedAsSpecial(text));
      for (const Json& token : lookup(file_, {"added_tokens"}))
        add(token, tokenId(tokenText(token), lookup(token, {"id"})), false);
    }
    if (valueOr(config_, "split_special_tokens", false))
      throw std::runtime_error("split_special_tokens is not supported");
  }

  std::vector<Json> extraSpecialTokens() const {
    std::vector<Json> tokens;
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const Json& token : lookup(config_, {key})) tokens.push_back(token);
    }
    return tokens;
  }

  bool isListedAsSpecial(const std::string& text) const {
    return std::ranges::any_of(extraSpecialTokens(), [&](const Json& token) { return tokenText(token) == text; });
  }

  void readStepsFromConfig() {
    Normalizer& normalizer = result_.normalizer;
    normalizer.lowercase = valueOr(config_, "do_lower_case", true);
    normalizer.stripAccents = valueOr(config_, "strip_accents", normalizer.lowercase);
    normalizer.separateChinese = valueOr(config_, "tokenize_chinese_chars", true);
    if (valueOr(lookup(file_, {"normalizer"}), "lowercase", normalizer.lowercase) != normalizer.lowercase) {
      spdlog::warn("{}: tokenizer.json disagrees with do_lower_case in tokenizer_config.json, which is taken as {}",
                   folder_.string(), normalizer.lowercase);
    }
    const auto special = [&](const char* key, const char* usual) {
      return addSpecial(valueOr<Json>(config_, key, usual));
    };
    result_.unknownId = special("unk_token", "[UNK]");
    result_.separatorId = special("sep_token", "[SEP]");
    special("pad_token", "[PAD]");
    result_.startId = special("cls_token", "[CLS]");
    special("mask_token", "[MASK]");
    for (const Json& token : extraSpecialTokens()) addSpecial(token);
  }

  void readStepsFromFile(const std::string& className) {
    const Json& normalizer = lookup(file_, {"normalizer"});
    if (lookupText(normalizer, {"type"}) != "BertNormalizer" || !valueOr(normalizer, "clean_text", true) ||
        lookupText(file_, {"pre_tokenizer", "type"}) != "BertPreTokenizer") {
      throw std::runtime_error(className +
                               " is supported only with BertNormalizer and BertPreTokenizer in tokenizer.json");
    }
    result_.normalizer.lowercase = valueOr(normalizer, "lowercase", true);
    result_.normalizer.stripAccents = valueOr(normalizer, "strip_accents", result_.normalizer.lowercase);
    result_.normalizer.separateChinese = valueOr(normalizer, "handle_chinese_chars", true);

    const Json& model = file_["model"];
    result_.continuationPrefix = valueOr(model, "continuing_subword_prefix", result_.continuationPrefix);
    result_.longestWord = valueOr(model, "max_input_chars_per_word", result_.longestWord);
    result_.unknownId = idOf(valueOr<std::string>(model, "unk_token", "[UNK]"));
    readTemplate(lookup(file_, {"post_processor"}));
  }

  void readTemplate(const Json& processor) {
    if (lookupText(processor, {"type"}) == "BertProcessing") {
      result_.startId = idOf(processor.at("cls").at(0));
      result_.separatorId = idOf(processor.at("sep").at(0));
      return;
    }
    std::vector<std::string> names;
    std::string types;
    for (const Json& item : lookup(processor, {"pair"})) {
      const Json& piece = item.contains("Sequence") ? item["Sequence"] : item.at("SpecialToken");
      names.push_back(lookupText(piece, {"id"}));
      types += toText(piece.at("type_id"));
    }
    if (types != "00011" || names[1] != "A" || names[3] != "B" || names[2] != names[4]) {
      throw std::runtime_error("only the template [CLS] A [SEP] B [SEP] is supported");
    }
    result_.startId = idOf(names[0]);
    result_.separatorId = idOf(names[2]);
  }

  int32_t idOf(const std::string& text) const {
    if (added_.contains(text)) return added_.at(text).id;
    if (!result_.vocabulary.contains(text)) throw std::runtime_error("the vocabulary lacks " + quote(text));
    return result_.vocabulary.at(text);
  }

  std::filesystem::path folder_;
  Json file_;
  Json config_;
  std::map<std::string, AddedToken> added_;
  TokenizerDefinition result_;
};

}  // namespace

TokenizerDefinition readTokenizerFiles(const std::filesystem::path& folder) {
  try {
    return Reader(folder).read();
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("cannot load the tokenizer in {}: {}", folder.string(), error.what()));
  }
}

}  // namespace muster::data
