#include "cases/sdpa/sequences.hpp"

#include <algorithm>
#include <numeric>

#include "cases/inputs/site.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t most_entries = 1 << 22;

}  // namespace

Sequences::Sequences(const Case& test_case, Side side)
    : longest_(test_case.integer(side == Side::keys ? "seq_kv" : "seq_q")),
      packed_(test_case.includes(side == Side::keys ? "kv_offsets" : "q_offsets")),
      heads_last_(normalised(test_case.text("layout")) == "bshd"),
      offsets_{0} {
  const bool keys = side == Side::keys;
  const bool ragged = packed_ || (keys && test_case.includes("kv_lengths"));
  const std::int64_t batch = test_case.integer("batch");
  if (batch > most_entries) refuse("batch is {}; the limit is 2^22", batch);
  InputSite site{.stream =
                     stream_of(test_case.integer("seed"), keys ? "key counts" : "query counts")};
  for (; site.row < batch; ++site.row) {
    std::int64_t length = longest_;
    if (ragged && site.row > 0 && longest_ > 0) length = 1 + random_below(site, longest_);
    if (ragged && site.row == (keys ? 2 : 3)) length = 0;
    offsets_.push_back(offsets_.back() + length);
  }
  if (keys && test_case.includes("block_table")) deal_pages(test_case);
}

void Sequences::deal_pages(const Case& test_case) {
  page_size_ = test_case.integer("page_size");
  pages_per_sequence_ = ceil_div(longest_, page_size_);
  const std::int64_t slots = count() * pages_per_sequence_;
  if (slots > most_entries) refuse("the case needs {} pages; the limit is 2^22", slots);
  pool_ = test_case.has("pages") ? test_case.integer("pages") : slots + 1;
  if (pool_ <= slots) refuse("pages must be at least {}, one more than the case needs", slots + 1);

  page_of_slot_.resize(slots);
  std::iota(page_of_slot_.begin(), page_of_slot_.end(), 0);
  InputSite site{.stream = stream_of(test_case.integer("seed"), "pages")};
  for (site.row = slots - 1; site.row > 0; --site.row) {
    std::swap(page_of_slot_[site.row], page_of_slot_[random_below(site, site.row + 1)]);
  }
  slot_of_page_.resize(slots);
  for (std::int64_t slot = 0; slot < slots; ++slot) slot_of_page_[page_of_slot_[slot]] = slot;
}

Shape Sequences::shape(std::int64_t heads, std::int64_t width) const {
  if (packed_) return {offsets_.back(), heads, width};
  const std::int64_t blocks = page_size_ > 0 ? pool_ : count();
  const std::int64_t tokens = page_size_ > 0 ? page_size_ : longest_;
  return heads_last_ ? Shape{blocks, tokens, heads, width} : Shape{blocks, heads, tokens, width};
}

std::optional<Token> Sequences::token_at(const Shape& position) const {
  if (packed_) {
    const auto start = std::upper_bound(offsets_.begin(), offsets_.end(), position[0]) - 1;
    return Token{start - offsets_.begin(), position[0] - *start};
  }
  Token token{position[0], position[heads_last_ ? 1 : 2]};
  if (page_size_ > 0) {
    const std::int64_t from_top = pool_ - 1 - position[0];
    if (from_top >= std::ssize(slot_of_page_)) return std::nullopt;
    const std::int64_t slot = slot_of_page_[from_top];
    token = {slot / pages_per_sequence_, slot % pages_per_sequence_ * page_size_ + token.position};
  }
  if (token.position >= length(token.sequence)) return std::nullopt;
  return token;
}

std::int64_t Sequences::length(std::int64_t sequence) const {
  return offsets_[sequence + 1] - offsets_[sequence];
}

std::int64_t Sequences::page(std::int64_t sequence, std::int64_t index) const {
  if (index * page_size_ >= length(sequence)) return 0;
  return pool_ - 1 - page_of_slot_[sequence * pages_per_sequence_ + index];
}

}  // namespace ulpwise
