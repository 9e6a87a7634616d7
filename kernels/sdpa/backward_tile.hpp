// One workgroup's P and dS for 32 queries and 32 keys, and their products with dO, Q and K.
#pragma once

#include "device/matrix_tile.hpp"
#include "kernels/activations.hpp"
#include "kernels/sdpa/backward_arguments.hpp"
#include "kernels/sdpa/query_block.hpp"
#include "kernels/staging.hpp"

namespace ulpwise::device {

// Rows are padded, so that a column is spread over the banks of shared memory.
constexpr int wide_pitch = largest_backward_head + 8;
constexpr int square_pitch = attention_block + 8;

template <typename T>
struct BackwardShared {
  T q[attention_block][wide_pitch], d_o[attention_block][wide_pitch];
  T k[attention_block][wide_pitch], v[attention_block][wide_pitch];
  T p[attention_block][square_pitch], ds[attention_block][square_pitch];
};

// A wave's part of 32 rows of a gradient: every other 16-column tile of its 16 rows.
struct GradientTiles {
  Tile tile[largest_backward_head / (2 * tile_size)] = {};
};

template <typename T, typename Hooks>
class BackwardTile {
 public:
  ULPWISE_DEVICE BackwardTile(const BackwardArguments& a, const Hooks& hooks,
                              BackwardShared<T>& shared)
      : a_(a), hooks_(hooks), shared_(shared) {}

  ULPWISE_DEVICE void stage_queries(const QueryBlock& block) {
    const bool exists = team_.row < block.rows;
    stage(shared_.q, a_.q, a_.head_size, exists, block.batch, block.head, block.first_token);
    stage(shared_.d_o, a_.d_o, a_.value_size, exists, block.batch, block.head, block.first_token);
  }

  ULPWISE_DEVICE void stage_keys(const QueryBlock& block, Index first_key) {
    const bool exists = first_key + team_.row < block.keys;
    const Index head = block.head / a_.group, token = block.key_start + first_key;
    stage(shared_.k, a_.k, a_.head_size, exists, block.batch, head, token);
    stage(shared_.v, a_.v, a_.value_size, exists, block.batch, head, token);
    if (hooks_.does(backward::leave_k_unscaled)) return;
    for (int i = team_.member; i < a_.head_size; i += team_.size)
      shared_.k[team_.row][i] = narrow<T>(widen(shared_.k[team_.row][i]) * (a_.scale * log2_e));
  }

  // What a product with the staged K still lacks.
  ULPWISE_DEVICE float scale_after_k() const {
    return hooks_.does(backward::leave_k_unscaled) ? a_.scale : ln_2;
  }

  // Between two barriers, after the staging.
  ULPWISE_DEVICE void fill(const QueryBlock& block, Index first_key) {
    Tile scores = {}, dp = {};
    multiply_add<T>(scores, {shared_.q[wave_row_], wide_pitch, 1},
                    {shared_.k[wave_column_], 1, wide_pitch}, whole_tiles(a_.head_size));
    multiply_add<T>(dp, {shared_.d_o[wave_row_], wide_pitch, 1},
                    {shared_.v[wave_column_], 1, wide_pitch},
                    whole_tiles(hooks_.index(backward::dp_depth, a_.value_size)));
    ULPWISE_ROLLED
    for (int slot = 0; slot < slots_per_lane(wave_size()); ++slot) {
      const Position at = d_position(lane_layout(), lane_index(), slot);
      fill_element(block, first_key, {wave_row_ + at.row, wave_column_ + at.column},
                   scores.slot[slot], dp.slot[slot]);
    }
  }

  ULPWISE_DEVICE void add_to_dv(GradientTiles& dv) const {
    add(dv, {&shared_.p[0][wave_row_], 1, square_pitch}, shared_.d_o, a_.value_size);
  }
  ULPWISE_DEVICE void add_to_dk(GradientTiles& dk) const {
    add(dk, {&shared_.ds[0][wave_row_], 1, square_pitch}, shared_.q, a_.head_size);
  }
  ULPWISE_DEVICE void add_to_dq(GradientTiles& dq) const {
    add(dq, {shared_.ds[wave_row_], square_pitch, 1}, shared_.k, a_.head_size);
  }

  // Calls visit(sum, row, column) on this lane's elements.
  template <typename Visit>
  ULPWISE_DEVICE void for_each_sum(GradientTiles& sums, Index rows, int width, Visit visit) const {
    for (int t = 0, column = wave_column_; column < width; ++t, column += 2 * tile_size) {
      ULPWISE_ROLLED
      for (int slot = 0; slot < slots_per_lane(wave_size()); ++slot) {
        const Position at = d_position(lane_layout(), lane_index(), slot);
        if (wave_row_ + at.row < rows && column + at.column < width)
          visit(sums.tile[t].slot[slot], wave_row_ + at.row, column + at.column);
      }
    }
  }

 private:
  using Block = T[attention_block][wide_pitch];

  ULPWISE_DEVICE void stage(Block& to, const View& from, int size, bool exists, Index batch,
                            Index head, Index first_token) const {
    const Index start = from.offset(batch, head, first_token + team_.row);
    for (int i = team_.member; i < whole_tiles(size); i += team_.size)
      to[team_.row][i] = exists && i < size ? element<T>(from, start + i * from.stride[3]) : T{};
  }

  ULPWISE_DEVICE void add(GradientTiles& sums, Operand<T> weights, const Block& values,
                          int width) const {
    for (int t = 0, column = wave_column_; column < width; ++t, column += 2 * tile_size)
      multiply_add<T>(sums.tile[t], weights, {&values[0][column], wide_pitch, 1}, attention_block);
  }

  ULPWISE_DEVICE void fill_element(const QueryBlock& block, Index first_key, Position at,
                                   float product, float dp) const {
    shared_.p[at.row][at.column] = shared_.ds[at.row][at.column] = T{};
    if (at.row >= block.rows) return;
    const Index key = first_key + at.column, query = block.first_query + at.row;
    const auto of_pair = [&](const View& view, Index column) {
      return view.offset(block.batch, block.head, query, column);
    };

    // A tile's padding has a product of 0, whose exponential overflows where the LSE is low.
    float score = key < block.keys || hooks_.does(backward::mask_padding) ? -infinity : 0;
    float slope = 1;
    if (block.sees(a_, at.row, key)) {
      score = product * scale_after_k();
      if (a_.softcap != 0) {
        const float bent = tanh_of(score / a_.softcap, hooks_);
        score = a_.softcap * bent;
        if (hooks_.does(backward::softcap_slope)) slope = 1 - bent * bent;
      }
      if (a_.bias) score += load(a_.bias, of_pair(a_.bias, key));
      const auto distance = static_cast<float>(block.first_diagonal + at.row - key);
      score = fmaf(-load_or(0, a_.slopes, a_.slopes.offset(block.batch, block.head)),
                   fabsf(distance), score);
    }
    if (score == -infinity && hooks_.does(Hook::guard_empty)) return;

    const auto of_row = [&](const View& view, Index row) {
      return element<float>(view, view.offset(block.batch, block.head, row));
    };
    const Index token = block.first_token + at.row;
    const float lse = hooks_.value(backward::lse, of_row(a_.lse, token) / a_.lse_factor);
    const float delta = of_row(a_.delta, hooks_.index(backward::delta_row, token));
    const bool is_kept =
        !a_.keep || key >= block.keys ||
        element<std::uint8_t>(a_.keep,
                              of_pair(a_.keep, hooks_.index(backward::keep_column, key))) != 0;
    const float p = fast_exp(score - lse);
    dp = is_kept || !hooks_.does(backward::drop_dp)
             ? hooks_.value(backward::dp, dp) * hooks_.value(backward::rescale, a_.keep_factor)
             : 0;
    const float ds = p * (dp - delta);
    if (a_.dbias && key < block.keys)
      store(a_.dbias, of_pair(a_.dbias, key), hooks_.value(backward::dbias, ds));
    if (is_kept) shared_.p[at.row][at.column] = narrow<T>(hooks_.value(Hook::probability, p));
    shared_.ds[at.row][at.column] = narrow<T>(hooks_.value(backward::ds, ds * slope));
  }

  const BackwardArguments& a_;
  const Hooks& hooks_;
  BackwardShared<T>& shared_;
  const RowTeam team_{};
  const int wave_row_ = wave_index() / 2 * tile_size;
  const int wave_column_ = wave_index() % 2 * tile_size;
};

}  // namespace ulpwise::device
