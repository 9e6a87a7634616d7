#include "oracle/problem/remote.hpp"

#include <ulpwise/error.hpp>

#include "oracle/problem/gpu.hpp"

namespace ulpwise {
namespace gpu {
namespace {

// A copy of this size takes about as long as asking for it.
constexpr std::size_t page_bytes = std::size_t{1} << 18;
// Pinning memory is slow, so up to 1 GiB is kept for the next verdict.
constexpr std::size_t pages_in_slab = 128, most_slabs = 32;

std::byte* pinned_page(Gpu& gpu) {
  Gpu::Spare& spare = gpu.spare();
  const std::scoped_lock lock(spare.mutex);
  if (spare.pages.empty() && spare.slabs.size() < most_slabs) {
    const Buffer slab = spare.slabs.emplace_back(gpu.allocate_on_host(pages_in_slab * page_bytes));
    for (std::size_t i = 0; slab && i < pages_in_slab; ++i)
      spare.pages.push_back(slab.get() + i * page_bytes);
  }
  if (spare.pages.empty()) return nullptr;
  std::byte* page = spare.pages.back();
  spare.pages.pop_back();
  return page;
}

std::unique_ptr<std::byte[]> unfilled(std::size_t bytes) {
  return std::unique_ptr<std::byte[]>(new std::byte[bytes]);
}

}  // namespace

Buffer allocated(const std::shared_ptr<Gpu>& gpu, std::size_t bytes) {
  const auto both =
      std::make_shared<std::pair<std::shared_ptr<Gpu>, Buffer>>(gpu, gpu->allocate(bytes));
  if (!both->second) throw Unfit(too_little_memory);
  return {both, both->second.get()};
}

Remote::Remote(std::shared_ptr<Gpu> gpu, const std::byte* first, std::size_t bytes)
    : gpu_(std::move(gpu)), first_(first), bytes_(bytes), pages_(bytes / page_bytes + 1) {}

Remote::~Remote() { forget(); }

Tensor Remote::attached(std::shared_ptr<Gpu> gpu, Tensor view) {
  const auto [lowest, count] = span_of(view);
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(view.type()));
  view.remote_ =
      std::make_shared<Remote>(std::move(gpu), view.data_ + lowest * bytes, count * bytes);
  return view;
}

Tensor Remote::settled(std::shared_ptr<Gpu> gpu, Tensor view) {
  view = attached(std::move(gpu), std::move(view));
  view.remote_->readers_ = 1;
  return view;
}

const std::byte* Remote::page(std::size_t index) const {
  Page& page = pages_[index];
  if (const std::byte* start = page.start) return start;
  const std::scoped_lock lock(page.mutex);
  if (page.start != nullptr) return page.start;
  std::byte* start = pinned_page(*gpu_);
  if (start == nullptr) start = (page.unpinned = unfilled(page_bytes)).get();
  gpu_->download(start, first_ + index * page_bytes,
                 std::min(page_bytes, bytes_ - index * page_bytes));
  return page.start = start;
}

Remote::Run Remote::run_from(const std::byte* address, std::int64_t stride,
                             std::int64_t count) const {
  const auto offset = static_cast<std::size_t>(address - first_), index = offset / page_bytes;
  const auto before = static_cast<std::int64_t>(offset % page_bytes);
  const std::int64_t room = stride > 0 ? std::int64_t{page_bytes} - 1 - before : before;
  if (room < (count - 1) * std::abs(stride)) count = room / std::abs(stride) + 1;
  if (readers_ > 0) return {page(index) + before, count};
  thread_local const std::unique_ptr<std::byte[]> fresh = unfilled(page_bytes);
  gpu_->finish_all();
  gpu_->download(fresh.get(), first_ + index * page_bytes,
                 std::min(page_bytes, bytes_ - index * page_bytes));
  return {fresh.get() + before, count};
}

std::byte* Remote::copy_of(const std::byte* address) {
  const std::scoped_lock lock(mutex_);
  if (!whole_) whole_ = unfilled(bytes_);
  if (!is_whole_fresh_) {
    gpu_->finish_all();
    gpu_->download(whole_.get(), first_, bytes_);
  }
  is_whole_fresh_ = readers_ > 0;
  return whole_.get() + (address - first_);
}

void Remote::forget() {
  Gpu::Spare& spare = gpu_->spare();
  const std::scoped_lock lock(spare.mutex);
  for (Page& page : pages_) {
    if (page.start != nullptr && !page.unpinned) spare.pages.push_back(page.start);
    page.start = nullptr;
    page.unpinned.reset();
  }
  is_whole_fresh_ = false;
}

Remote::Reading::Reading(const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.remote_) continue;
    if (read_.empty() || read_.back()->gpu_ != tensor.remote_->gpu_)
      tensor.remote_->gpu_->finish_all();
    read_.push_back(tensor.remote_);
  }
  for (const auto& remote : read_) {
    const std::scoped_lock lock(remote->mutex_);
    ++remote->readers_;
  }
}

Remote::Reading::~Reading() {
  for (const auto& remote : read_) {
    const std::scoped_lock lock(remote->mutex_);
    if (--remote->readers_ == 0) remote->forget();
  }
}

std::pair<std::int64_t, std::int64_t> span_of(const Tensor& tensor) {
  if (tensor.size() == 0) return {0, 0};
  std::int64_t lowest = 0, count = 1;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    const std::int64_t reach = (tensor.shape()[dim] - 1) * tensor.strides()[dim];
    lowest += std::min<std::int64_t>(reach, 0);
    count += std::abs(reach);
  }
  return {lowest, count};
}

Tensor packed(const Tensor& tensor) try {
  if (tensor.size() == 0) return {tensor.type(), tensor.shape()};
  const std::shared_ptr<Gpu>& gpu = Remote::of(tensor)->gpu();
  const auto bytes = static_cast<int>(bytes_per_element(tensor.type()));
  const Buffer memory = allocated(gpu, tensor.size() * bytes);
  const Packing packing{Remote::address_of(tensor), memory.get(), tensor.shape(), tensor.strides(),
                        bytes};
  gpu->finish_all();
  gpu->run(&packing);
  gpu->finish();
  return Remote::settled(gpu,
                         Tensor::view(tensor.type(), tensor.shape(), memory.get(), {}, memory));
} catch (const Unfit&) {
  return Tensor::view(tensor.type(), tensor.shape(), tensor.data(), tensor.strides()).clone();
}

Tensor downloaded(const Tensor& tensor) {
  Tensor dense = tensor.is_row_major() ? tensor : packed(tensor);
  if (!dense.is_on_gpu()) return dense;
  Tensor copy(tensor.type(), tensor.shape());
  Gpu& gpu = *Remote::of(dense)->gpu();
  gpu.finish_all();
  gpu.download(copy.data(), Remote::address_of(dense),
               copy.size() * bytes_per_element(copy.type()));
  return copy;
}

Tensor uploaded(const std::shared_ptr<Gpu>& gpu, const Tensor& tensor) {
  if (tensor.is_on_gpu())
    return Remote::of(tensor)->gpu() == gpu ? tensor : uploaded(gpu, tensor.clone());
  const auto [lowest, count] = span_of(tensor);
  if (count > 2 * tensor.size()) return uploaded(gpu, tensor.clone());
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(tensor.type()));
  const Buffer memory = allocated(gpu, count * bytes);
  gpu->upload(memory.get(), tensor.data() + lowest * bytes, count * bytes);
  return Remote::settled(gpu,
                         Tensor::view(tensor.type(), tensor.shape(), memory.get() - lowest * bytes,
                                      tensor.strides(), memory));
}

std::shared_ptr<Gpu> gpu_of(const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.is_on_gpu()) return Remote::of(tensor)->gpu();
  }
  return nullptr;
}

}  // namespace gpu

Tensor view_on(const std::shared_ptr<Gpu>& gpu, Type type, Shape shape, const void* data,
               Shape strides, std::shared_ptr<const void> owner) {
  if (!gpu) throw BadInput("view_on() needs a GPU from open_gpu()");
  return gpu::Remote::attached(
      gpu, Tensor::view(type, std::move(shape), data, std::move(strides), std::move(owner)));
}

}  // namespace ulpwise
