#include "oracle/formula/lanes.hpp"

#include <numbers>

#include "oracle/formula/functions.hpp"
#include "oracle/numbers/scrambled.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t table_rows = 1024;
using DrawTable = std::array<double, table_rows + drawn_lanes>;
// Wider than any budget that holds anything, and finite, so that a weight of zero still wins.
constexpr double widest_lane = 1e140;
// An error of at most B that may have one sign everywhere is drawn with a sigma of this times B. No
// limit is under 8 spreads, so that admits 2 B.
constexpr double share_of_bound = 0.25;
// A remainder is taken at 6 sigma. One that is quadratic averages a 36th of that, with one sign.
constexpr double mean_of_remainder = 1 / (usual_sigmas * usual_sigmas);

// Uniform, as one rounding is, with a variance of 1. With draws of only 1 and -1, two equal terms
// would cancel in every lane somewhere in a large tensor.
constexpr DrawTable draw_table = [] {
  DrawTable table{};
  for (std::size_t i = 0; i < table.size(); ++i)
    table[i] = static_cast<double>(scrambled(i + 1) >> 11) * 0x1p-53 * std::numbers::sqrt3;
  return table;
}();

// Each element gets its weight times the draws that its id names.
struct Stream {
  Array weights, ids;
  std::uint64_t salt = 0;
};

// An id chooses a window of the table, and a sign for each lane.
ULPWISE_VECTORISED void add_draws(std::span<const Stream> streams, std::span<const double> values,
                                  const double* earlier, std::int64_t width, double* out) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::array<double, drawn_lanes> sums{};
    if (earlier != nullptr) std::copy_n(earlier + i * width, drawn_lanes, sums.data());
    for (const Stream& stream : streams) {
      const double weight = stream.weights.data[i];
      if (weight == 0) continue;
      const std::uint64_t id = stream.ids ? std::bit_cast<std::uint64_t>(stream.ids.data[i]) : 0;
      const std::uint64_t bits = scrambled(scrambled(id) + stream.salt);
      const double* sizes = draw_table.data() + (bits >> 40) % table_rows;
#pragma omp simd
      for (std::uint64_t lane = 0; lane < drawn_lanes; ++lane) {
        const auto size = std::bit_cast<std::uint64_t>(sizes[lane]);
        sums[lane] += weight * std::bit_cast<double>(size | bits >> lane << 63);
      }
    }
    // NaN and infinities are matched, and have no error to pass on.
    const double most = std::abs(values[i]) < infinity ? widest_lane : 0;
    double* lanes = out + i * width;
#pragma omp simd
    for (std::int64_t lane = 0; lane < drawn_lanes; ++lane)
      lanes[lane] = std::abs(sums[lane]) < most ? sums[lane] : most;
    for (std::int64_t lane = drawn_lanes; lane < width; ++lane) {
      const double along = earlier != nullptr ? earlier[i * width + lane] : 0;
      lanes[lane] = std::abs(along) < most ? along : 0;
    }
  }
}

ULPWISE_VECTORISED void write_spreads(const double* lanes, std::int64_t width,
                                      std::span<double> spreads) {
  for (std::size_t i = 0; i < spreads.size(); ++i, lanes += width) {
    const auto rms_times = [&](double scale) {
      double squares = 0;
#pragma omp simd reduction(+ : squares)
      for (std::int64_t lane = 0; lane < drawn_lanes; ++lane)
        squares += (lanes[lane] * scale) * (lanes[lane] * scale);
      return std::sqrt(squares / drawn_lanes);
    };
    constexpr double raise = 0x1p600;  // For squares that underflow.
    const double rms = rms_times(1);
    spreads[i] = rms < 0x1p-480 ? rms_times(raise) / raise : rms < widest_lane / 8 ? rms : infinity;
  }
}

// Each element's row-major index along those axes of the whole.
Array serials(const Box& box, const Box& whole, AxisSet axes) {
  const Order order = order_of(axes);
  PerAxis strides{};
  std::int64_t corner = 0, stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= whole.count[*axis++])
    corner += box.first[*axis] * (strides[*axis] = stride);
  Array result = box.make(axes);
  double* next = result.data;
  box.for_each_offset(
      order, strides, [&](std::int64_t serial) { *next++ = static_cast<double>(serial); }, corner);
  return result;
}

// The parts of one source's draws. Nearly equal values round alike or not, as they happen to fall,
// so a rounding has a part of its own and one that its value names, in any step.
void add_streams(std::vector<Stream>& streams, const Box& box, const Box& whole, const Share& share,
                 std::uint64_t seed) {
  enum Salt : std::uint64_t { of_values, toward_zero, of_bias };
  const Source& source = *share.source;
  if (share.source == known_source())
    return streams.push_back({box.times(share.factor, scalar(share_of_bound)), {}, toward_zero});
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
    streams.push_back({scaled(share.factor, source.sigma, 0.8), places, own});
    streams.push_back({scaled(with_sign_of(like), source.sigma, 0.6), box.map(like, name_of_value),
                       scrambled(of_values + (source.key_bits << 2))});
  }
  if (!source.drift && source.bias == 0) return;
  const Array as_gain = with_sign_of(source.key);
  if (source.drift) {
    const double one_sided = source.is_remainder ? mean_of_remainder : 1;
    streams.push_back({scaled(share.factor, source.drift, share_of_bound), places, own + 1});
    streams.push_back({scaled(as_gain, source.drift, share_of_bound * one_sided),
                       {},
                       source.is_remainder ? own + 2 : toward_zero});
  }
  if (source.bias != 0 && source.lean) {
    streams.push_back(
        {scaled(as_gain, source.lean, share_of_bound),
         {},
         source.bias == Source::of_sum ? own + 3 : scrambled(of_bias + (source.bias << 2))});
  }
}

}  // namespace

Array drawn(const Box& box, const Box& whole, AxisSet axes, const Array& value,
            const Errors& errors, std::uint64_t seed) {
  std::vector<Stream> streams;
  for (const Share& share : errors) {
    if (share.source != sampled_source() && share.source->direction < 0)
      add_streams(streams, box, whole, share, seed);
  }
  for (Stream& stream : streams) {
    stream.weights = box.dense(stream.weights, axes);
    if (stream.ids) stream.ids = box.dense(stream.ids, axes);
  }
  const std::int64_t count = box.size(axes), width = box.count[lane_axis];
  Array earlier = factor_of(errors, sampled_source()), lanes = box.make(axes | only(lane_axis));
  if (earlier) earlier = box.dense(earlier, lanes.axes);
  const Array values = box.dense(value, axes);
  add_draws(streams, std::span(values.data, count), earlier.data, width, lanes.data);
  for (const Share& share : errors) {
    if (share.source->direction < 0) continue;
    const Array along = box.dense(share.factor, axes);
    double* lane = lanes.data + drawn_lanes + share.source->direction;
    for (std::int64_t i = 0; i < count; ++i)
      lane[i * width] += std::abs(along.data[i]) < widest_lane ? along.data[i] : 0;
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
  write_spreads(box.dense(lanes, lanes.axes).data, box.count[lane_axis],
                std::span(spreads.data, box.size(spreads.axes)));
  return spreads;
}

// Against a spread from L lanes an error follows Student's law, whose tail at t is under
// (1 + t^2 / L)^(-L / 2). This t makes that exp(-sigmas^2 / 2).
double spreads_for(double sigmas) {
  return std::sqrt(drawn_lanes * std::expm1(sigmas * sigmas / drawn_lanes));
}

}  // namespace ulpwise::engine
