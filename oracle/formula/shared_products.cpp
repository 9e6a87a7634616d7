#include "oracle/formula/shared_products.hpp"

#include "device/vectorised.hpp"
#include "oracle/budget/sum.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

// A large operand is cut into a few spans of its terms, for cores that have no tile of their own.
constexpr std::int64_t least_in_span = 1 << 21, most_spans = 8;

ULPWISE_VECTORISED Array in_form(const Box& box, const Array& x, SharedProducts::Form form,
                                 double normal) {
  using enum SharedProducts::Form;
  const Format& tf32 = format_of(Type::tf32);
  const auto squared_ulp = [least = tf32.min_normal, rate = 2 * tf32.unit_roundoff](double y) {
    const double ulp = rate * binade(std::abs(y) > least ? y : least);
    return lowest_bit(y) < ulp ? ulp * ulp : 0;
  };
  switch (form) {
    case itself: return each_finite(box, x, [](double y) { return y; });
    case magnitude: return each_finite(box, x, [](double y) { return std::abs(y); });
    case square: return each_finite(box, x, [](double y) { return y * y; });
    case squared_tf32_ulp: return each_finite(box, x, squared_ulp);
    case subnormal:
      return each_finite(box, x, [=](double y) { return std::abs(y) < normal ? std::abs(y) : 0; });
    default:
      return each_finite(box, x, form == split_low ? ulpwise::split_low : ulpwise::split_rest);
  }
}

}  // namespace

SharedProducts::SharedProducts(TileValues& values, const Step& dot, int side)
    : values_(values),
      operand_(dot.operands[side]),
      axis_(dot.along[0]),
      other_axes_(values.program[dot.operands[1 - side]].axes),
      axes_(other_axes_, values.program[operand_].axes, axis_),
      smallest_normal_(smallest_normal_of(*dot.node->operands[side])) {}

Array SharedProducts::formed(const Box& box, const Array& operand, Form form) const {
  return in_form(box, operand, form, smallest_normal_);
}

Array SharedProducts::lane_sums(const Array& lanes) const {
  return values_.box.make_lane_sums(values_.program[operand_].axes, lanes.axes, axis_);
}

Array SharedProducts::with(const Array& x, Form form) {
  if (!x) return x;
  const Box& box = values_.box;
  if ((x.axes & only(lane_axis)) != 0) {
    Array lanes = x;
    lanes.axes |= other_axes_;
    return of_lanes_.emplace_back(Wanted{lanes, lane_sums(lanes)}).sums;
  }
  const Wanted& wanted = wanted_[form].emplace_back(
      Wanted{box.dense(x, joined({axes_.both, axes_.down, axes_.summed})),
             box.make(axes_.of_sums()), box.size(axes_.down)});
  return wanted.sums;
}

// The arrays are stacked into one matrix, which has enough rows to fill the registers.
void SharedProducts::add_segment(const Box& box, std::int64_t first, const Array& operand,
                                 std::span<const Wanted> wanted, Matrix& sums,
                                 bool is_first) const {
  const RightMatrices right(box, operand, axes_);
  const std::int64_t batches = box.size(axes_.both), rows = sums.rows() / batches;
  const std::int64_t terms = values_.box.count[axis_], length = box.count[axis_];
  Matrix stack;
  stack.resize(rows, length);
  for (std::int64_t batch = 0; batch < batches; ++batch) {
    double* next = stack.data();
    for (const Wanted& each : wanted) {
      for (std::int64_t row = batch * each.rows; row < (batch + 1) * each.rows; ++row)
        next = std::copy_n(each.x.data + row * terms + first, length, next);
    }
    multiply(stack, right.at(batch), sums.panel({batch * rows, rows}), right.form(!is_first));
  }
}

SharedProducts::Sums SharedProducts::sums_over(Range span) const {
  const Box& box = values_.box;
  const std::int64_t batches = box.size(axes_.both), columns = box.size(axes_.across);
  Sums sums;
  for (const auto& [form, wanted] : wanted_) {
    std::int64_t rows = 0;
    for (const Wanted& each : wanted) rows += each.rows;
    sums.of_forms[form].resize(batches * rows, columns);
  }
  for (const Wanted& each : of_lanes_)
    sums.of_lanes.push_back(span.first == 0 ? each.sums : lane_sums(each.x));
  const std::int64_t length = std::clamp<std::int64_t>(
      streamed_elements / std::max<std::int64_t>(batches * columns, 1), 128, longest_segment);
  for (std::int64_t first = span.first; first == span.first || first < span.end();
       first += length) {
    const bool is_first = first == span.first;
    TileValues part(values_, axis_, Range{first, length}.within(span), false);
    const Array& operand = part.of(operand_);
    const auto in = [&](Form form) {
      const bool is_so = form == Form::itself && is_finite(part.box, operand);
      return is_so ? operand : formed(part.box, operand, form);
    };
    for (const auto& [form, wanted] : wanted_)
      add_segment(part.box, first, in(form), wanted, sums.of_forms[form], is_first);
    for (std::size_t i = 0; i < of_lanes_.size(); ++i) {
      part.box.add_lane_dot(in(Form::itself), advanced(of_lanes_[i].x, axis_, first), axis_,
                            sums.of_lanes[i], is_first);
    }
  }
  return sums;
}

void SharedProducts::finish() {
  const Box& box = values_.box;
  const std::int64_t batches = box.size(axes_.both), columns = box.size(axes_.across),
                     terms = box.count[axis_];
  if ((wanted_.empty() && of_lanes_.empty()) || batches == 0) return;
  const std::int64_t length =
      std::max({least_in_span / std::max<std::int64_t>(batches * columns, 1),
                ceil_div(terms, most_spans), 4 * longest_segment});
  std::vector<Sums> spans(std::max<std::int64_t>(ceil_div(terms, length), 1));
  if (spans.size() > 1) TileValues(values_, axis_, {0, length}, false).have_whole_compute(operand_);
  parallel_for(std::ssize(spans),
               [&](std::int64_t i) { spans[i] = sums_over(Range::piece(i, length, terms)); });
  std::map<Form, Matrix>& sums = spans.front().of_forms;
  const auto add = [](const double* more, std::int64_t count, double* all) {
    std::transform(more, more + count, all, all, std::plus());
  };
  for (const Sums& span : std::span(spans).subspan(1)) {
    for (const auto& [form, more] : span.of_forms) add(more.data(), more.size(), sums[form].data());
    for (std::size_t i = 0; i < of_lanes_.size(); ++i)
      add(span.of_lanes[i].data, box.size(span.of_lanes[i].axes), of_lanes_[i].sums.data);
  }
  for (const auto& [form, wanted] : wanted_) {
    const double* next = sums[form].data();
    for (std::int64_t batch = 0; batch < batches; ++batch) {
      for (const Wanted& each : wanted) {
        std::copy_n(next, each.rows * columns, each.sums.data + batch * each.rows * columns);
        next += each.rows * columns;
      }
    }
  }
  wanted_.clear();
  of_lanes_.clear();
}

}  // namespace ulpwise::engine
