#include "agent/trainer/kernels/cuda_module.h"

#include <dlfcn.h>

#include <stdexcept>

#include "common/files.h"

namespace muster::trainer {
namespace {

void* loadModule() {
  const std::filesystem::path file = programDirectory().parent_path() / "lib" / "libmuster_cuda.so";
  if (!std::filesystem::exists(file)) {
    throw std::runtime_error("this Muster was built for CPUs only (it has no " + file.string() + ")");
  }
  void* module = ::dlopen(file.c_str(), RTLD_NOW);
  if (module == nullptr) throw std::runtime_error(std::string("cannot load the CUDA module: ") + ::dlerror());
  return module;
}

}  // namespace

std::optional<std::string> whyNoGpu() {
  // Ask the driver first: the module brings in gigabytes of libraries.
  void* driver = ::dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return "NVIDIA's driver (libcuda.so.1) is not installed";
  const auto initialise = reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"));
  const auto describe = reinterpret_cast<int (*)(int, const char**)>(::dlsym(driver, "cuGetErrorString"));
  if (initialise == nullptr || describe == nullptr) return "libcuda.so.1 is not NVIDIA's driver";
  if (const int status = initialise(0); status != 0) {
    const char* text = nullptr;
    describe(status, &text);
    return "NVIDIA's driver reports: " + (text != nullptr ? text : "error " + std::to_string(status));
  }
  try {
    loadModule();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return std::nullopt;
}

void* cudaModuleFunction(const char* name) {
  void* function = ::dlsym(loadModule(), name);
  if (function == nullptr)
    throw std::runtime_error(std::string("the CUDA module is from another build: ") + ::dlerror());
  return function;
}

}  // namespace muster::trainer
