#include "oracle/sdpa/arguments.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t unbounded = std::int64_t{1} << 48;
constexpr std::int64_t most_sequences = 1 << 22;

std::int64_t window(const Problem& problem, std::string_view key) {
  return problem.has(key) ? std::min(problem.integer(key), unbounded) : unbounded;
}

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

double of_head(const std::optional<Tensor>& view, std::int64_t batch, std::int64_t head,
               double absent) {
  return view ? load(*view, batch * view->strides()[0] + head * view->strides()[1]) : absent;
}

void load_along_keys(const Tensor& view, const Query& query, std::int64_t first,
                     std::span<double> out) {
  const Shape& strides = view.strides();
  load(view,
       query.batch * strides[0] + query.head * strides[1] + query.row * strides[2] +
           first * strides[3],
       strides[3], out);
}

}  // namespace

AttentionArguments::AttentionArguments(const Problem& problem)
    : q_type(problem.tensor("q").type()),
      k_type(problem.tensor("k").type()),
      v_type(problem.tensor("v").type()),
      softcap(problem.has("softcap") ? finite_number(problem, "softcap") : 0),
      lse(problem),
      heads_last_(problem.text("layout") == "bshd"),
      packed_queries_(problem.has("q_offsets")),
      packed_keys_(problem.has("kv_offsets")),
      q_(by_token(problem, "q", packed_queries_)),
      k_(by_token(problem, "k", packed_keys_)),
      v_(by_token(problem, "v", packed_keys_)),
      scale_(finite_number(problem, "scale")),
      bottom_right_(problem.text("align") == "bottom-right"),
      window_left_(window(problem, "window_left")),
      window_right_(window(problem, "window_right")) {
  heads = q_.shape()[1];
  head_size = q_.shape()[3];
  value_size = v_.shape()[3];
  require_within_limit(std::max(head_size, value_size), "the head size");
  const std::int64_t kv_heads = k_.shape()[1];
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

  o_shape = problem.tensor("q").shape();
  o_shape.back() = value_size;
  lse_shape = {q_.shape().begin() + (packed_queries_ ? 1 : 0), q_.shape().end() - 1};
  read_sequences(problem);
  if (problem.has("block_table")) read_pages(problem);
  read_extras(problem);
}

Tensor AttentionArguments::by_token(const Problem& problem, std::string_view name,
                                    bool packed) const {
  require_rank(problem, name, packed ? 3 : 4,
               packed        ? "T,H,D"
               : heads_last_ ? "B,S,H,D"
                             : "B,H,S,D");
  const Tensor& tensor = problem.tensor(name);
  if (!packed) return heads_last_ ? transposed(tensor, 1, 2) : tensor;
  const Shape &shape = tensor.shape(), &strides = tensor.strides();
  return tensor.restrided({1, shape[1], shape[0], shape[2]},
                          {0, strides[1], strides[0], strides[2]});
}

void AttentionArguments::read_sequences(const Problem& problem) {
  const bool paged = problem.has("block_table");
  if (packed_keys_ && (paged || problem.has("kv_lengths"))) {
    refuse("'kv_offsets' cannot go with '{}'", paged ? "block_table" : "kv_lengths");
  }
  std::int64_t batches = q_.shape()[0];
  if (packed_queries_) {
    batches = std::max<std::int64_t>(problem.tensor("q_offsets").size() - 1, 0);
    require_shape(problem, "q_offsets", {batches + 1}, "B+1");
  }
  if (batches > most_sequences) refuse("the batch is {}, over the limit of 2^22", batches);
  if (packed_keys_) require_shape(problem, "kv_offsets", {batches + 1}, "B+1");
  if (paged || problem.has("kv_lengths")) require_shape(problem, "kv_lengths", {batches}, "B");
  std::int64_t room = k_.shape()[2];
  if (paged) {
    require_rank(problem, "block_table", 2, "B,pages");
    const std::int64_t pages = problem.tensor("block_table").shape()[1];
    require_shape(problem, "block_table", {batches, pages}, "B,pages");
    room = element_count({room, pages});
  } else if (!packed_keys_ && k_.shape()[0] != batches) {
    refuse("tensor 'k' has a batch of {}, and the queries one of {}", k_.shape()[0], batches);
  }

  for (std::int64_t batch = 0; batch < batches; ++batch) {
    Sequence sequence{{0, q_.shape()[2]}, {0, room}};
    if (packed_queries_)
      sequence.queries = packed_range(problem, "q_offsets", batch, q_.shape()[2]);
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

void AttentionArguments::read_pages(const Problem& problem) {
  const Tensor& table = block_table_.emplace(row_major(problem.tensor("block_table")));
  for (std::int64_t batch = 0; batch < std::ssize(sequences); ++batch) {
    for (std::int64_t slot = 0; slot * k_.shape()[2] < sequences[batch].keys.count; ++slot) {
      const std::int64_t page = index_at(table, batch * table.shape()[1] + slot);
      if (page >= 0 && page < k_.shape()[0]) continue;
      refuse("block_table[{}, {}] is page {}, and the cache has {} pages", batch, slot, page,
             k_.shape()[0]);
    }
  }
}

void AttentionArguments::read_extras(const Problem& problem) {
  const std::int64_t batches = std::ssize(sequences);
  Shape scores{batches, heads, packed_queries_ ? 0 : q_.shape()[2],
               packed_keys_ ? 0 : k_.shape()[2]};
  if (block_table_) scores[3] *= block_table_->shape()[1];
  for (const Sequence& sequence : sequences) {
    scores[2] = std::max(scores[2], sequence.queries.count);
    scores[3] = std::max(scores[3], sequence.keys.count);
  }
  const auto view = [&](std::string_view name, const Shape& shape, std::string_view axes) {
    return problem.has(name) ? std::optional(broadcast(problem, name, shape, axes)) : std::nullopt;
  };
  bias_ = view("bias", scores, "B,Hq,Sq,Skv");
  mask_ = view("mask", scores, "B,Hq,Sq,Skv");
  view("keep", scores, "B,Hq,Sq,Skv");
  if (problem.has("sinks")) require_shape(problem, "sinks", {heads}, "Hq");
  sinks_ = view("sinks", {batches, heads}, "Hq");
  slopes_ = view("alibi_slopes", {batches, heads}, "B,Hq");
  q_descale_ = view("q_descale", {batches, k_.shape()[1]}, "B,Hkv");
  k_descale_ = view("k_descale", {batches, k_.shape()[1]}, "B,Hkv");
  v_descale_ = view("v_descale", {batches, k_.shape()[1]}, "B,Hkv");
}

std::int64_t AttentionArguments::diagonal(const Query& query) const {
  const Sequence& sequence = sequences[query.batch];
  return query.row + (bottom_right_ ? sequence.keys.count - sequence.queries.count : 0);
}

Range AttentionArguments::band(const Query& query) const {
  const std::int64_t at = diagonal(query);
  return Range::between(at - window_left_, at + window_right_ + 1)
      .within({0, sequences[query.batch].keys.count});
}

bool AttentionArguments::is_mask_edge(const Query& query) const {
  const std::int64_t at = diagonal(query), last = sequences[query.batch].keys.count - 1;
  const auto near_an_end = [&](std::int64_t key) {
    return std::abs(key) <= 1 || std::abs(key - last) <= 1;
  };
  return near_an_end(at - window_left_) || near_an_end(at + window_right_);
}

void AttentionArguments::load_query(const Query& query, std::span<double> out) const {
  const Shape& strides = q_.strides();
  const std::int64_t token = sequences[query.batch].queries.first + query.row;
  load(q_, query.batch * strides[0] + query.head * strides[1] + token * strides[2], strides[3],
       out);
}

std::int64_t AttentionArguments::key_offset(const Tensor& cache, const Query& query,
                                            std::int64_t key) const {
  std::int64_t outer = query.batch;
  if (block_table_) {
    const std::int64_t page_size = cache.shape()[2];
    outer = index_at(*block_table_, query.batch * block_table_->shape()[1] + key / page_size);
    key %= page_size;
  }
  const Shape& strides = cache.strides();
  return outer * strides[0] + query.head / group * strides[1] +
         (sequences[query.batch].keys.first + key) * strides[2];
}

void AttentionArguments::load_key(const Query& query, std::int64_t key,
                                  std::span<double> out) const {
  load(k_, key_offset(k_, query, key), k_.strides()[3], out);
}

void AttentionArguments::load_value(const Query& query, std::int64_t key,
                                    std::span<double> out) const {
  load(v_, key_offset(v_, query, key), v_.strides()[3], out);
}

void AttentionArguments::load_bias(const Query& query, std::int64_t first,
                                   std::span<double> out) const {
  if (bias_) {
    load_along_keys(*bias_, query, first, out);
  } else {
    std::fill(out.begin(), out.end(), 0);
  }
  if (!mask_) return;
  std::vector<double> visible(out.size());
  load_along_keys(*mask_, query, first, visible);
  for (std::size_t j = 0; j < out.size(); ++j) out[j] = visible[j] == 0 ? -infinity : out[j];
}

std::optional<double> AttentionArguments::hiding_bias(const Query& query) const {
  const Range keys = band(query);
  if (sink(query) != -infinity || (keys.count > 0 && !has_bias())) return std::nullopt;
  // Nearly every row is settled by its first few keys.
  std::array<double, 64> bias;
  double largest = -infinity;
  for (std::int64_t first = keys.first; first < keys.end(); first += std::ssize(bias)) {
    const auto some = std::span(bias).first(Range{first, std::ssize(bias)}.within(keys).count);
    load_bias(query, first, some);
    for (const double each : some) {
      if (std::isnan(each)) return std::nullopt;
      largest = std::max(largest, each);
    }
    const bool hides = largest == -infinity ||
                       (bias_ && (is_lowest(largest, bias_->type()) ||
                                  (bytes_per_element(q_type) > 1 && is_lowest(largest, q_type))));
    if (!hides) return std::nullopt;
  }
  return largest;
}

std::array<double, 3> AttentionArguments::score_factors(const Query& query) const {
  return {scale_, of_head(q_descale_, query.batch, query.head / group, 1),
          of_head(k_descale_, query.batch, query.head / group, 1)};
}

double AttentionArguments::value_factor(const Query& query) const {
  return of_head(v_descale_, query.batch, query.head / group, 1);
}

double AttentionArguments::slope(const Query& query) const {
  return of_head(slopes_, query.batch, query.head, 0);
}

double AttentionArguments::sink(const Query& query) const {
  return of_head(sinks_, query.batch, query.head, -infinity);
}

std::int64_t AttentionArguments::lse_index(const Query& query) const {
  const std::int64_t outer = packed_queries_ ? 0 : query.batch;
  return (outer * heads + query.head) * q_.shape()[2] + sequences[query.batch].queries.first +
         query.row;
}

std::int64_t AttentionArguments::o_index(const Query& query) const {
  if (!packed_queries_ && !heads_last_) return lse_index(query) * value_size;
  const std::int64_t first =
      packed_queries_ ? sequences[query.batch].queries.first : query.batch * q_.shape()[2];
  return ((first + query.row) * heads + query.head) * value_size;
}

Query AttentionArguments::query_of(std::string_view output, std::int64_t index) const {
  const std::int64_t tokens = q_.shape()[2];
  if (output == "o") index /= value_size;
  const bool tokens_first = output == "o" && (packed_queries_ || heads_last_);
  Query query{index / heads / tokens, tokens_first ? index % heads : index / tokens % heads,
              tokens_first ? index / heads % tokens : index % tokens};
  if (!packed_queries_) return query;
  const auto holder =
      std::partition_point(sequences.begin(), sequences.end(),
                           [&](const Sequence& s) { return s.queries.end() <= query.row; });
  return {holder - sequences.begin(), query.head, query.row - holder->queries.first};
}

}  // namespace ulpwise
