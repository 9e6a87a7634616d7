#include "oracle/numbers/spare_blocks.hpp"

#include <bit>
#include <map>

namespace ulpwise {
namespace {

constexpr std::size_t smallest_spare = 1 << 16, most_spare_bytes = 1 << 26;

// A block may be freed after its thread's spares are, as by a static object.
thread_local bool spares_are_gone = false;

struct Spares {
  ~Spares() { spares_are_gone = true; }

  std::multimap<std::size_t, std::unique_ptr<std::byte[]>> blocks;
  std::size_t bytes = 0;
};
thread_local Spares spares;

}  // namespace

SpareBlock take_block(std::size_t bytes) {
  bytes += cache_line;
  if (bytes >= smallest_spare && !spares_are_gone) {
    // In eighths of an octave, so that tiles of nearly one size share their blocks.
    bytes |= std::bit_floor(bytes) / 8 - 1;
    // The one that was freed last may still be in cache.
    if (const auto [first, past] = spares.blocks.equal_range(bytes); first != past) {
      spares.bytes -= bytes;
      return {spares.blocks.extract(std::prev(past)).mapped().release(), {bytes}};
    }
  }
  return {std::make_unique_for_overwrite<std::byte[]>(bytes).release(), {bytes}};
}

void KeepAsSpare::operator()(std::byte* block) const {
  std::unique_ptr<std::byte[]> owned(block);
  if (bytes < smallest_spare || spares_are_gone) return;
  if (spares.bytes + bytes > most_spare_bytes) {
    spares.blocks.clear();
    spares.bytes = 0;
    return;
  }
  spares.bytes += bytes;
  spares.blocks.emplace(bytes, std::move(owned));
}

}  // namespace ulpwise
