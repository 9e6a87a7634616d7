// A sum that is carried in a narrow type. Each usual order of work is done as a kernel does it.
#include <numeric>

#include "oracle/diagnosis/edit.hpp"
#include "oracle/diagnosis/running_maximum.hpp"
#include "oracle/diagnosis/terms.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

using Run = std::span<const double>;
// Of the terms, their first factors, a length that says how they are grouped, and the type.
using Summing = double (*)(Run, Run, std::size_t, const Format&);

Run part_of(Run run, std::size_t first, std::size_t length) {
  return run.subspan(first, std::min(length, run.size() - first));
}
double total_of(Run run) { return std::reduce(run.begin(), run.end()); }

double running(Run terms, Run /*factors*/, std::size_t length, const Format& format) {
  double sum = 0;
  for (std::size_t i = 0; i < terms.size(); i += length)
    sum = format.round(sum + total_of(part_of(terms, i, length)));
  return sum;
}

// An online softmax holds its sum in units of the largest weight so far.
double running_online(Run terms, Run weights, std::size_t length, const Format& format) {
  double sum = 0, unit = 0;
  for (std::size_t i = 0; i < terms.size(); i += length) {
    unit = std::max(unit, largest(part_of(weights, i, length)));
    if (unit > 0) sum = format.round((sum + total_of(part_of(terms, i, length))) / unit) * unit;
  }
  return sum;
}

double partials(Run terms, Run /*factors*/, std::size_t length, const Format& format) {
  double sum = 0;
  for (std::size_t i = 0; i < terms.size(); i += length)
    sum += format.round(total_of(part_of(terms, i, length)));
  return sum;
}

double two_partials(Run terms, Run /*factors*/, std::size_t cut, const Format& format) {
  const Run first = part_of(terms, 0, cut);
  return format.round(total_of(first)) + format.round(total_of(terms.subspan(first.size())));
}

// The workgroup that joins the parts keeps its own in registers.
double second_partial(Run terms, Run /*factors*/, std::size_t cut, const Format& format) {
  const Run first = part_of(terms, 0, cut);
  return total_of(first) + format.round(total_of(terms.subspan(first.size())));
}

// Split attention stores each part's output normalised.
double weighted_means(Run terms, Run weights, std::size_t length, const Format& format) {
  double sum = 0;
  for (std::size_t i = 0; i < terms.size(); i += length) {
    const double unit = total_of(part_of(weights, i, length));
    if (unit > 0) sum += format.round(total_of(part_of(terms, i, length)) / unit) * unit;
  }
  return sum;
}

double atomics(Run terms, Run /*factors*/, std::size_t length, const Format& format) {
  double sum = 0;
  for (std::size_t i = 0; i < terms.size(); i += length)
    sum = format.round(sum + format.round(total_of(part_of(terms, i, length))));
  return sum;
}

double lanes(Run terms, Run /*factors*/, std::size_t count, const Format& format) {
  std::vector<double> sums(count);
  for (std::size_t i = 0; i < terms.size(); ++i)
    sums[i % count] = format.round(sums[i % count] + terms[i]);
  return total_of(sums);
}

// Hopper's fp8 tensor cores align the sum and a group's products to the largest, and keep 14 bits.
double aligned(Run terms, Run /*factors*/, std::size_t length, const Format& /*format*/) {
  double sum = 0;
  for (std::size_t i = 0; i < terms.size(); i += length) {
    const Run group = part_of(terms, i, length);
    const double unit = binade(std::max(std::abs(sum), largest_magnitude(group))) * 0x1p-13;
    if (!(unit > 0)) continue;
    sum = std::trunc(sum / unit) * unit;
    for (const double term : group) sum += std::trunc(term / unit) * unit;
  }
  return sum;
}

// Powers of two below the count, and for a split, its share of the terms in whole tiles.
std::vector<double> lengths_for(std::int64_t count, std::int64_t least, bool is_split) {
  std::vector<double> lengths;
  for (std::int64_t length = least; length < count; length *= 2)
    lengths.push_back(static_cast<double>(length));
  for (const std::int64_t parts : {2, 3, 4, 5, 6, 8, 16}) {
    for (const std::int64_t tile : {1, 32}) {
      const std::int64_t length = ceil_div(ceil_div(count, tile), parts) * tile;
      if (is_split && length < count && length >= least)
        lengths.push_back(static_cast<double>(length));
    }
  }
  return lengths;
}

std::vector<double> middles_of(std::int64_t count) {
  std::vector<double> cuts;
  for (const std::int64_t tile : {32, 64, 128}) {
    const std::int64_t tiles = ceil_div(count, tile);
    for (const std::int64_t half : {tiles / 2, ceil_div(tiles, 2)}) {
      if (tiles > 1) cuts.push_back(static_cast<double>(half * tile));
    }
  }
  return cuts;
}

void add_for_sum(const Specimen& specimen, Edits& edits, int step) {
  const Step& at = specimen.program()[step];
  const Box& box = specimen.first().piece.box();
  const std::int64_t count = box.count[at.along[0]];
  const auto terms = static_cast<double>(box.size(at.axes) * count);
  const Array sums = box.dense(finite_part(box, specimen.first().piece.value(step)), at.axes);
  const double largest_sum = largest_magnitude(std::span(sums.data, box.size(at.axes)));
  const auto add = [&](std::string cause, const std::string& what, Summing summing, NarrowType type,
                       const std::vector<double>& lengths) {
    if (lengths.empty()) return;
    const auto make = [summing, &format = format_of(type.type)](const Site& site) {
      return over_terms(site, [&](Run run, Run factors) {
        return summing(run, factors, static_cast<std::size_t>(site.parameters[0]), format);
      });
    };
    edits.push_back({.cause = std::move(cause),
                     .story = fmt::format("the sum in '{}' {}", at.name, what),
                     .changes = {{step, make}},
                     .oddity = type.oddity(),
                     .starts = each_of(lengths),
                     .extra_work = terms * (lengths.front() == 1 ? 0.5 : 0.15),
                     .explains_specials = largest_sum > format_of(type.type).max_finite,
                     .may_be_local = true,
                     .depends_on_order = true});
  };
  const std::string_view mark = parameter_mark;
  for (const NarrowType& type : narrow_types(specimen)) {
    if (!type.is_in_sight && format_of(type.type).bits() != 16) continue;
    if (format_of(type.type).bits() == 8) {
      if (at.node->kind == Kind::dot)
        add("hopper-fp8-accumulator", fmt::format("keeps 14 bits, in groups of {}", mark), aligned,
            type, {32});
      continue;
    }
    const std::string name(name_of(type.type));
    const std::string accumulator = accumulator_cause(at, type.type);
    const std::string in_steps =
        fmt::format("is accumulated in {}, {} terms at a time", name, mark);
    add(accumulator, in_steps, running, type, lengths_for(count, 1, false));
    const std::string in_parts =
        fmt::format("has parts of {} terms that are rounded to {}", mark, name);
    add(name + "-partials", in_parts, partials, type, lengths_for(count, 16, true));
    if (axis_of_weights(specimen, at.operands[0])) {
      add(accumulator, in_steps, running_online, type,
          lengths_for(std::min<std::int64_t>(count, 512), 16, false));
      if (at.node->kind == Kind::dot)
        add(name + "-partials", in_parts, weighted_means, type, lengths_for(count, 16, true));
    } else if (at.node->kind == Kind::dot) {
      const std::string halves = fmt::format("is cut after {} terms, and", mark);
      add(name + "-partials", fmt::format("{} both parts are rounded to {}", halves, name),
          two_partials, type, middles_of(count));
      add(name + "-partials", fmt::format("{} the rest is rounded to {}", halves, name),
          second_partial, type, middles_of(count));
    }
    if (!type.is_in_sight) continue;
    add(name + "-partials", fmt::format("has parts of {} terms that are added in {}", mark, name),
        atomics, type, lengths_for(count, 16, true));
    add(accumulator, fmt::format("is accumulated in {}, in {} lanes", name, mark), lanes, type,
        lengths_for(std::min<std::int64_t>(count, 512), 32, false));
    if (at.node->kind != Kind::dot) continue;
    add(name + "-terms", "has its products rounded to " + name, partials, type, {1});
    edits.back().depends_on_order = false;
    add(accumulator, "has its products and sums rounded to " + name, atomics, type, {1});
  }
  if (count > 256 && specimen.program().arithmetic().u() > 1e-10)
    add("sequential-sum", "is one chain of additions in fp32", running, {Type::fp32, true}, {1});
}

}  // namespace

void add_accumulator_edits(const Specimen& specimen, Edits& edits) {
  for (const int step : specimen.first().piece.plan().steps) {
    const Step& at = specimen.program()[step];
    if (is_reduction(at) && at.node->kind != Kind::max && is_real(at))
      add_for_sum(specimen, edits, step);
  }
}

}  // namespace ulpwise::engine
