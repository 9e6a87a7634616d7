// A value that is rounded to a narrower type.
#include <numbers>

#include "oracle/diagnosis/edit.hpp"
#include "oracle/diagnosis/running_maximum.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

struct Cast {
  NarrowType to;
  Rounding rounding = Rounding::nearest_even;

  double operator()(double value, double = 0) const { return format->round(value, {rounding}); }
  bool truncates() const { return rounding == Rounding::toward_zero; }
  // Where a clause admits the rounding, the cause has its name, and so leads to it.
  std::string cause(const std::string& subject) const {
    if (truncates()) return "truncated-" + (subject == "exponentials" ? "probabilities" : subject);
    if (format->bits() == 8 && subject == "probabilities") return "fp8-probabilities";
    if (format->bits() == 16) {
      if (subject == "scores" || subject == "scaled-scores" || subject == "products")
        return "16-bit-scores";
      if (subject == "scale") return "16-bit-scale";
      if (subject == "denominator") return "16-bit-sum";
      if (subject == "exponentials") return "rounded-exponentials";
    }
    return fmt::format("{}-{}", name_of(to.type), subject);
  }
  std::string words() const {
    return fmt::format("{} to {}", truncates() ? "truncated" : "rounded", name_of(to.type));
  }
  double oddity() const { return to.oddity() + (truncates() ? 1 : 0); }

  const Format* format = &format_of(to.type);
};

class RoundingEdits {
 public:
  RoundingEdits(const Specimen& specimen, Edits& edits)
      : specimen_(specimen), program_(specimen.program()), edits_(edits) {}

  void add_all() {
    for (const NarrowType& type : narrow_types(specimen_)) {
      const Cast nearest{type}, truncating{type, Rounding::toward_zero};
      for (const int step : specimen_.steps()) {
        if (!is_new_value(specimen_, step)) continue;
        const bool is_likely = program_[step].is_named || type.is_in_sight;
        if (is_likely) add_plain(step, nearest);
        if (program_[step].is_named && type.is_in_sight) add_plain(step, truncating);
        if (type.is_in_sight) add_after_factors(step, nearest);
        add_for_weights(step, nearest);
        if (type.is_in_sight) add_for_weights(step, truncating);
      }
      add_groups(nearest);
    }
    add_dot_operands({{Type::tf32, true}});
    add_dot_operands({{Type::tf32, true}, Rounding::toward_zero});
    add_clauses();
    add_output_casts();
    for (const int step : specimen_.steps()) {
      if (is_new_value(specimen_, step) && program_[step].is_named) add_integers(step);
    }
  }

 private:
  bool is_output(int step) const { return step == specimen_.first().result->step; }

  bool changes_nothing(int step, const Cast& cast) const {
    const Piece& piece = specimen_.first().piece;
    const Array values = piece.box().dense(piece.value(step), program_[step].axes);
    const std::int64_t count = std::min<std::int64_t>(piece.box().size(values.axes), 4096);
    return std::all_of(values.data, values.data + count,
                       [&](double value) { return cast(value) == value || std::isnan(value); });
  }

  const Step& subject(int step) const { return program_[known_as(program_, step)]; }

  // Whether the formula holds the step in that type, itself or once it is scaled.
  bool admits(int step, const Cast& cast) const {
    const Node& node = *program_[step].node;
    if (node.is(Function::hold)) return node.type == cast.to.type && !cast.truncates();
    return std::ranges::any_of(specimen_.readers(step), [&](int reader) {
      const Step& user = program_[reader];
      const auto is_constant = [&](int operand) { return program_[operand].node->constant; };
      const bool scales =
          user.node->is(Function::multiply) && std::ranges::any_of(user.operands, is_constant);
      return (scales || user.node->is(Function::hold)) && admits(reader, cast);
    });
  }

  void add_plain(int step, const Cast& cast) {
    if (changes_nothing(step, cast)) return;
    if (is_output(step) &&
        cast.to.type ==
            specimen_.question().problem().tensor(specimen_.first().result->name).type())
      return;
    const Step& at = subject(step);
    const Edit edit{
        .cause = is_output(step) && !is_reduction(at) ? "element-type" : cast.cause(slug(at)),
        .story = fmt::format("{} is {}", mention(at), cast.words()),
        .changes = {each_element(step, cast)},
        .oddity = oddity_of(at) + cast.oddity(),
        .is_admitted = admits(step, cast)};
    if (cast.to.is_in_sight) return add_for_each_use(specimen_, edits_, edit);
    edits_.push_back(edit);
  }

  // Kernels fold constants into a value before they round it: the scale into q, or log2 e into
  // the argument of exp2.
  void add_after_factors(int step, const Cast& cast) {
    if (!subject(step).is_named || program_[step].node->constant) return;
    const bool feeds_dot = std::ranges::any_of(specimen_.readers(step), [&](int reader) {
      return program_[reader].node->kind == Kind::dot;
    });
    std::vector<double> factors;
    bool reaches_exp = false;
    for (const int later : specimen_.steps()) {
      const Step& at = program_[later];
      if (at.node->is(Function::exp) && std::ranges::count(program_.cone(later), step) > 0)
        reaches_exp = true;
      if (feeds_dot && at.node->constant && at.is_named && is_real(at))
        factors.push_back(*specimen_.first().piece.value(later).data);
    }
    std::erase_if(factors, [](double factor) { return !std::isnormal(factor); });
    if (reaches_exp) {
      for (const double factor : std::vector(factors))
        factors.push_back(factor * std::numbers::log2e);
      factors.push_back(std::numbers::log2e);
    }
    if (factors.empty()) return;
    const auto rounded = [cast](double value, double factor) {
      return cast(static_cast<float>(value) * static_cast<float>(factor)) / factor;
    };
    const Step& at = subject(step);
    edits_.push_back({.cause = feeds_dot && program_.reads(step) ? "prescaled-" + slug(at)
                                                                 : cast.cause(slug(at)),
                      .story = fmt::format("{} is multiplied by {} and then {}", mention(at),
                                           parameter_mark, cast.words()),
                      .changes = {each_element(step, rounded)},
                      .starts = each_of(factors)});
  }

  // Exponentials are rounded as they stand in the kernel: against the maximum so far, after they
  // are normalised, or spread over the type's range.
  void add_for_weights(int step, const Cast& cast) {
    const std::optional<int> axis = axis_of_weights(specimen_, step);
    if (!axis) return;
    const auto against = [cast](const Site& site, const Array& unit) {
      return site.box().map(site.value, unit,
                            [&](double p, double of) { return of > 0 ? cast(p / of) * of : p; });
    };
    const auto add = [&](std::string_view how, auto unit, const std::vector<double>& starts) {
      const Change change{step, [=](const Site& site) { return against(site, unit(site)); }};
      add_for_each_use(
          specimen_, edits_,
          {.cause = cast.cause(slug(program_[step])),
           .story = fmt::format("{} is {} {}", mention(program_[step]), cast.words(), how),
           .changes = {change},
           .oddity = cast.oddity(),
           .starts = each_of(starts),
           .is_admitted = admits(step, cast)});
    };
    add(
        "against a running maximum",
        [axis](const Site& site) {
          return running_maximum(site.box(), site.value, *axis, site.parameters[0]);
        },
        tile_lengths(program_.whole().count[*axis]));
    add("after it is normalised",
        [axis](const Site& site) { return site.box().total(site.value, *axis); }, {0});
    if (cast.format->bits() == 8) {
      add("in a wider range", [](const Site& site) { return scalar(1 / site.parameters[0]); },
          {256, cast.format->max_finite});
    }
  }

  // With one scale for each row, or a fixed one.
  void add_integers(int step) {
    const Step& at = program_[step];
    if (at.axes == 0) return;
    const int axis = order_of(at.axes).back();
    const auto on_grid = [](double x, double unit) {
      return unit > 0 && std::isfinite(x) ? std::nearbyint(x / unit) * unit : x;
    };
    const auto by_row = [=](const Site& site) {
      const Box& box = site.box();
      const Array most = box.along(finite_part(box, site.value), axis, largest_magnitude);
      return box.map(site.value, most,
                     [&](double x, double size) { return on_grid(x, size / site.parameters[0]); });
    };
    edits_.push_back({.cause = "integer-" + slug(at),
                      .story = fmt::format("{} is rounded to {} steps of its row's largest",
                                           mention(at), parameter_mark),
                      .changes = {{step, by_row}},
                      .oddity = unusual,
                      .starts = each_of({127, 255})});
    edits_.push_back(
        {.cause = "integer-" + slug(at),
         .story = fmt::format("{} is rounded to multiples of {}", mention(at), parameter_mark),
         .changes = {each_element(step, on_grid)},
         .oddity = 2 * unusual,
         .starts = each_of({1, 0x1p-2, 0x1p-3, 0x1p-4, 0x1p-5, 0x1p-6, 0x1p-7, 0x1p-8})});
  }

  template <typename Function>
  void add_group(Edit edit, const std::function<bool(int)>& holds_for, Function function) {
    for (const int step : specimen_.steps()) {
      if (is_real(program_[step]) && holds_for(step))
        edit.changes.push_back(each_element(step, function));
    }
    if (!edit.changes.empty()) edits_.push_back(std::move(edit));
  }

  void add_groups(const Cast& cast) {
    const std::string type(name_of(cast.to.type));
    add_group(
        {.cause = "element-type",
         .story = "the inputs are " + cast.words(),
         .oddity = cast.oddity() - 1},
        [&](int step) { return program_.reads(step) && !changes_nothing(step, cast); }, cast);
    const auto is_computed = [&](int step) {
      return !program_.reads(step) && !program_[step].node->constant;
    };
    add_group({.cause = type + "-arithmetic",
               .story = "every step is " + cast.words(),
               .oddity = cast.oddity()},
              is_computed, cast);
    add_group(
        {.cause = "element-type",
         .story = "the inputs and the output are " + cast.words(),
         .oddity = cast.oddity()},
        [&](int step) { return program_.reads(step) || is_output(step); }, cast);
  }

  void add_dot_operands(const Cast& cast) {
    Edit edit{.cause = std::string(name_of(cast.to.type)),
              .story = "the operands of matrix products are " + cast.words(),
              .oddity = -2};
    // It has fp16's digits.
    if (specimen_.has_type(Type::fp16)) edit.oddity = 2 * unusual;
    for (const int step : specimen_.steps()) {
      if (program_[step].node->kind != Kind::dot) continue;
      for (const int operand : program_[step].operands) {
        if (!changes_nothing(operand, cast))
          edit.changes.push_back(each_element(operand, cast, step));
      }
    }
    if (!edit.changes.empty()) edits_.push_back(std::move(edit));
  }

  // The formula says which values each clause lets a kernel round. It may round all or any one.
  void add_clauses() {
    std::map<std::string, Edit> by_clause;
    for (const int step : specimen_.steps()) {
      for (const auto& [clause, type] : program_[step].weaker_holds) {
        const Cast cast{{type, true}};
        const Edit one{.cause = clause,
                       .story = fmt::format("{} is {}", mention(program_[step]), cast.words()),
                       .changes = {each_element(step, cast)},
                       .oddity = -1};
        add_for_each_use(specimen_, edits_, one);
        Edit& all =
            by_clause.try_emplace(clause, Edit{.cause = clause, .oddity = -1}).first->second;
        all.story += (all.story.empty() ? "" : ", and ") + one.story;
        all.changes.push_back(one.changes[0]);
      }
    }
    for (auto& [clause, edit] : by_clause) {
      if (edit.changes.size() > 1) edits_.push_back(std::move(edit));
    }
  }

  // Another rounding of the output is the usual one of a value that lies half an ulp away.
  void add_output_casts() {
    const Sample& first = specimen_.first();
    const Format& format = first.cast.format;
    const auto add = [&](const char* cause, std::string_view how, auto function) {
      edits_.push_back({.cause = cause,
                        .story = fmt::format("'{}' is {}", first.result->name, how),
                        .changes = {each_element(first.result->step, function)},
                        .oddity = -1});
    };
    add("truncated-output", "truncated, not rounded to nearest", [&format](double x, double) {
      return std::abs(x) < format.ulp(x) / 2 ? 0 : x - std::copysign(format.ulp(x) / 2, x);
    });
    add("output-rounding", "rounded away from zero", [&format](double x, double) {
      return x == 0 ? x : x + std::copysign(format.ulp(x) / 2, x);
    });
    add("output-rounding", "rounded up",
        [&format](double x, double) { return x + format.ulp(x) / 2; });
    add("output-rounding", "rounded down",
        [&format](double x, double) { return x - format.ulp(x) / 2; });
  }

  const Specimen& specimen_;
  const Program& program_;
  Edits& edits_;
};

}  // namespace

bool is_new_value(const Specimen& specimen, int step) {
  const Program& program = specimen.program();
  const Step& at = program[step];
  if (!is_real(at) || (at.node->kind == Kind::constant && !at.is_named)) return false;
  if (at.is_named || program.reads(step)) return true;
  const auto is_held = [&](int reader) {
    return program[reader].node->is(Function::hold) || program[reader].node->is(Function::off_by);
  };
  return !at.node->is(Function::where) && !at.node->is(Function::negate) &&
         at.node->kind != Kind::gather && std::ranges::none_of(specimen.readers(step), is_held);
}

void add_rounding_edits(const Specimen& specimen, Edits& edits) {
  RoundingEdits(specimen, edits).add_all();
}

}  // namespace ulpwise::engine
