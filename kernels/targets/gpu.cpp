// The targets `hip` and `cuda`.
#include "kernels/target.hpp"

#include <ulpwise/error.hpp>

#include <array>
#include <optional>

#include "device/gpu/guarded_memory.hpp"
#include "device/gpu/runtime.hpp"
#include "kernels/builtin.hpp"
#include "kernels/vendor/adapters.hpp"

namespace ulpwise {
namespace {

using device::require_success;

DeviceInfo describe(const hipDeviceProp_t& properties) {
  int driver = 0;
  int runtime = 0;
  require_success<NoDevice>(hipDriverGetVersion(&driver), "read the driver's version");
  require_success<NoDevice>(hipRuntimeGetVersion(&runtime), "read the runtime's version");
  DeviceInfo info{.name = properties.name, .wave_size = properties.warpSize};
  info.versions = {{"driver", std::to_string(driver)}, {"runtime", std::to_string(runtime)}};
  info.target = device::target_name;
  info.arch = device::arch_of(properties);
#if defined(ULPWISE_HAS_CUBLASLT)
  info.versions["cublaslt"] = cublaslt_version();
#endif
#if defined(ULPWISE_HAS_CUDNN)
  info.versions["cudnn"] = cudnn_version();
#endif
#if defined(ULPWISE_HAS_HIPBLASLT)
  info.versions["hipblaslt"] = hipblaslt_version();
#endif
  std::erase_if(info.versions, [](const auto& entry) { return entry.second.empty(); });
  return info;
}

class GpuTarget final : public Target {
 public:
  GpuTarget(int device, bool wraps) {
    int count = 0;
    require_success<NoDevice>(hipGetDeviceCount(&count), "find a GPU");
    device = wraps && count > 0 ? device % count : device;
    if (device < 0 || device >= count) {
      throw NoDevice("there is no GPU " + std::to_string(device) + ": this machine has " +
                     std::to_string(count));
    }
    hipDeviceProp_t properties{};
    require_success<NoDevice>(hipSetDevice(device), "open the GPU");
    require_success<NoDevice>(hipGetDeviceProperties(&properties, device), "query the GPU");
    info_ = describe(properties);
    info_.index = device;
    info_.count = count;
    for (hipStream_t& stream : streams_) {
      require_success<NoDevice>(hipStreamCreate(&stream), "create a stream");
    }
    void* stalled = nullptr;
    require_success<NoDevice>(hipMalloc(&stalled, sizeof(unsigned)), "allocate on the GPU");
    require_success<NoDevice>(hipMemset(stalled, 0, sizeof(unsigned)), "write to the GPU");
    if (!memory_.emplace(device).has_guards()) {
      info_.versions["guards"] = "margins";
      info_.unguarded =
          "this device has no virtual memory management, so tensors lie between poisoned margins "
          "and not unmapped pages; a stray read whose value is not used goes unseen";
    }
    machine_ = {properties.warpSize, properties.multiProcessorCount,
                static_cast<unsigned*>(stalled)};
  }

  ~GpuTarget() override {
    for (hipStream_t stream : streams_) (void)hipStreamDestroy(stream);
    (void)hipFree(machine_.stalled);
  }

  DeviceInfo info() const override { return info_; }

  GuardedMemory allocate(std::size_t bytes) override { return memory_->allocate(bytes); }

  void upload(void* to, const void* from, std::size_t bytes) override {
    finish(hipMemcpy(to, from, bytes, hipMemcpyHostToDevice), "copy to the GPU");
  }

  void download(void* to, const void* from, std::size_t bytes) override {
    finish(hipMemcpy(to, from, bytes, hipMemcpyDeviceToHost), "copy from the GPU");
  }

  void fill(void* to, std::uint8_t byte, std::size_t bytes) override {
    finish(hipMemset(to, byte, bytes), "fill memory on the GPU");
  }

  void* stream(int index) override { return streams_.at(index); }

  void synchronize() override {
    unsigned stalled = 0;
    download(&stalled, machine_.stalled, sizeof stalled);
    if (stalled != 0) throw DeviceFault("hang", "a workgroup timed out waiting for a flag");
  }

  std::unique_ptr<Kernel> make_kernel(const std::string& name) override {
#if defined(ULPWISE_HAS_CUBLASLT)
    if (name == "cublaslt" && info_.versions.contains("cublaslt")) return make_cublaslt();
#endif
#if defined(ULPWISE_HAS_CUDNN)
    if (name == "cudnn-softmax" && info_.versions.contains("cudnn")) return make_cudnn_softmax();
#endif
#if defined(ULPWISE_HAS_HIPBLASLT)
    if (name == "hipblaslt" && info_.versions.contains("hipblaslt")) return make_hipblaslt();
#endif
    return make_builtin(name, machine_);
  }

 private:
  // Copies and fills are on the null stream, which waits for the other two.
  static void finish(hipError_t status, const char* action) {
    if (const hipError_t fault = hipDeviceSynchronize(); fault != hipSuccess) {
      throw DeviceFault(fault == hipErrorIllegalAddress ? "memory-fault" : "abort",
                        hipGetErrorString(fault));
    }
    require_success(status, action);
  }

  std::optional<device::GuardedAllocator> memory_;
  DeviceInfo info_;
  std::array<hipStream_t, 2> streams_{};
  device::Machine machine_;
};

}  // namespace

std::unique_ptr<Target> open_target(const TargetOptions& options) {
  return std::make_unique<GpuTarget>(options.device, options.wraps_device);
}

}  // namespace ulpwise
