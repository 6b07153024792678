// Whole files and file descriptors. Failures throw std::system_error, which names the path and the cause.
#pragma once

#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

namespace muster {

// Owns a file descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor = -1) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept : descriptor_(other.release()) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

// Throws errno as a std::system_error.
[[noreturn]] void throwErrno(const std::string& action);

// Also reads pipes. Stops with an error past `limit` bytes.
std::string readFile(const std::filesystem::path& path, size_t limit = std::numeric_limits<size_t>::max());

// A reader sees the old content or the new, never a part, and a failure leaves the old.
void writeFileAtomically(const std::filesystem::path& path, std::string_view content);

// The folder of the running program, where its sibling programs are.
std::filesystem::path programDirectory();

}  // namespace muster
