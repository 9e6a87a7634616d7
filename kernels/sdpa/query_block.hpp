// Where a block of queries lies in its sequence, and which keys it sees.
#pragma once

#include <algorithm>

#include "kernels/sdpa/arguments.hpp"
#include "kernels/tensors/memory.hpp"

namespace ulpwise::device {

struct QueryBlock {
  Index batch, head;
  Index first_query;  // Counted in its sequence.
  Index first_token;  // Counted in q and o.
  int rows;           // Zero or less past the end of a packed sequence.
  Index key_start;    // Of the sequence, in packed k and v.
  Index keys;
  Index first_diagonal;  // The key on the first row's diagonal.

  ULPWISE_DEVICE QueryBlock(const AttentionArguments& a, Index block) {
    const Index blocks_per_head = steps_in(a.queries, attention_block);
    batch = block / blocks_per_head / a.heads;
    head = block / blocks_per_head % a.heads;
    first_query = block % blocks_per_head * attention_block;

    const Index query_start = a.q_offsets ? of_batch(a.q_offsets) : 0;
    const Index queries = a.q_offsets ? of_batch(a.q_offsets, 1) - query_start : a.queries;
    first_token = query_start + first_query;
    rows = queries - first_query < attention_block ? queries - first_query : attention_block;

    key_start = a.kv_offsets ? of_batch(a.kv_offsets) : 0;
    keys = a.kv_offsets ? of_batch(a.kv_offsets, 1) - key_start : a.keys;
    if (a.kv_lengths) keys = of_batch(a.kv_lengths);
    first_diagonal = first_query + (a.bottom_right ? keys - queries : 0);
  }

  ULPWISE_DEVICE Index of_batch(const View& table, Index ahead = 0) const {
    return load_index(table, table.offset(batch + ahead));
  }

  ULPWISE_DEVICE bool sees(const AttentionArguments& a, int row, Index key) const {
    const Index diagonal = first_diagonal + row;
    if (row >= rows || key >= keys) return false;
    if (key < diagonal - a.window_left || key > diagonal + a.window_right) return false;
    return !a.mask ||
           element<std::uint8_t>(a.mask, a.mask.offset(batch, head, first_query + row, key)) != 0;
  }

  struct KeyRange {
    Index begin, end;
  };

  // The keys of one split that any row's window reaches, starting at a whole step.
  ULPWISE_DEVICE KeyRange keys_of_split(const AttentionArguments& a, Index split) const {
    const Index length = steps_in(steps_in(keys, attention_block), a.splits) * attention_block;
    const Index first_seen = std::max(first_diagonal - a.window_left, split * length);
    const Index past_seen = std::min(first_diagonal + rows + a.window_right, keys);
    return {first_seen / attention_block * attention_block,
            std::min(past_seen, (split + 1) * length)};
  }
};

}  // namespace ulpwise::device
