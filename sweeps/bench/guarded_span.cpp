#include "sweeps/bench/guarded_span.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ulpwise {
namespace {

constexpr std::size_t alignment = 16;
constexpr std::size_t margin_bytes = 4096;

std::uint64_t address_of(const std::byte* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace

std::uint8_t poison_byte(Guarding guarding, Type type) {
  if (guarding == Guarding::finite_at_start) return 0x5b;
  return type == Type::e4m3fnuz || type == Type::e5m2fnuz ? 0x80 : 0xff;
}

std::string place_in(const Region& region, std::uint64_t address) {
  if (address < region.start) {
    return fmt::format("{} bytes before the start of '{}'", region.start - address, region.name);
  }
  const std::uint64_t offset = address - region.start;
  if (offset < region.bytes) return fmt::format("byte {} of '{}'", offset, region.name);
  if (offset == region.bytes) return fmt::format("the first byte past '{}'", region.name);
  return fmt::format("{} bytes past the end of '{}'", offset - region.bytes, region.name);
}

GuardedSpan::GuardedSpan(Target& target, std::string name, std::size_t bytes, Guarding guarding,
                         std::uint8_t poison, std::size_t misalignment)
    : target_(&target), name_(std::move(name)), bytes_(bytes), poison_(poison) {
  try {
    memory_ = target.allocate(bytes + misalignment + margin_bytes);
  } catch (const DeviceFault&) {
    throw;
  } catch (const std::exception& error) {
    throw NoRoom(fmt::format("no room for the {} bytes of '{}': {}", bytes, name_, error.what()));
  }
  if (guarding == Guarding::nan_at_end) {
    offset_ = (memory_.bytes - bytes - misalignment) / alignment * alignment;
  }
  offset_ += misalignment;
  for (const Margin& margin : margins()) target.fill(margin.start, poison, margin.bytes);
}

Region GuardedSpan::region() const { return {name_, address_of(data()), bytes_}; }

std::vector<GuardedSpan::Margin> GuardedSpan::margins() const {
  const auto width = [&](std::size_t room) {
    return memory_.margin > 0 ? memory_.margin : std::min(room, margin_bytes);
  };
  const std::size_t before = width(offset_), after = width(memory_.bytes - offset_ - bytes_);
  std::vector<Margin> margins{{data() - before, before}, {data() + bytes_, after}};
  std::erase_if(margins, [](const Margin& margin) { return margin.bytes == 0; });
  return margins;
}

void GuardedSpan::inspect(std::vector<Cause>& trespasses) const {
  for (const Margin& margin : margins()) {
    std::vector<std::uint8_t> got(margin.bytes);
    target_->download(got.data(), margin.start, got.size());
    const auto first = std::find_if(got.begin(), got.end(), [&](auto at) { return at != poison_; });
    if (first == got.end()) continue;
    const std::uint64_t address = address_of(margin.start) + (first - got.begin());
    trespasses.push_back({cause::out_of_bounds_write, "wrote at " + place_in(region(), address)});
  }
}

}  // namespace ulpwise
