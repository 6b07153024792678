#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "common/files.h"

namespace muster::testing {

// An empty folder that is removed with its content at the end of the scope.
class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "muster-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throwErrno("cannot create " + name);
    path_ = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::string& name, std::string_view content) const {
    std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    writeFileAtomically(file, content);
    return file;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace muster::testing
