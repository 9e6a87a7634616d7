#include "oracle/gpu/launcher.hpp"

#include "oracle/problem/shape.hpp"

namespace ulpwise::gpu {
namespace {

// A term that the pass would repeat so often is computed beforehand.
constexpr std::int64_t least_repeats = 4;
// Threads that keep a large GPU busy.
constexpr std::int64_t enough_threads = 1 << 17;
// A product with fewer sums in each batch would leave its tiles nearly empty.
constexpr std::int64_t fewest_sums = 32;

void become_stored(const Term& term, Strided array) {
  *term.operator->() = {.axes = term->axes, .array = std::move(array)};
}

Product::Axes axes_of(const Box& box, const Order& order, std::span<const Strided> arrays) {
  Product::Axes all;
  for (const JoinedAxis& axis : joined_axes(box, order, arrays)) {
    all.count *= all.extents[all.rank] = axis.extent;
    for (int array = 0; array < 3; ++array) all.strides[array][all.rank] = axis.strides[array];
    ++all.rank;
  }
  return all;
}

}  // namespace

// As an array that is read along all the axes lies, if there is one.
Order Launcher::layout_for(std::span<const Wanted> wanted, AxisSet axes) const {
  Order order = lanes_first(axes);
  std::erase_if(order, [&](int axis) { return box_.count[axis] == 1; });
  for (const Term& term : terms_for(wanted)) {
    const auto stride = [&](int axis) { return std::abs(term->array.strides[axis]); };
    if (!term.is_read() || term->array.data == nullptr || std::ranges::count(order, 0, stride) > 0)
      continue;
    std::ranges::stable_sort(order, std::greater(), stride);
    break;
  }
  return order;
}

std::vector<Strided> Launcher::prepared(std::span<const Wanted> wanted, AxisSet axes,
                                        Fused& job) const {
  const auto is_repeated = [&](const Term& term) {
    return !term.is_read() && box_.size(term->axes) * least_repeats <= box_.size(axes);
  };
  job.tables = tables_on(*gpu_);
  job.hardware_tanh = hardware_tanh_;
  while (true) {
    const std::vector<Term> terms = terms_for(wanted);
    if (const auto repeated = std::find_if(terms.rbegin(), terms.rend(), is_repeated);
        repeated != terms.rend()) {
      store({*repeated});
    } else if (auto arrays = assemble(wanted, job)) {
      return std::move(*arrays);
    } else {
      // The first half goes ahead.
      const auto middle = std::find_if_not(terms.rbegin() + std::ssize(terms) / 2, terms.rend(),
                                           std::mem_fn(&Term::is_read));
      if (middle == terms.rend()) throw Unfit("a step reads more arrays than the GPU takes");
      store({*middle});
    }
  }
}

void Launcher::write(const std::vector<Term>& terms, AxisSet axes,
                     std::vector<Strided> arrays) const {
  std::vector<Wanted> wanted;
  wanted.reserve(terms.size());
  for (const Term& term : terms) wanted.push_back({term});
  Order order = order_of(axes);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return arrays.front().strides[axis]; });
  Fused job;
  const std::vector<Strided> read = prepared(wanted, axes, job);
  arrays.insert(arrays.begin(), read.begin(), read.end());
  job.walk = walk_over(box_, order, Run::any, arrays, job.arrays);
  gpu_->run(&job);
}

void Launcher::store(const std::vector<Term>& terms) const {
  for (const Term& first : terms) {
    if (first.is_stored()) continue;
    std::vector<Term> alike;
    std::vector<Strided> arrays;
    const Order order = layout_for(std::array{Wanted{first}}, first->axes);
    for (const Term& term : terms) {
      if (term.is_stored() || term->axes != first->axes) continue;
      alike.push_back(term);
      arrays.push_back(made(gpu_, box_, order));
    }
    write(alike, first->axes, arrays);
    for (std::size_t i = 0; i < alike.size(); ++i) become_stored(alike[i], arrays[i]);
  }
}

std::vector<Term> Launcher::folded(std::vector<Wanted> wanted, int axis) const {
  AxisSet axes = only(axis);
  for (const Wanted& each : wanted) axes |= each.term->axes;
  std::erase_if(wanted, [&](const Wanted& each) {
    return each.op == Op::store && (each.term->axes != axes || each.term.is_stored());
  });
  const Order layout = layout_for(wanted, axes);
  Order order = layout;
  std::erase(order, axis);
  order.push_back(axis);

  // Where the run does not lie along memory, its neighbours do, and each has a thread of its own.
  constexpr std::int64_t wave = 32, longest_alone = 256, longest_shared = 1 << 14;
  const std::int64_t rows = box_.size(axes & ~only(axis)), length = box_.count[axis];
  const bool is_across = rows >= wave && length > 1 && layout.back() != axis;
  const std::int64_t parts = ceil_div(enough_threads, rows * (is_across ? 1 : walk_threads));
  const std::int64_t part_length =
      std::max(ceil_div(length, parts), is_across ? longest_alone : longest_shared);
  Box of_parts = box_;
  of_parts.count[axis] = ceil_div(length, part_length);

  Fused job;
  std::vector<Strided> arrays = prepared(wanted, axes, job);
  const std::size_t first = arrays.size();
  for (const Wanted& each : wanted)
    arrays.push_back(each.op == Op::store ? made(gpu_, box_, layout) : made(gpu_, of_parts, order));
  job.walk = walk_over(box_, order, Run::last_axis, arrays, job.arrays);
  job.walk.cut_into_parts(part_length);
  if (is_across) job.walk.lanes = 1;
  gpu_->run(&job);

  std::vector<Wanted> partial;
  std::vector<Term> results;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    Strided& array = arrays[first + i];
    if (wanted[i].op == Op::store) {
      become_stored(wanted[i].term, array);
    } else if (job.walk.parts > 1) {
      partial.push_back({Term(array, axes), wanted[i].op});
    } else {
      array.strides[axis] = 0;
      results.emplace_back(array, axes & ~only(axis));
    }
  }
  return partial.empty()
             ? results
             : Launcher(gpu_, of_parts, hardware_tanh_).folded(std::move(partial), axis);
}

Term Launcher::dot(Factor x, Factor y, int axis, Term* peaks) const {
  const AxisSet axes = (x.term->axes | y.term->axes) & ~only(axis);
  const Order order = lanes_first(axes);
  // Sums are written side by side along the second factor's axes.
  if (!order.empty() && (y.term->axes & only(order.back())) == 0) std::swap(x, y);
  const engine::DotAxes groups(x.term->axes, y.term->axes, axis);
  if (box_.size(groups.down | groups.across) < fewest_sums) {
    const auto raised = [](const Factor& factor) {
      return factor.power == 0   ? factor.term
             : factor.power == 1 ? abs(factor.term)
                                 : factor.term * factor.term;
    };
    return folded(applied(engine::Function::multiply, {raised(x), raised(y)}), Op::total, axis);
  }
  store({x.term});
  store({y.term});
  const std::array arrays{x.term->array, y.term->array, made(gpu_, box_, order)};
  const Strided of_peaks = peaks != nullptr ? made(gpu_, box_, order) : Strided{};
  const auto numbers = [](const Strided& array) {
    return reinterpret_cast<double*>(array.data) + array.start;
  };
  const auto along = [&](AxisSet own, const Strided& array) {
    Order sorted = order_of(own);
    std::ranges::stable_sort(sorted, std::greater(),
                             [&](int each) { return std::abs(array.strides[each]); });
    return axes_of(box_, sorted, arrays);
  };
  const Product job{.batches = along(groups.both, arrays[2]),
                    .sides = {along(groups.down, arrays[0]), along(groups.across, arrays[2])},
                    .factors = {{numbers(arrays[0]), arrays[0].strides[axis], x.power},
                                {numbers(arrays[1]), arrays[1].strides[axis], y.power}},
                    .terms = box_.count[axis],
                    .sums = numbers(arrays[2]),
                    .peaks = numbers(of_peaks)};
  gpu_->run(&job);
  if (peaks != nullptr) *peaks = Term(of_peaks, axes);
  return {arrays[2], axes};
}

// Each pass joins every element with the one that lies twice as far back as in the last.
Term Launcher::scanned(Term term, engine::Function function, int axis) const {
  const Term place = positions(axis) - static_cast<double>(box_.first[axis]);
  if (term.is(0)) return term;
  term = select(place < 0, 0, term);  // It may lack the axis.
  for (std::int64_t back = 1; back < box_.count[axis]; back *= 2) {
    store({term});
    const Term is_first = place < static_cast<double>(back);
    const auto offset = static_cast<double>(-back * term->array.strides[axis]);
    const Term earlier({.op = Op::gather,
                        .operands = {select(is_first, not_a_number, offset)},
                        .axes = term->axes,
                        .array = term->array});
    term = select(is_first, term, applied(function, {earlier, term}));
  }
  store({term});
  return term;
}

Term Launcher::positions(int axis) const {
  Strided places;
  places.strides[axis] = 1;
  return {part_of(box_, places), only(axis)};
}

Term Launcher::looked_up(std::span<const double> table, const Term& place) const {
  const Buffer memory = allocated(gpu_, table.size_bytes());
  gpu_->upload(memory.get(), table.data(), table.size_bytes());
  return Term(
      {.op = Op::gather, .operands = {place}, .array = {.data = memory.get(), .memory = memory}});
}

}  // namespace ulpwise::gpu
