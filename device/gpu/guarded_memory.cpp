#include "device/gpu/guarded_memory.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <thread>

#include "device/gpu/mapping.hpp"
#include "device/gpu/runtime.hpp"

namespace ulpwise::device {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t largest_kept = std::size_t{128} << 20, most_idle = 4 * largest_kept;
constexpr std::size_t plain_margin = std::size_t{64} << 10;

// A failed call stays the runtime's last error, and the next launch would be blamed for it.
void forget_error() { (void)hipGetLastError(); }

bool takes_stores(std::byte* address) {
  constexpr std::uint8_t mark = 0xa5;
  std::array<std::uint8_t, 256> seen{};
  require_success(hipMemset(address, mark, seen.size()), "fill a new mapping");
  require_success(hipMemcpy(seen.data(), address, seen.size(), hipMemcpyDeviceToHost),
                  "read a new mapping");
  return std::ranges::count(seen, mark) == std::ssize(seen);
}

// On gfx1201 with ROCm 7.2.1, a fresh mapping has read as zeros and lost its stores for about
// 2 ms. Work on the queue did not close that window, and only time did.
void wait_until_usable(const GuardedMemory& mapping) {
#if defined(__HIP__)
  std::this_thread::sleep_for(4ms);
#endif
  std::byte* start = mapping.start.get();
  for (auto pause = 4ms; !takes_stores(start) || !takes_stores(start + mapping.bytes - 256);
       pause *= 2) {
    if (pause > 1s) throw std::runtime_error("stores to a new mapping were still lost after 1 s");
    std::this_thread::sleep_for(pause);
  }
}

GuardedMemory allocate_plain(std::size_t bytes) {
  void* address = nullptr;
  const hipError_t status = hipMalloc(&address, bytes + 2 * plain_margin);
  forget_error();
  require_success(status, "allocate on the GPU");
  const std::shared_ptr<void> whole(address, [](void* start) { (void)hipFree(start); });
  return {{whole, static_cast<std::byte*>(address) + plain_margin}, bytes, plain_margin};
}

}  // namespace

GuardedAllocator::GuardedAllocator(int device) : device_(device) {
  try {
    const std::size_t page = mapping_granularity(device);
    map_between_guards(device, page, page);
    page_ = page;
  } catch (const std::runtime_error&) {
    forget_error();
  }
}

void GuardedAllocator::Idle::keep(const GuardedMemory& mapping) {
  if (mapping.bytes > largest_kept) return;
  mappings.push_back(mapping);
  for (bytes += mapping.bytes; bytes > most_idle; mappings.pop_front())
    bytes -= mappings.front().bytes;
}

GuardedMemory GuardedAllocator::take_mapping(std::size_t bytes) {
  const auto used = std::ranges::find(idle_->mappings, bytes, &GuardedMemory::bytes);
  if (used != idle_->mappings.end()) {
    GuardedMemory mapping = *used;
    idle_->mappings.erase(used);
    idle_->bytes -= bytes;
    return mapping;
  }
  try {
    GuardedMemory mapping = map_between_guards(device_, bytes, page_);
    wait_until_usable(mapping);
    return mapping;
  } catch (const std::runtime_error&) {
    forget_error();
    if (idle_->mappings.empty()) throw;
  }
  *idle_ = {};
  return take_mapping(bytes);
}

GuardedMemory GuardedAllocator::allocate(std::size_t bytes) {
  if (!has_guards()) return allocate_plain(bytes);
  // Few sizes, so that a used mapping often fits.
  const std::size_t pages = std::max<std::size_t>(1, (bytes + page_ - 1) / page_);
  const GuardedMemory mapping =
      take_mapping(page_ * (bytes > largest_kept ? pages : std::bit_ceil(pages)));
  return {{mapping.start.get(), [idle = idle_, mapping](std::byte*) { idle->keep(mapping); }},
          mapping.bytes};
}

}  // namespace ulpwise::device
