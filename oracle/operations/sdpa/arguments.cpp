#include "oracle/operations/sdpa/arguments.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t most_sequences = 1 << 22;

std::int64_t index_at(const Tensor& tensor, std::int64_t index) {
  return static_cast<std::int64_t>(std::clamp(tensor.at(index), -0x1p62, 0x1p62));
}

Range packed_range(const Problem& problem, std::string_view name, std::int64_t batch,
                   std::int64_t tokens) {
  const std::int64_t first = index_at(problem.tensor(name), batch);
  const std::int64_t end = index_at(problem.tensor(name), batch + 1);
  if (end < first) refuse("'{}' decreases from {} to {} at entry {}", name, first, end, batch + 1);
  if (first < 0 || end > tokens) {
    refuse("'{}' holds {}, outside the {} packed tokens", name, first < 0 ? first : end, tokens);
  }
  return Range::between(first, end);
}

}  // namespace

AttentionArguments::AttentionArguments(const Problem& problem)
    : q_type(problem.tensor("q").type()),
      v_type(problem.tensor("v").type()),
      softcap(problem.has("softcap") ? finite_number(problem, "softcap") : 0),
      lse(problem),
      heads_last_(problem.text("layout") == "bshd"),
      packed_queries_(problem.has("q_offsets")),
      packed_keys_(problem.has("kv_offsets")),
      q_(by_token(problem, "q", packed_queries_)),
      k_(by_token(problem, "k", packed_keys_)) {
  finite_number(problem, "scale");
  heads = q_[1];
  head_size = q_[3];
  value_size = by_token(problem, "v", packed_keys_)[3];
  require_within_limit(std::max(head_size, value_size), "the head size");
  const std::int64_t kv_heads = k_[1];
  if (kv_heads == 0 ? heads != 0 : heads % kv_heads != 0) {
    refuse("the {} heads of 'k' do not divide the {} of 'q'; the layout is {}", kv_heads, heads,
           problem.text("layout"));
  }
  group = std::max<std::int64_t>(heads / std::max<std::int64_t>(kv_heads, 1), 1);
  Shape like_k = problem.tensor("k").shape();
  like_k.back() = head_size;
  require_shape(problem, "k", like_k, "D as in q");
  like_k.back() = value_size;
  require_shape(problem, "v", like_k, "as k, with Dv for D");
  read_sequences(problem);
  if (problem.has("block_table")) check_pages(problem);
  check_extras(problem);
}

Shape AttentionArguments::by_token(const Problem& problem, std::string_view name,
                                   bool packed) const {
  require_rank(problem, name, packed ? 3 : 4,
               packed        ? "T,H,D"
               : heads_last_ ? "B,S,H,D"
                             : "B,H,S,D");
  Shape shape = problem.tensor(name).shape();
  if (packed) shape.insert(shape.begin(), 1);
  if (packed || heads_last_) std::swap(shape[1], shape[2]);
  return shape;
}

void AttentionArguments::read_sequences(const Problem& problem) {
  const bool paged = problem.has("block_table");
  if (packed_keys_ && (paged || problem.has("kv_lengths"))) {
    refuse("'kv_offsets' cannot go with '{}'", paged ? "block_table" : "kv_lengths");
  }
  std::int64_t batches = q_[0];
  if (packed_queries_) {
    batches = std::max<std::int64_t>(problem.tensor("q_offsets").size() - 1, 0);
    require_shape(problem, "q_offsets", {batches + 1}, "B+1");
  }
  if (batches > most_sequences) refuse("the batch is {}, over the limit of 2^22", batches);
  if (packed_keys_) require_shape(problem, "kv_offsets", {batches + 1}, "B+1");
  if (paged || problem.has("kv_lengths")) require_shape(problem, "kv_lengths", {batches}, "B");
  std::int64_t room = k_[2];
  if (paged) {
    require_rank(problem, "block_table", 2, "B,pages");
    const std::int64_t pages = problem.tensor("block_table").shape()[1];
    require_shape(problem, "block_table", {batches, pages}, "B,pages");
    room = element_count({room, pages});
  } else if (!packed_keys_ && k_[0] != batches) {
    refuse("tensor 'k' has a batch of {}, and the queries one of {}", k_[0], batches);
  }

  for (std::int64_t batch = 0; batch < batches; ++batch) {
    Sequence sequence{{0, q_[2]}, {0, room}};
    if (packed_queries_) sequence.queries = packed_range(problem, "q_offsets", batch, q_[2]);
    if (packed_keys_) sequence.keys = packed_range(problem, "kv_offsets", batch, room);
    if (problem.has("kv_lengths"))
      sequence.keys.count = index_at(problem.tensor("kv_lengths"), batch);
    if (sequence.keys.count < 0 || sequence.keys.count > room) {
      refuse("kv_lengths[{}] is {}, outside 0 to {}", batch, sequence.keys.count, room);
    }
    require_within_limit(sequence.keys.count, "the number of keys");
    sequences.push_back(sequence);
  }
}

void AttentionArguments::check_pages(const Problem& problem) const {
  const Tensor table = row_major(problem.tensor("block_table"));
  for (std::int64_t batch = 0; batch < std::ssize(sequences); ++batch) {
    for (std::int64_t slot = 0; slot * k_[2] < sequences[batch].keys.count; ++slot) {
      const std::int64_t page = index_at(table, batch * table.shape()[1] + slot);
      if (page >= 0 && page < k_[0]) continue;
      refuse("block_table[{}, {}] is page {}, and the cache has {} pages", batch, slot, page,
             k_[0]);
    }
  }
}

void AttentionArguments::check_extras(const Problem& problem) const {
  const std::int64_t batches = std::ssize(sequences);
  Shape scores{batches, heads, packed_queries_ ? 0 : q_[2], packed_keys_ ? 0 : k_[2]};
  if (problem.has("block_table")) scores[3] *= problem.tensor("block_table").shape()[1];
  for (const Sequence& sequence : sequences) {
    scores[2] = std::max(scores[2], sequence.queries.count);
    scores[3] = std::max(scores[3], sequence.keys.count);
  }
  const auto require_broadcast = [&](std::initializer_list<std::string_view> names,
                                     const Shape& shape, std::string_view axes) {
    for (const std::string_view name : names) {
      if (problem.has(name)) broadcast(problem, name, shape, axes);
    }
  };
  require_broadcast({"bias", "mask", "keep"}, scores, "B,Hq,Sq,Skv");
  if (problem.has("sinks")) require_shape(problem, "sinks", {heads}, "Hq");
  require_broadcast({"alibi_slopes"}, {batches, heads}, "B,Hq");
  require_broadcast({"q_descale", "k_descale", "v_descale"}, {batches, k_[1]}, "B,Hkv");
}

}  // namespace ulpwise
