// The lengths of a case's sequences, and where their tokens are stored: dense, packed or paged.
#pragma once

#include <optional>
#include <vector>

#include "cases/case.hpp"

namespace ulpwise {

struct Token {
  std::int64_t sequence;
  std::int64_t position;
};

// Where lengths vary, sequence 0 is the longest, 2 has no keys, 3 has no queries if they are
// packed, and the seed chooses the rest.
class Sequences {
 public:
  enum class Side { queries, keys };
  Sequences(const Case& test_case, Side side);

  // Of a tensor with `heads` heads of `width` elements.
  Shape shape(std::int64_t heads, std::int64_t width) const;
  int head_axis() const { return !packed_ && heads_last_ ? 2 : 1; }
  // The token at a position of such a tensor; none in an unused slot.
  std::optional<Token> token_at(const Shape& position) const;

  // Whether tokens lie otherwise than in one full block for each sequence.
  bool is_ragged() const {
    return packed_ || page_size_ > 0 || offset(count()) < count() * longest_;
  }
  std::int64_t count() const { return std::ssize(offsets_) - 1; }
  std::int64_t length(std::int64_t sequence) const;
  std::int64_t offset(std::int64_t sequence) const { return offsets_[sequence]; }
  std::int64_t pages_per_sequence() const { return pages_per_sequence_; }
  // Past the sequence's end, a page that holds only poison.
  std::int64_t page(std::int64_t sequence, std::int64_t index) const;

 private:
  void deal_pages(const Case& test_case);

  std::int64_t longest_;
  bool packed_;
  bool heads_last_;
  std::vector<std::int64_t> offsets_;
  std::int64_t page_size_ = 0;  // 0 unless paged.
  std::int64_t pages_per_sequence_ = 0;
  std::int64_t pool_ = 0;
  // Sequences take the highest pages of the pool, counted from its top, in a shuffled order.
  std::vector<std::int64_t> page_of_slot_, slot_of_page_;
};

}  // namespace ulpwise
