// The queue on `hip` and `cuda`. device/queue.hpp describes it.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "device/errors.hpp"
#include "device/gpu/primitives.hpp"

namespace ulpwise::device {

// It must outlive the memory that it gives out.
class Queue {
 public:
  explicit Queue(int index) : index_(index) {
    hipDeviceProp_t properties{};
    require_success<NoDevice>(hipGetDeviceProperties(&properties, index),
                              "open GPU " + std::to_string(index));
    name_ = properties.name;
    const Current current(index_);
    const auto create = [](hipStream_t& stream) {
      require_success<NoDevice>(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking),
                                "create a stream");
    };
    create(stream_);
    for (hipStream_t& stream : copy_streams_) create(stream);
    hipMemPoolProps kind{};
    kind.allocType = hipMemAllocationTypePinned;
    kind.location = {hipMemLocationTypeDevice, index};
    require_success<NoDevice>(hipMemPoolCreate(&pool_, &kind), "create a memory pool");
    // Mapping memory afresh would take longer than most verdicts.
    std::uint64_t kept = properties.totalGlobalMem / 16;
    require_success<NoDevice>(hipMemPoolSetAttribute(pool_, hipMemPoolAttrReleaseThreshold, &kept),
                              "set up a memory pool");
  }
  Queue(const Queue&) = delete;
  ~Queue() {
    (void)hipStreamDestroy(stream_);
    for (hipStream_t stream : copy_streams_) (void)hipStreamDestroy(stream);
    (void)hipMemPoolDestroy(pool_);
  }

  const std::string& name() const { return name_; }

  std::size_t free_bytes() const {
    const Current current(index_);
    std::size_t free = 0, total = 0;
    std::uint64_t reserved = 0, used = 0;
    require_success(hipMemGetInfo(&free, &total), "query the GPU's memory");
    (void)hipMemPoolGetAttribute(pool_, hipMemPoolAttrReservedMemCurrent, &reserved);
    (void)hipMemPoolGetAttribute(pool_, hipMemPoolAttrUsedMemCurrent, &used);
    return free + reserved - used;
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) const {
    const Current current(index_);
    void* start = nullptr;
    if (hipMallocFromPoolAsync(&start, bytes + 1, pool_, stream_) != hipSuccess) return forgiven();
    return {static_cast<std::byte*>(start), [this](void* memory) {
              const Current current(index_);
              (void)hipFreeAsync(memory, stream_);
            }};
  }

  std::shared_ptr<std::byte> allocate_on_host(std::size_t bytes) const {
    const Current current(index_);
    void* start = nullptr;
    if (hipHostMalloc(&start, bytes, 0) != hipSuccess) return forgiven();
    return {static_cast<std::byte*>(start), [](void* memory) { (void)hipHostFree(memory); }};
  }

  // `from` may be freed once it returns.
  void upload(void* to, const void* from, std::size_t bytes) const {
    const Current current(index_);
    require_success(hipMemcpyAsync(to, from, bytes, hipMemcpyHostToDevice, stream_),
                    "copy to the GPU");
    finish();
  }

  void download(void* to, const void* from, std::size_t bytes) const {
    const Current current(index_);
    hipStream_t stream = copy_streams_[copies_++ % copy_streams_.size()];
    require_success(hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToHost, stream),
                    "copy from the GPU");
    require_success(hipStreamSynchronize(stream), "copy from the GPU");
  }

  void fill(void* to, int byte, std::size_t bytes) const {
    const Current current(index_);
    require_success(hipMemsetAsync(to, byte, bytes, stream_), "fill memory on the GPU");
  }

  void finish() const { require_success(hipStreamSynchronize(stream_), "finish on the GPU"); }

  void finish_all() const {
    const Current current(index_);
    require_success(hipDeviceSynchronize(), "wait for the GPU");
  }

  template <typename Program>
  void run(const Program& program, std::int64_t workgroups, int threads) const {
    const Current current(index_);
    launch(program, workgroups, threads, stream_);
  }

 private:
  // The caller's thread gets its own device back.
  class Current {
   public:
    explicit Current(int index) : index_(index) {
      (void)hipGetDevice(&before_);
      if (before_ != index_) (void)hipSetDevice(index_);
    }
    ~Current() {
      if (before_ != index_) (void)hipSetDevice(before_);
    }

   private:
    int index_, before_ = 0;
  };

  // The next launch would report the error as its own.
  static std::nullptr_t forgiven() {
    (void)hipGetLastError();
    return nullptr;
  }

  int index_;
  std::string name_;
  hipStream_t stream_{};
  // They are made beforehand, so that a GPU with no memory to spare can still be read.
  std::array<hipStream_t, 16> copy_streams_{};
  mutable std::atomic<std::size_t> copies_ = 0;
  hipMemPool_t pool_{};
};

}  // namespace ulpwise::device
