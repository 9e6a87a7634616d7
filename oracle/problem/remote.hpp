// The memory of a tensor that is on a GPU. The CPU copies the pages that it reads, and no others.
#pragma once

#include <ulpwise/gpu.hpp>
#include <ulpwise/problem.hpp>

#include <atomic>
#include <mutex>

namespace ulpwise::gpu {

class Remote {
 public:
  Remote(std::shared_ptr<Gpu> gpu, const std::byte* first, std::size_t bytes);
  Remote(const Remote&) = delete;
  ~Remote();

  // `view` has a device pointer.
  static Tensor attached(std::shared_ptr<Gpu> gpu, Tensor view);
  // For memory that is written, and that nothing will write again.
  static Tensor settled(std::shared_ptr<Gpu> gpu, Tensor view);
  // Null for a tensor on the host.
  static const Remote* of(const Tensor& tensor) { return tensor.remote_.get(); }
  static std::byte* address_of(const Tensor& tensor) { return tensor.data_; }
  const std::shared_ptr<Gpu>& gpu() const { return gpu_; }

  // The first of `count` elements that are `stride` bytes apart, or more of them, on the host. They
  // last until this thread's next call.
  struct Run {
    const std::byte* start;
    std::int64_t count;
  };
  Run run_from(const std::byte* address, std::int64_t stride, std::int64_t count) const;
  // That place in a copy of it all.
  std::byte* copy_of(const std::byte* address);

  // While one lives, these tensors must not change, and their pages are kept. At other times each
  // read waits for the GPU and copies afresh.
  class Reading {
   public:
    explicit Reading(const Tensors& tensors);
    Reading(const Reading&) = delete;
    ~Reading();

   private:
    std::vector<std::shared_ptr<Remote>> read_;
  };

 private:
  struct Page {
    std::atomic<std::byte*> start = nullptr;
    std::mutex mutex;
    std::unique_ptr<std::byte[]> unpinned;
  };
  const std::byte* page(std::size_t index) const;
  void forget();

  std::shared_ptr<Gpu> gpu_;
  const std::byte* first_;
  std::size_t bytes_;
  mutable std::vector<Page> pages_;
  std::mutex mutex_;
  std::atomic<int> readers_ = 0;
  std::unique_ptr<std::byte[]> whole_;
  bool is_whole_fresh_ = false;
};

// The lowest offset that a tensor reaches, and the number from there to the highest, in elements.
std::pair<std::int64_t, std::int64_t> span_of(const Tensor& tensor);
// Row-major copies of a tensor that is on a GPU: there, if it is not row-major; and on the host.
Tensor packed(const Tensor& tensor);
Tensor downloaded(const Tensor& tensor);
// The tensor itself if it is on that GPU, and otherwise a copy that is. Throws Unfit.
Tensor uploaded(const std::shared_ptr<Gpu>& gpu, const Tensor& tensor);
// That of the first which is on one, or null.
std::shared_ptr<Gpu> gpu_of(const Tensors& tensors);

}  // namespace ulpwise::gpu
