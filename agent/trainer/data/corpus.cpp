#include "agent/trainer/data/corpus.h"

#include <stdexcept>

#include "agent/trainer/data/json_file.h"

namespace muster::data {

Corpus::Corpus(const std::filesystem::path& folder) {
  const Json manifest = readJsonObject(folder / kManifest);
  for (size_t array = 0; array < ArrayCount; ++array) {
    const std::filesystem::path path = folder / kFiles[array];
    const std::string_view bytes = arrays_.emplace_back(path).bytes();
    digests_[array] = lookupText(manifest, {kFiles[array], "sha256"});
    if (lookup(manifest, {kFiles[array], "bytes"}) != bytes.size() ||
        (array != Tokens && Digest().add(bytes).finish() != digests_[array])) {
      throw std::runtime_error(path.string() + " is not as it was written");
    }
  }
  arrays_[Tokens].expectRandomAccess();
}

}  // namespace muster::data
