#include "sweeps/gpus.hpp"

#include <dlfcn.h>

#include <ulpwise/error.hpp>

#include <filesystem>
#include <map>
#include <mutex>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// That of the program; or in Python, the one beside the extension that holds the program.
std::filesystem::path folder_of_modules() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&gpu_for), &own);
  const std::filesystem::path file = own.dli_fname;
  return file.extension() == ".so" ? file.parent_path() / "bin"
                                   : std::filesystem::canonical("/proc/self/exe").parent_path();
}

std::shared_ptr<Gpu> opened(const std::string& target, int index) {
  const std::filesystem::path path = folder_of_modules() / ("ulpwise-oracle-" + target + ".so");
  if (!exists(path)) refuse("this ulpwise was built without the target {}", target);
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) refuse("{}", dlerror());
  std::shared_ptr<Gpu> gpu;
  try {
    reinterpret_cast<void (*)(int, std::shared_ptr<Gpu>*)>(dlsym(module, "ulpwise_open_gpu"))(index,
                                                                                              &gpu);
  } catch (const std::runtime_error& error) {
    refuse("{} {}", target, error.what());
  }
  return gpu;
}

}  // namespace

std::shared_ptr<Gpu> gpu_for(const std::string& target, int index) {
  if (target == "auto") {
    std::string reasons;
    for (const char* each : {"hip", "cuda"}) {
      try {
        return gpu_for(each, index);
      } catch (const BadInput& error) {
        reasons += (reasons.empty() ? "" : "; ") + std::string(error.what());
      }
    }
    refuse("there is no GPU to compute the reference on: {}", reasons);
  }
  static std::mutex mutex;
  // It is never destroyed, since a GPU's runtime may end first.
  static auto& open = *new std::map<std::pair<std::string, int>, std::shared_ptr<Gpu>>;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Gpu>& gpu = open[{target, index}];
  if (!gpu) gpu = opened(target, index);
  return gpu;
}

}  // namespace ulpwise
