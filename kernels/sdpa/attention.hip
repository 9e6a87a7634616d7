// Tiled attention with an online softmax. A workgroup takes 32 queries, and steps along the keys 32
// at a time: S = Q K^T on the matrix tile, P from S row by row, then O += P V on the matrix tile.
//
// Contract: the default. P is rounded once to the input type, the denominator is summed before that
// rounding, and all else is fp32.
#include "device/matrix_tile.hpp"
#include "kernels/activations.hpp"
#include "kernels/faults/planted_hooks.hpp"
#include "kernels/sdpa/merge.hpp"
#include "kernels/sdpa/row_softmax.hpp"

namespace ulpwise::device {
namespace {

constexpr int step = attention_block;
// Rows are padded, so that a column is spread over the banks of shared memory.
constexpr int head_pitch = largest_head + 8;
constexpr int step_pitch = step + 8;
// A wave holds every other 16-column tile of its 16 rows of O.
constexpr int output_tiles = largest_head / (2 * tile_size);

template <typename T>
struct AttentionShared {
  T q[step][head_pitch];
  T kv[step][head_pitch];  // K, and then V in its place.
  T p[step][step_pitch];
  float scores[step][step + 1];
  float row_factor[step];
};

// One thread's part in one split of one block of queries.
template <typename T, typename Hooks>
class BlockAttention {
 public:
  ULPWISE_DEVICE BlockAttention(const AttentionArguments& a, const Hooks& hooks,
                                AttentionShared<T>& shared, const QueryBlock& block)
      : a_(a), hooks_(hooks), shared_(shared), block_(block), softmax_(a, hooks) {
    block_.keys = hooks.index(Hook::length, block.keys);
  }

  ULPWISE_DEVICE void run(Index split) {
    const auto [begin, end] = block_.keys_of_split(a_, split);
    if (begin >= end && !hooks_.does(Hook::write_empty_split)) return;

    Tile o[output_tiles] = {};
    stage_queries();
    for (Index first_key = begin; first_key < end; first_key += step) {
      stage_keys(a_.k, a_.head_size, first_key, block_.keys);
      barrier();
      multiply_scores();
      barrier();
      stage_keys(a_.v, a_.value_size, first_key, hooks_.index(Hook::value_rows, block_.keys));
      weigh_scores(first_key);
      barrier();
      accumulate_values(o);
      barrier();
    }
    normalise_rows(split);
    barrier();
    store_output(o, split);
    barrier();
  }

 private:
  ULPWISE_DEVICE void stage_queries() {
    const SourceRow row{a_.q.offset(block_.batch, block_.head, block_.first_token + team_.row),
                        a_.q.stride[3], team_.row < block_.rows ? a_.head_size : 0};
    stage_row(shared_.q[team_.row], whole_tiles(a_.head_size), a_.q, row, team_, hooks_,
              Hook::query);
  }

  // Slots past the sequence may hold NaN, which a weight of 0 would not hide, so none is read.
  ULPWISE_DEVICE void stage_keys(const View& from, int size, Index first_key, Index keys) {
    const Index key = first_key + team_.row;
    SourceRow row{from.offset(block_.batch, kv_head_, block_.key_start + key), from.stride[3],
                  key < keys ? size : 0};
    if (a_.block_table && key < keys) {
      const Index page =
          load_index(a_.block_table, a_.block_table.offset(block_.batch, key / a_.keys));
      row.start = hooks_.index(Hook::page_offset, from.offset(page)) +
                  from.offset(0, kv_head_, key % a_.keys);
    }
    stage_row(shared_.kv[team_.row], whole_tiles(size), from, row, team_, hooks_, Hook::operand);
  }

  // 1 for a slot past the sequence, whose scale is not read either.
  ULPWISE_DEVICE float token_scale(const View& scales, Index key) const {
    if (!scales || key >= block_.keys) return 1;
    if (!a_.block_table)
      return load(scales, scales.offset(block_.batch, kv_head_, block_.key_start + key));
    const Index page =
        load_index(a_.block_table, a_.block_table.offset(block_.batch, key / a_.keys));
    return load(scales, scales.offset(page, kv_head_, key % a_.keys));
  }

  ULPWISE_DEVICE void multiply_scores() {
    Tile scores = {};
    multiply_add<T>(scores, {shared_.q[wave_row_], head_pitch, 1},
                    {shared_.kv[wave_column_], 1, head_pitch}, whole_tiles(a_.head_size));
    for_each_element(scores, [&](float score, Position at) {
      shared_.scores[wave_row_ + at.row][wave_column_ + at.column] =
          hooks_.value(Hook::score, score);
    });
  }

  // Scaled, then capped, then biased.
  ULPWISE_DEVICE float finished_score(float score, Index key) const {
    score *= scale_ * token_scale(a_.k_scale, key);
    if (a_.softcap != 0) score = a_.softcap * tanh_of(score / a_.softcap, hooks_);
    if (a_.bias) {
      const Index query = block_.first_query + team_.row;
      score += load(a_.bias, a_.bias.offset(block_.batch, block_.head, query,
                                            hooks_.index(Hook::bias_column, key)));
    }
    if (a_.slopes) {
      const auto distance = static_cast<float>(block_.first_diagonal + team_.row - key);
      score = fmaf(-slope_, fabsf(distance), score);
    }
    return score;
  }

  ULPWISE_DEVICE void weigh_scores(Index first_key) {
    float* scores = shared_.scores[team_.row];
    float max = -infinity;
    for (int j = team_.member; j < step; j += team_.size) {
      if (!block_.sees(a_, team_.row, first_key + j)) {
        scores[j] = softmax_.masked_score();
      } else if (a_.fused_scale == 0) {
        scores[j] = finished_score(scores[j], first_key + j);
      }
      max = fmaxf(max, scores[j]);
    }
    const float rescale = softmax_.raise_max(max_across(team_.size, max));
    if (team_.member == 0) shared_.row_factor[team_.row] = hooks_.value(Hook::rescale, rescale);
    for (int j = team_.member; j < step; j += team_.size) {
      const float p = hooks_.value(Hook::probability, softmax_.add(scores[j]));
      shared_.p[team_.row][j] =
          is_dropped(first_key + j) ? T{} : narrow<T>(p * token_scale(a_.v_scale, first_key + j));
    }
  }

  ULPWISE_DEVICE bool is_dropped(Index key) const {
    if (!a_.keep || team_.row >= block_.rows || key >= block_.keys) return false;
    const Index query = block_.first_query + team_.row;
    return element<std::uint8_t>(a_.keep, a_.keep.offset(block_.batch, block_.head, query, key)) ==
           0;
  }

  // Calls visit(tile, first column) on this wave's tiles of O.
  template <typename Visit>
  ULPWISE_DEVICE void for_each_tile(Tile (&o)[output_tiles], Visit visit) const {
    for (int t = 0, column = wave_column_; column < a_.value_size; ++t, column += 2 * tile_size) {
      visit(o[t], column);
    }
  }

  ULPWISE_DEVICE void accumulate_values(Tile (&o)[output_tiles]) {
    for_each_tile(o, [&](Tile& tile, int column) {
      for_each_element(tile, [&](float& sum, Position at) {
        sum = hooks_.value(Hook::accumulator, sum) * shared_.row_factor[wave_row_ + at.row];
      });
      multiply_add<T>(tile, {shared_.p[wave_row_], step_pitch, 1},
                      {&shared_.kv[0][column], head_pitch, 1}, step);
    });
  }

  ULPWISE_DEVICE void normalise_rows(Index split) {
    const bool has_sink = split == 0 || !hooks_.does(Hook::count_sink_once);
    const float sink = has_sink ? of_head(a_.sinks, block_.head, -infinity) : -infinity;
    const float factor = softmax_.finish(team_, sink);
    if (team_.member != 0 || team_.row >= block_.rows) return;
    shared_.row_factor[team_.row] = factor * of_head(a_.v_descale, kv_head_, 1) * a_.keep_factor;
    if (a_.lse_parts) {
      element<float>(a_.lse_parts, part_offset(a_.lse_parts, split, team_.row, 0)) = softmax_.lse();
    } else {
      store_lse(a_, block_, team_.row, softmax_.lse());
    }
  }

  ULPWISE_DEVICE void store_output(Tile (&o)[output_tiles], Index split) {
    const View& to = a_.o_parts ? a_.o_parts : a_.o;
    for_each_tile(o, [&](Tile& tile, int column) {
      for_each_element(tile, [&](float sum, Position at) {
        const int row = wave_row_ + at.row;
        if (row >= block_.rows || column + at.column >= a_.value_size) return;
        const float factor = shared_.row_factor[row];
        store(to, part_offset(to, split, row, column + at.column),
              hooks_.value(a_.o_parts ? Hook::partial : Hook::output,
                           factor == 0 ? 0 : sum * factor));
      });
    });
  }

  ULPWISE_DEVICE Index part_offset(const View& view, Index split, int row, int column) const {
    return view.offset(block_.batch, block_.head * a_.splits + split, block_.first_token + row,
                       column);
  }

  ULPWISE_DEVICE float of_head(const View& view, Index head, float absent) const {
    return load_or(absent, view, view.offset(block_.batch, head));
  }

  const AttentionArguments& a_;
  const Hooks& hooks_;
  AttentionShared<T>& shared_;
  QueryBlock block_;
  RowSoftmax<Hooks> softmax_;
  const RowTeam team_{};
  const int wave_row_ = wave_index() / 2 * tile_size;
  const int wave_column_ = wave_index() % 2 * tile_size;
  const Index kv_head_ = hooks_.index(Hook::head, block_.head) / a_.group;
  const float scale_ =
      a_.scale * of_head(a_.q_descale, kv_head_, 1) * of_head(a_.k_descale, kv_head_, 1);
  const float slope_ = of_head(a_.slopes, hooks_.index(Hook::slope, block_.head), 0);
};

template <typename T, typename Hooks>
struct Attention {
  using Shared = AttentionShared<T>;

  AttentionArguments a;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    const Index items = a.query_blocks() * a.splits;
    for (Index item = workgroup_index(); item < items; item += workgroup_count()) {
      const QueryBlock block(a, item / a.splits);
      if (block.rows > 0) BlockAttention<T, Hooks>(a, hooks, shared, block).run(item % a.splits);
    }
  }
};

}  // namespace

void launch_attention(const AttentionArguments& arguments, Index workgroups, const Machine& machine,
                      const Defect& defect, void* stream) {
  const int threads = waves_per_block * machine.wave_size;
  with_hooks(defect, [&](auto hooks) {
    using Hooks = decltype(hooks);
    if (arguments.q.type == Type::fp16) {
      launch(Attention<Fp16, Hooks>{arguments, hooks}, workgroups, threads, stream);
    } else {
      launch(Attention<Bf16, Hooks>{arguments, hooks}, workgroups, threads, stream);
    }
    if (arguments.o_parts) {
      launch(MergeSplits<Hooks>{arguments, hooks}, arguments.query_blocks(), threads, stream);
    }
  });
}

}  // namespace ulpwise::device
