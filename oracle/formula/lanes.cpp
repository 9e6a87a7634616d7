#include "oracle/formula/lanes.hpp"

#include <numbers>

#include "device/vectorised.hpp"
#include "oracle/formula/functions.hpp"
#include "oracle/numbers/scrambled.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t drawn_in_task = 1 << 16;  // Elements.
constexpr std::size_t table_rows = 1024;
using DrawTable = std::array<double, table_rows + drawn_lanes>;
// Wider than any budget that holds anything, and finite, so that a weight of zero still wins.
constexpr double widest_lane = 1e140;
// An error of at most B that may have one sign everywhere is drawn with a sigma of this times B. No
// limit is under 8 spreads, so that admits 2 B.
constexpr double share_of_bound = 0.25;
// A remainder is taken at 6 sigma. One that is quadratic averages a 36th of that, with one sign.
constexpr double mean_of_remainder = 1 / (usual_sigmas * usual_sigmas);

constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63;

// Uniform, as one rounding is, with a variance of 1. With draws of only 1 and -1, two equal terms
// would cancel in every lane somewhere in a large tensor.
constexpr DrawTable draw_table = [] {
  DrawTable table{};
  for (std::size_t i = 0; i < table.size(); ++i)
    table[i] = static_cast<double>(scrambled(i + 1) >> 11) * 0x1p-53 * std::numbers::sqrt3;
  return table;
}();

// Each element gets its weight times the draws that its bits name. Without `bits`, all get those of
// `same`. These are held as doubles.
struct Stream {
  Array weights, bits;
  std::uint64_t same = 0;
};

// Each element's lanes, where they lie.
class LaneRows {
 public:
  LaneRows(const Box& box, AxisSet axes, const Array& lanes)
      : lanes_(lanes.strides[lane_axis] == 1 ? lanes : box.dense(lanes, lanes.axes)),
        offsets_(box.offsets(axes, lanes_.strides)),
        last_(box.size(axes) - 1) {}

  double* operator[](std::int64_t i) const {
    return lanes_.data + static_cast<std::int64_t>(offsets_.data[i]);
  }
  // The same, for one who reads them in order. Stores are seldom in cache.
  double* next(std::int64_t i) const {
    const double* ahead = (*this)[std::min(i + 8, last_)];
    for (std::int64_t lane = 0; lane < drawn_lanes; lane += 8) __builtin_prefetch(ahead + lane);
    return (*this)[i];
  }

 private:
  Array lanes_, offsets_;
  std::int64_t last_;
};

// Each element gets its weight times these.
struct Earlier {
  Array weights;
  LaneRows lanes;
};

ULPWISE_VECTORISED void write_bits(std::span<const double> ids, std::uint64_t salt, double* bits) {
#pragma omp simd
  for (std::size_t i = 0; i < ids.size(); ++i)
    bits[i] =
        std::bit_cast<double>(scrambled(scrambled(std::bit_cast<std::uint64_t>(ids[i])) + salt));
}

Stream stream_of(const Box& box, const Array& weights, const Array& ids, std::uint64_t salt) {
  if (!ids) return {weights, {}, scrambled(scrambled(0) + salt)};
  const Array bits = box.make(ids.axes);
  write_bits(std::span(box.dense(ids, ids.axes).data, box.size(ids.axes)), salt, bits.data);
  return {weights, bits};
}

// The bits choose a window of the table, and a sign for each lane.
ULPWISE_VECTORISED void add_draws(std::span<const Earlier> earlier, std::span<const Stream> streams,
                                  const double* values, Range elements, std::int64_t width,
                                  const LaneRows& into) {
  for (std::int64_t i = elements.first; i < elements.end(); ++i) {
    double* out = into.next(i);
    std::array<double, drawn_lanes> sums{};
    std::fill(out + drawn_lanes, out + width, 0);
    for (const Earlier& each : earlier) {
      const double weight = each.weights.data[i];
      if (weight == 0) continue;
      const double* lanes = each.lanes.next(i);
#pragma omp simd
      for (std::int64_t lane = 0; lane < drawn_lanes; ++lane)
        sums[lane] += influence(weight, lanes[lane]);
#pragma omp simd
      for (std::int64_t lane = drawn_lanes; lane < width; ++lane)
        out[lane] += influence(weight, lanes[lane]);
    }
    for (const Stream& stream : streams) {
      const double weight = stream.weights.data[i];
      if (weight == 0) continue;
      const auto bits =
          stream.bits ? std::bit_cast<std::uint64_t>(stream.bits.data[i]) : stream.same;
      const double* sizes = draw_table.data() + (bits >> 40) % table_rows;
#pragma omp simd
      for (std::uint64_t lane = 0; lane < drawn_lanes; ++lane) {
        const auto size = std::bit_cast<std::uint64_t>(sizes[lane]);
        sums[lane] += weight * std::bit_cast<double>(size | (bits << (63 - lane) & sign_bit));
      }
    }
    // NaN and infinities are matched, and have no error to pass on.
    const double most = std::abs(values[i]) < infinity ? widest_lane : 0;
#pragma omp simd
    for (std::int64_t lane = 0; lane < drawn_lanes; ++lane)
      out[lane] = std::abs(sums[lane]) < most ? sums[lane] : most;
#pragma omp simd
    for (std::int64_t lane = drawn_lanes; lane < width; ++lane)
      out[lane] = std::abs(out[lane]) < most ? out[lane] : 0;
  }
}

ULPWISE_VECTORISED void write_spreads(const LaneRows& rows, std::span<double> spreads) {
  const auto mean_square = [](const double* lanes, double scale) {
    std::array<double, 8> sums{};
    ULPWISE_WHOLE_ROW
    for (std::size_t first = 0; first < drawn_lanes; first += sums.size()) {
#pragma omp simd
      for (std::size_t j = 0; j < sums.size(); ++j)
        sums[j] += (lanes[first + j] * scale) * (lanes[first + j] * scale);
    }
    return (((sums[0] + sums[4]) + (sums[2] + sums[6])) +
            ((sums[1] + sums[5]) + (sums[3] + sums[7]))) /
           drawn_lanes;
  };
  for (std::int64_t i = 0; i < std::ssize(spreads); ++i) {
    constexpr double raise = 0x1p600;  // For squares that underflow.
    const double rms = std::sqrt(mean_square(rows.next(i), 1));
    spreads[i] = rms < 0x1p-480          ? std::sqrt(mean_square(rows[i], raise)) / raise
                 : rms < widest_lane / 8 ? rms
                                         : infinity;
  }
}

// Each element's row-major index along those axes of the whole.
Array serials(const Box& box, const Box& whole, AxisSet axes) {
  const Order order = order_of(axes);
  Array sum = scalar(0);
  double stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    sum = box.plus(sum, box.times(box.positions(*axis), scalar(stride)));
    stride *= static_cast<double>(whole.count[*axis]);
  }
  return sum;
}

// The parts of one source's draws. Nearly equal values round alike or not, as they happen to fall,
// so a rounding has a part of its own and one that its value names, in any step.
void add_streams(std::vector<Stream>& streams, const Box& box, const Box& whole, const Share& share,
                 std::uint64_t seed) {
  enum Salt : std::uint64_t { of_values, toward_zero, of_bias };
  const Source& source = *share.source;
  const auto add = [&](const Array& weights, const Array& ids, std::uint64_t salt) {
    streams.push_back(stream_of(box, weights, ids, salt));
  };
  if (share.source == known_source())
    return add(box.times(share.factor, scalar(share_of_bound)), {}, toward_zero);
  const std::uint64_t own = scrambled(scrambled(seed) + source.origin);
  const Array& like = source.alike ? source.alike : source.key;
  const auto scaled = [&](const Array& factor, const Array& part, double weight) {
    return box.times(factor, box.times(part, scalar(weight)));
  };
  const auto with_sign_of = [&](const Array& x) {
    return box.map(share.factor, x,
                   [](double factor, double y) { return y < 0 ? -factor : factor; });
  };
  const auto name_of_value = [bits = source.alike ? 52 : source.key_bits](double x) {
    return std::bit_cast<double>(key_of(x, bits));
  };
  const Array places = serials(box, whole, source.varies);
  if (source.sigma) {
    add(scaled(share.factor, source.sigma, 0.8), places, own);
    add(scaled(with_sign_of(like), source.sigma, 0.6), box.map(like, name_of_value),
        scrambled(of_values + (source.key_bits << 2)));
  }
  if (!source.bias && source.bias_group == 0) return;
  const Array as_gain = with_sign_of(source.key);
  if (source.bias) {
    const double one_sided = source.is_remainder ? mean_of_remainder : 1;
    add(scaled(share.factor, source.bias, share_of_bound), places, own + 1);
    add(scaled(as_gain, source.bias, share_of_bound * one_sided), {},
        source.is_remainder ? own + 2 : toward_zero);
  }
  if (source.bias_group != 0 && source.correlated) {
    add(scaled(as_gain, source.correlated, share_of_bound), {},
        source.bias_group == Source::of_sum ? own + 3
                                            : scrambled(of_bias + (source.bias_group << 2)));
  }
}

}  // namespace

Array drawn(const Box& box, const Box& whole, AxisSet axes, const Array& value,
            const Errors& errors, std::uint64_t seed, const Array& into) {
  std::vector<Earlier> earlier;
  std::vector<Stream> streams;
  for (const Share& share : errors) {
    if (share.source->lanes) {
      earlier.push_back({box.dense(share.factor, axes), {box, axes, share.source->lanes}});
    } else if (share.source->direction < 0) {
      add_streams(streams, box, whole, share, seed);
    }
  }
  for (Stream& stream : streams) {
    stream.weights = box.dense(stream.weights, axes);
    if (stream.bits) stream.bits = box.dense(stream.bits, axes);
  }
  const std::int64_t count = box.size(axes), width = box.count[lane_axis];
  Array lanes = into ? into : box.make(axes | only(lane_axis));
  const LaneRows rows(box, axes, lanes);
  const Array values = box.dense(value, axes);
  parallel_for(ceil_div(count, drawn_in_task), [&](std::int64_t task) {
    add_draws(earlier, streams, values.data, Range::piece(task, drawn_in_task, count), width, rows);
  });
  for (const Share& share : errors) {
    if (share.source->direction < 0) continue;
    const Array along = box.dense(share.factor, axes);
    const std::int64_t lane = drawn_lanes + share.source->direction;
    for (std::int64_t i = 0; i < count; ++i)
      rows[i][lane] += std::abs(along.data[i]) < widest_lane ? along.data[i] : 0;
  }
  return lanes;
}

Array only_drawn(const Box& box, const Array& lanes) {
  const Array is_drawn = box.zeros(only(lane_axis));
  std::fill_n(is_drawn.data, drawn_lanes, 1);
  return box.times(lanes, is_drawn);
}

Array spread_of(const Box& box, const Array& lanes) {
  if (!lanes) return lanes;
  Array spreads = box.make(lanes.axes & ~only(lane_axis));
  write_spreads({box, spreads.axes, lanes}, std::span(spreads.data, box.size(spreads.axes)));
  return spreads;
}

// Against a spread from L lanes an error follows Student's law, whose tail at t is under
// (1 + t^2 / L)^(-L / 2). This t makes that exp(-sigmas^2 / 2).
double spreads_for(double sigmas) {
  return std::sqrt(drawn_lanes * std::expm1(sigmas * sigmas / drawn_lanes));
}

}  // namespace ulpwise::engine
