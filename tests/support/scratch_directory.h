#pragma once

#include <filesystem>
#include <string>

#include "common/files.h"

namespace muster::testing {

// An empty folder that is removed with its content at the end of the scope.
class ScratchDirectory : public TemporaryFolder {
 public:
  ScratchDirectory() : TemporaryFolder("muster-test-") {}

  std::filesystem::path write(const std::string& name, std::string_view content) const {
    std::filesystem::path file = path() / name;
    std::filesystem::create_directories(file.parent_path());
    writeFileAtomically(file, content);
    return file;
  }
};

}  // namespace muster::testing
