#include "bringup/triage/allocations.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ulpwise {
namespace {

constexpr std::size_t most_live = 1 << 20, most_freed = 1 << 16;
// A fault is reported by its page, and memory is mapped in pieces of up to 2 MiB.
constexpr std::uint64_t page = 4096, near = 4 << 20;

std::string size_text(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size >= 1e9   ? fmt::format("{:.1f} GB", size / 1e9)
         : size >= 1e6 ? fmt::format("{:.1f} MB", size / 1e6)
                       : fmt::format("{} bytes", bytes);
}

}  // namespace

void Allocations::add(std::uint64_t start, std::uint64_t bytes) {
  if (live_.size() < most_live || live_.contains(start)) {
    live_[start] = {start, bytes};
  } else {
    overflowed_ = true;
  }
}

void Allocations::add_if_unknown(std::uint64_t start, std::uint64_t bytes) {
  const auto recent =
      freed_.begin() + static_cast<std::ptrdiff_t>(std::min<std::size_t>(freed_.size(), 256));
  if (live_holder(start) != nullptr ||
      std::any_of(freed_.begin(), recent, [&](auto& each) { return each.holds(start); }))
    return;
  add(start, bytes);
}

void Allocations::release(std::uint64_t start) {
  const auto node = live_.extract(start);
  if (!node) return;
  freed_.push_front(node.mapped());
  if (freed_.size() > most_freed) freed_.pop_back();
}

const Allocations::Buffer* Allocations::live_holder(std::uint64_t address) const {
  const auto above = live_.upper_bound(address);
  return above != live_.begin() && std::prev(above)->second.holds(address)
             ? &std::prev(above)->second
             : nullptr;
}

void Allocations::explain(std::uint64_t address, TriageFinding& finding) const {
  const auto named = [](const Buffer& buffer) {
    return fmt::format("allocation at {:#x} ({})", buffer.start, size_text(buffer.bytes));
  };
  if (overflowed_)
    finding.seen.emplace_back(
        "over a million allocations were live, and later ones were not tracked");
  if (const Buffer* holder = live_holder(address)) {
    finding.seen.push_back("the address lies in the live " + named(*holder));
    finding.inferred.emplace_back(
        "the memory is read-only, belongs to another device, or was unmapped without a trace in "
        "the log");
    return;
  }
  const auto freed = std::find_if(freed_.begin(), freed_.end(), [&](const Buffer& buffer) {
    return buffer.holds(address) || buffer.start - address < page;
  });
  if (freed != freed_.end()) {
    finding.seen.push_back(
        fmt::format("no live allocation holds it; the {} did, and was freed", named(*freed)));
    finding.inferred.emplace_back(
        "a use after free: a kernel ran with a pointer that had been freed");
    return;
  }
  finding.seen.emplace_back("no logged allocation holds it");
  const auto above = live_.upper_bound(address);
  const Buffer* below = above == live_.begin() ? nullptr : &std::prev(above)->second;
  const std::uint64_t past = below != nullptr ? address - below->start - below->bytes : UINT64_MAX;
  const std::uint64_t before = above != live_.end() ? above->first - address : UINT64_MAX;
  if (live_.empty()) {
    finding.inferred.emplace_back(
        "the log may lack its allocations: record it from the start, with AMD_LOG_LEVEL=4");
  } else {
    finding.seen.push_back(past <= before
                               ? fmt::format("the nearest is {} away: it is past the end of the {}",
                                             size_text(past), named(*below))
                               : fmt::format("the nearest is {} away: it is before the {}",
                                             size_text(before), named(above->second)));
  }
  if (past < near) finding.inferred.push_back("an overrun of the " + named(*below));
  if (before < near && before < past)
    finding.inferred.push_back("an access before the start of the " + named(above->second));
  if (address < near) finding.inferred.emplace_back("a null pointer, plus an offset");
  if (std::min({past, before, address}) < near) return;
  for (const std::int64_t scale : {1, 2, 4, 8}) {
    for (const std::int64_t sign : {1, -1}) {
      const Buffer* holder = live_holder(address + sign * (scale << 32));
      if (holder == nullptr) continue;
      finding.inferred.push_back(fmt::format(
          "the address {} {}2^32 lies in the live {}, which suggests a wrapped 32-bit {}",
          sign > 0 ? "plus" : "minus", scale > 1 ? fmt::format("{} x ", scale) : "", named(*holder),
          scale > 1 ? "index" : "offset"));
      return;
    }
  }
}

}  // namespace ulpwise
