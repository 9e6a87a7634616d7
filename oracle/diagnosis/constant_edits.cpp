// A constant that has another value, or a factor, offset or bound that the formula lacks.
#include "oracle/diagnosis/edit.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

constexpr double not_a_constant = 5;  // The oddity of a number that the formula has no place for.

double parameter_alone(double /*value*/, double parameter) { return parameter; }

// What kernels write for minus infinity.
std::vector<Parameters> sentinels() {
  return each_of(
      {-format_of(Type::fp32).max_finite, -1e30, -1e9, -1e6, -65504, -5e4, -1e4, -1e3, -100, 0});
}

bool feeds_reals(const Specimen& specimen, int step) {
  return std::ranges::any_of(specimen.readers(step), [&](int reader) {
    const Step& user = specimen.program()[reader];
    return is_real(user) && !user.node->is(Function::off_by);
  });
}

// A count that is off by one, a factor twice or half, or some round number that was a default.
std::vector<double> usual_mistakes(double value, bool is_whole) {
  std::vector<double> others{2 * value, value / 2};
  if (is_whole) others.insert(others.end(), {value - 1, value + 1});
  for (int decades = -3; decades <= 3 && std::isnormal(value); ++decades)
    others.push_back(std::pow(10, std::round(std::log10(std::abs(value))) + decades));
  return others;
}

void add_for_constant(const Specimen& specimen, Edits& edits, int step) {
  const Step& at = specimen.program()[step];
  const double value = *specimen.first().piece.value(step).data;
  const auto is_constant = [&](int reader) { return specimen.program()[reader].node->constant; };
  if (!at.is_named && std::ranges::all_of(specimen.readers(step), is_constant)) return;
  const std::string name = slug(at) + (at.is_named ? "" : "-constant");
  Edit edit{.cause = hides_keys(name) ? "window-edge" : "wrong-" + name,
            .story = fmt::format("{} is {}, not {:.7g}", mention(at), parameter_mark, value),
            .changes = {each_element(step, parameter_alone)},
            .oddity = oddity_of(at)};
  if (std::isinf(value)) {
    if (!feeds_reals(specimen, step)) return;
    edit.starts = sentinels();
    edit.explains_specials = true;
  } else if (!feeds_reals(specimen, step)) {
    if (!at.is_named) return;
    edit.starts = each_of({value - 1, value + 1});
    edit.fit = Fit::whole;
  } else {
    edit.starts = each_of({value * (1 + 0x1p-12)});
    edit.fit = Fit::real;
    if (at.is_named) {
      Edit& usual = edits.emplace_back(edit);
      usual.starts = each_of(usual_mistakes(value, at.node->whole));
    }
  }
  if (at.is_named) return add_for_each_use(specimen, edits, edit);
  edits.push_back(std::move(edit));
}

void add_for_variable(const Specimen& specimen, Edits& edits, int step) {
  const Step& at = specimen.program()[step];
  const Piece& piece = specimen.first().piece;
  const auto add = [&](const char* ending, const char* what, auto function,
                       const std::vector<double>& starts) {
    edits.push_back({.cause = slug(at) + ending,
                     .story = fmt::format("{} is {} {}", mention(at), what, parameter_mark),
                     .changes = {each_element(step, function)},
                     .oddity = not_a_constant,
                     .starts = each_of(starts),
                     .fit = Fit::real});
  };
  const Array sizes = piece.box().dense(finite_part(piece.box(), piece.value(step)), at.axes);
  const double most = largest_magnitude(std::span(sizes.data, piece.box().size(at.axes)));
  add("-factor", "multiplied by", [](double x, double factor) { return x * factor; },
      {1 + 0x1p-12});
  if (slug(at) == "scaled-scores") edits.back().cause = "wrong-scale";
  if (specimen.program().reads(step)) {
    add("-offset", "shifted by", [](double x, double by) { return x + by; }, {1, -1});
    edits.back().fit = Fit::none;
    edits.back().oddity = 1;
  }
  if (most == 0) return;
  add("-offset", "shifted by", [](double x, double by) { return x + by; }, {most / 1024});
  edits.back().only_locates = true;
  const std::vector<double> bounds{0.8 * most, 0.4 * most, 0.1 * most};
  add(
      "-clamped", "limited in size to",
      [](double x, double bound) {
        return std::isinf(x) ? x : std::copysign(std::min(std::abs(x), bound), x);
      },
      bounds);
  if (*std::min_element(sizes.data, sizes.data + piece.box().size(at.axes)) < 0)
    add(
        "-clamped", "limited from above to",
        [](double x, double bound) { return std::min(x, bound); }, bounds);
}

// A softmax gives the same whatever is subtracted, until an exponential leaves the range.
void add_for_maximum(Edits& edits, const Step& at, int step) {
  edits.push_back(
      {.cause = "finite-initial-" + slug(at),
       .story = fmt::format("{} starts from {}, not from -inf", mention(at), parameter_mark),
       .changes = {each_element(step, [](double x, double floor) { return std::max(x, floor); })},
       .oddity = -unusual,
       .starts = sentinels(),
       .explains_specials = true});
  // fma(score, c, -max * c) takes the rounded product from the exact one.
  const auto with_residue = [](double x, double) {
    return std::isfinite(x) ? x - format_of(Type::fp32).ulp(x) : x;
  };
  edits.push_back(
      {.cause = "fma-residue",
       .story = mention(at) + " is rounded and the scores are not, which overflows at this size",
       .changes = {each_element(step, with_residue)},
       .oddity = -2,
       .explains_specials = true});
  edits.push_back({.cause = left_out(slug(at)),
                   .story = mention(at) + " is not subtracted",
                   .changes = {each_element(step, [](double, double) { return 0; })},
                   .explains_specials = true});
}

}  // namespace

void add_constant_edits(const Specimen& specimen, Edits& edits) {
  for (const int step : specimen.steps()) {
    const Step& at = specimen.program()[step];
    if (at.node->constant) {
      add_for_constant(specimen, edits, step);
    } else if (at.node->kind == Kind::max) {
      add_for_maximum(edits, at, step);
    } else if (at.is_named && (is_real(at) || feeds_reals(specimen, step)) &&
               !at.node->is(Function::equal)) {
      add_for_variable(specimen, edits, step);
    }
  }
}

}  // namespace ulpwise::engine
