// A sum that is cut short, has terms twice, runs on past its end, is carried in a narrow type, or
// joins the tiles of a softmax wrongly.
#include <numbers>

#include "oracle/diagnosis/fitting.hpp"
#include "oracle/diagnosis/tiled_sums.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t most_stretch_ends = 512, most_sums_compared = 24, most_tiles_tried = 12;

// The stretch of terms whose absence, or second presence, best gives the sums that the output
// implies. A stretch's sum is a difference of two running sums, so all stretches are cheap to try.
std::vector<Parameters> likeliest_stretch(const Sample& sample, int sum, double sign) {
  const std::optional<Implied> seen = implied(sample, sum);
  if (!seen) return {};
  const Slice& slice = sample.slice;
  const Box& box = slice.box();
  const Step& at = slice.program()[sum];
  const std::int64_t count = box.count[at.along[0]], sums = box.size(at.axes);
  const auto grain = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(ceil_div(count, most_stretch_ends))));
  const Array exact = box.dense(slice.value(sum), at.axes);
  const auto is_off = [&](std::int64_t i) {
    return std::abs(seen->value.data[i] - exact.data[i]) > 8 * seen->precision.data[i];
  };
  std::int64_t off = 0, index = 0;
  for (std::int64_t i = 0; i < sums; ++i) off += is_off(i) ? 1 : 0;
  // By end, then by sum: running sums in units of the error, which the stretch must make 1.
  std::vector<std::vector<float>> running(ceil_div(count, grain) + 1);
  std::int64_t seen_off = 0;
  over_terms(slice.values(), sum, [&](std::span<const double> terms, std::span<const double>) {
    const std::int64_t i = index++;
    if (!is_off(i) || seen_off++ % ceil_div(off, most_sums_compared) != 0) return 0.;
    const double unit = sign / (seen->value.data[i] - exact.data[i]);
    double total = 0;
    for (std::int64_t end = 0; end < std::ssize(running); ++end) {
      running[end].push_back(static_cast<float>(total * unit));
      const Range range = Range::piece(end, grain, count);
      for (std::int64_t k = range.first; k < range.end(); ++k) total += terms[k];
    }
    return 0.;
  });
  Parameters best;
  float least = 0.5F * static_cast<float>(running[0].size());
  for (std::int64_t first = 0; first < std::ssize(running); ++first) {
    for (std::int64_t end = first + 1; end < std::ssize(running); ++end) {
      float misfit = 0;
      for (std::size_t i = 0; i < running[0].size() && misfit < least; ++i)
        misfit += std::min(1.0F, std::abs(running[end][i] - running[first][i] - 1));
      if (!(misfit < least)) continue;
      least = misfit;
      best = {static_cast<double>(first * grain),
              static_cast<double>(std::min(end * grain, count) - 1)};
    }
  }
  return best.empty() ? std::vector<Parameters>{} : std::vector<Parameters>{best};
}

// Lengths that a loop stops at: one short, at a whole number of tiles, or at a fixed limit.
std::vector<double> usual_ends(std::int64_t count) {
  std::vector<double> ends{static_cast<double>(count - 1),
                           std::floor(static_cast<double>(count) / 2)};
  for (std::int64_t tile = 2; tile < count; tile *= 2) {
    ends.push_back(static_cast<double>(count - 1 - (count - 1) % tile));
    if (tile >= 32) ends.push_back(static_cast<double>(tile));
  }
  return ends;
}

std::vector<Parameters> usual_tiles(std::int64_t count) {
  std::vector<Parameters> tiles;
  for (std::int64_t tile = 16; tile < count; tile *= 2) {
    for (std::int64_t first = 0; first < count && count <= most_tiles_tried * tile; first += tile)
      tiles.push_back(
          {static_cast<double>(first), static_cast<double>(std::min(first + tile, count) - 1)});
  }
  return tiles;
}

// For one sum, or for all along an axis, which one loop makes.
void add_other_terms(const FailedOutput& failed, Edits& edits, const std::vector<int>& sums) {
  const Slice& slice = failed.first().slice;
  const Step& first = failed.program()[sums[0]];
  const std::int64_t count = slice.box().count[first.along[0]];
  const std::string where = sums.size() == 1 ? fmt::format("the sum in '{}'", first.name)
                                             : "the loop over " + mention(first.node->along[0]);
  const auto add = [&](const char* cause, const std::string& what, const Expression& weight,
                       std::vector<Parameters> starts, Fit fit = Fit::none, double prior_cost = 0) {
    Edit& edit = edits.emplace_back(
        Edit{cause, where + " " + what, {}, prior_cost, Nature::local, std::move(starts), fit});
    for (const int sum : sums) edit.changes.push_back(weighted(slice, sum, weight));
  };
  const Expression i = place_along(first.along[0]), p = parameter();
  const auto n = static_cast<double>(count);
  add("dropped-tail", fmt::format("stops after $ of {} terms", count), at_least(i < p, p < 1),
      each_of(usual_ends(count)), Fit::whole, -unusual);
  add("dropped-iteration", fmt::format("leaves out the first $ of {} terms", count), 1 - (i < p),
      {{1}}, Fit::whole);
  if (first.node->kind == Kind::max) return;
  add("repeated-term", "has its last term $ times", chosen(i < n - 1, 1, p), {{2}}, Fit::real);
  add("repeated-term", "has its first term $ times", chosen(i, 1, p), {{2}}, Fit::real);
  add("dropped-iteration", "has only one term in $", modulo(i, p) < 1, each_of({2, 4, 8, 32}));
  add("dropped-iteration", "has only the last of its tiles of $ terms",
      is_equal(floor_of(i / p), floor_of((n - 1) / p)), each_of(tile_lengths(count, false)));
  add("dropped-tail", fmt::format("is a mean of only its first $ of {} terms", count),
      (i < p) * n / p, each_of(usual_ends(count)), Fit::none, unusual);
  for (const double times : {0, 2}) {
    add(times == 0 ? "dropped-iteration" : "doubled-iteration",
        fmt::format("{} terms $ to $ of {}", times == 0 ? "leaves out" : "repeats", count),
        chosen((i < p) + (parameter(1) < i), 1, times),
        sums.size() > 1 ? usual_tiles(count)
                        : likeliest_stretch(failed.first(), sums[0], times - 1),
        Fit::none, sums.size() > 1 ? 0 : 2 * unusual);
  }
}

void add_padding(const FailedOutput& failed, Edits& edits, int sum) {
  const Step& at = failed.program()[sum];
  const std::int64_t count = failed.program().whole().count[at.along[0]];
  std::vector<double> paddings{1};
  for (std::int64_t tile = 4; tile < 2 * count || tile <= 128; tile *= 2) {
    if (count % tile != 0) paddings.push_back(static_cast<double>(tile - count % tile));
  }
  const std::string has_more = fmt::format("the sum in '{}' has $ more terms, of ", at.name);
  const Expression one_more = Term{.verb = Verb::padding, .operands = {1}, .step = sum};
  add_edit(edits, "unmasked-padding",
           has_more + "inputs that are zero, as padding that is not masked gives",
           {sum, step_value(sum) + parameter() * one_more}, 0, Nature::local, each_of(paddings),
           Fit::real);
  const Expression more = Term{.verb = Verb::overrun, .operands = {parameter()}, .step = sum};
  add_edit(edits, "reads-past-the-end", has_more + "whatever follows in memory",
           {sum, step_value(sum) + more}, 1, Nature::local, each_of(paddings));
}

// Powers of two below the count, and a split's share of the terms in whole tiles.
std::vector<double> split_lengths(std::int64_t count) {
  std::vector<double> lengths = powers_of_two(16, count);
  for (const std::int64_t parts : {2, 3, 4, 5, 6, 8, 16}) {
    for (const std::int64_t tile : {1, 32, parts == 2 ? 64 : 1}) {
      const std::int64_t length = ceil_div(ceil_div(count, tile), parts) * tile;
      if (length < count && length >= 16) lengths.push_back(static_cast<double>(length));
    }
  }
  return lengths;
}

// Each usual order of work is done as a kernel does it.
void add_accumulators(const FailedOutput& failed, Edits& edits, int sum) {
  const Step& at = failed.program()[sum];
  const std::int64_t count = failed.program().whole().count[at.along[0]];
  const std::int64_t most_in_a_tile = std::min<std::int64_t>(count, 512);
  const double largest_sum = largest_magnitude(failed.first().slice.elements_of(sum));
  const bool is_dot = at.node->kind == Kind::dot;
  const auto add = [&](const std::string& cause, const std::string& what, Verb verb,
                       NarrowType type, const std::vector<double>& lengths) {
    const bool overflows = largest_sum > format_of(type.type).max_finite && largest_sum < infinity;
    const Term summed{.verb = verb, .operands = {parameter()}, .step = sum, .type = type.type};
    add_edit(edits, cause, fmt::format("the sum in '{}' {}", at.name, what), {sum, summed},
             type.prior_cost(),
             overflows && verb != Verb::aligned ? Nature::masking : Nature::order,
             each_of(lengths));
  };
  for (const NarrowType& type : narrow_types(failed)) {
    if (format_of(type.type).bits() == 8) {
      if (is_dot && type.is_in_sight)
        add("hopper-fp8-accumulator", "keeps 14 bits, in groups of $", Verb::aligned, type, {32});
      continue;
    }
    const std::string name(name_of(type.type)), accumulator = accumulator_cause(at, type.type);
    const std::string in_steps = fmt::format("is accumulated in {}, $ terms at a time", name);
    const std::string in_parts = "has parts of $ terms that are rounded to " + name;
    add(accumulator, in_steps, Verb::accumulated, type, powers_of_two(1, count));
    add(name + "-partials", in_parts, Verb::partials, type, split_lengths(count));
    if (axis_of_weights(failed, at.operands[0])) {
      add(accumulator, in_steps + ", online", Verb::online, type,
          powers_of_two(16, most_in_a_tile));
      if (is_dot)
        add(name + "-partials", in_parts + " as means", Verb::means, type, split_lengths(count));
    }
    if (!type.is_in_sight) continue;
    add(name + "-partials", "has parts of $ terms that are added in " + name, Verb::atomics, type,
        split_lengths(count));
    add(accumulator, fmt::format("is accumulated in {}, in $ lanes", name), Verb::lanes, type,
        powers_of_two(32, most_in_a_tile));
    if (!is_dot) continue;
    add(accumulator, "has its products and sums rounded to " + name, Verb::atomics, type, {1});
    add(clause_of({Rewrite::Loss::rounded, type.type, std::string(Rewrite::terms)}, {}),
        "has its products rounded to " + name, Verb::partials, type, {1});
    edits.back().nature = Nature::local;
  }
  if (count > 256 && failed.program().arithmetic().u() > 1e-10)
    add("sequential-sum", "is one chain of additions in fp32", Verb::accumulated,
        {Type::fp32, true}, {1});
}

// An online or split softmax whose tiles are joined wrongly.
void add_for_weights(const FailedOutput& failed, Edits& edits, int step, int axis) {
  const std::int64_t count = failed.program().whole().count[axis];
  const std::vector<Parameters> lengths = each_of(tile_lengths(count, false));
  const Expression p = step_value(step);
  const auto beside = [&](Verb verb) { return by_tile(verb, p, axis, parameter()); };
  const auto add_stale = [&](const char* story, const Expression& most,
                             const std::vector<Parameters>& starts) {
    add_for_each_use(failed, edits,
                     {"missed-rescale",
                      story,
                      {{step, chosen(0 < most, p / most, p)}},
                      0,
                      Nature::plain,
                      starts});
  };
  add_stale("earlier tiles of $ are not rescaled when the maximum grows",
            beside(Verb::running_maximum), each_of(tile_lengths(count, true)));
  add_stale("tiles of $ stay relative to their own maxima", beside(Verb::tile_maximum), lengths);
  add_stale("$ lanes stay relative to their own maxima", beside(Verb::lane_maximum),
            each_of({8, 32, 64, 128, 256}));

  // A part's weight is its total. From an LSE in another base, it is a power of that.
  const auto add_merge = [&](const std::string& how, double power) {
    const Expression total = beside(Verb::tile_total);
    const Expression factor =
        applied(Function::exp, {applied(Function::log, {total}) * (power - 1)});
    add_edit(edits, "lse-base", "parts of $ keys are merged " + how,
             {step, chosen(0 < total, p * factor, 0)}, 1, Nature::plain, lengths);
  };
  add_merge("as if their base-2 LSEs were natural ones", std::numbers::log2e);
  add_merge("as if their natural LSEs were in base 2", std::numbers::ln2);

  // Against a maximum of -inf, each exponent is -inf + inf.
  const auto add_hidden = [&](const std::string& where, Verb verb) {
    add_edit(edits, "hidden-tile", "a tile of $ that is all -inf" + where + " gives NaN",
             {step, chosen(beside(verb), p, not_a_number)}, 0, Nature::range, lengths);
  };
  add_hidden(", before any that is not,", Verb::running_maximum);
  // Most masked rows have such a tile somewhere, so only rows that are spared can tell.
  const auto spares_some = [](const Sample& sample) {
    return !std::ranges::all_of(sample.elements, &Observed::is_special);
  };
  if (std::ranges::any_of(failed.own_samples(), spares_some)) add_hidden("", Verb::tile_maximum);
}

}  // namespace

void add_sum_edits(const FailedOutput& failed, Edits& edits) {
  std::map<int, std::vector<int>> by_axis;
  for (const int step : failed.computed_steps()) {
    const Step& at = failed.program()[step];
    if (const std::optional<int> axis = axis_of_weights(failed, step))
      add_for_weights(failed, edits, step, *axis);
    const Kind kind = at.node->kind;
    if ((kind != Kind::sum && kind != Kind::dot && kind != Kind::max) ||
        failed.program().whole().count[at.along[0]] < 2)
      continue;
    add_other_terms(failed, edits, {step});
    if (kind != Kind::max) by_axis[at.along[0]].push_back(step);
    if (!is_sum(at)) continue;
    add_padding(failed, edits, step);
    add_accumulators(failed, edits, step);
  }
  for (const auto& [axis, sums] : by_axis) {
    if (sums.size() > 1) add_other_terms(failed, edits, sums);
  }
}

}  // namespace ulpwise::engine
