// A value that is rounded to a narrower type, or leaves its range.
#include <numbers>
#include <utility>

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

using Loss = Rewrite::Loss;

struct Cast {
  NarrowType to;
  Loss loss = Loss::rounded;

  Expression operator()(const Expression& x) const {
    if (loss != Loss::truncated) return rounded(x, to.type);
    return Term{.verb = Verb::truncated, .operands = {x}, .type = to.type};
  }
  std::string words() const {
    return fmt::format("{} to {}", loss == Loss::truncated ? "truncated" : "rounded",
                       name_of(to.type));
  }
  double prior_cost() const { return to.prior_cost() + (loss == Loss::truncated ? 1 : 0); }
};

Expression flushed(const Expression& x, Type type) {
  return chosen(size_of(x) < format_of(type).min_normal, 0, x);
}

class RoundingEdits {
 public:
  RoundingEdits(const FailedOutput& failed, Edits& edits) : failed_(failed), edits_(edits) {}

  void add_all() {
    std::vector<int> steps = failed_.steps();
    std::erase_if(steps, [&](int step) { return !is_new_value(step); });
    for (const NarrowType& type : narrow_types(failed_)) {
      const Cast nearest{type}, truncating{type, Loss::truncated};
      for (const int step : steps) {
        if (program_[step].is_named || type.is_in_sight) add_plain(step, nearest);
        add_for_weights(step, nearest);
        if (!type.is_in_sight) continue;
        if (program_[step].is_named) add_plain(step, truncating);
        add_after_factors(step, nearest);
        add_for_weights(step, truncating);
        add_range(step, type.type);
      }
      add_groups(nearest);
      if (type.type == sixteen_bit_.value_or(Type::bf16))
        add_dot_operands("16-bit-operands", nearest, 1);
    }
    // It has fp16's digits.
    for (const Loss loss : {Loss::rounded, Loss::truncated})
      add_dot_operands("tf32", {{Type::tf32, true}, loss},
                       failed_.has_type(Type::fp16) ? 2 * unusual : -2);
    add_clauses();
    add_output_casts();
    add_compute_range();
    for (const int step : steps) add_integers(step);
  }

 private:
  // Rounding a step that only passes values on is the same as rounding those.
  bool is_new_value(int step) const {
    const Step& at = program_[step];
    if (!is_real(at) || (at.node->kind == Kind::constant && !at.is_named)) return false;
    if (at.is_named || program_.reads(step)) return true;
    const auto is_held = [&](int reader) {
      return program_[reader].node->is(Function::hold) ||
             program_[reader].node->is(Function::off_by);
    };
    return !at.node->is(Function::where) && !at.node->is(Function::negate) &&
           at.node->kind != Kind::gather && std::ranges::none_of(failed_.readers(step), is_held);
  }

  bool is_output(int step) const { return step == failed_.first().result->step; }
  const Step& subject(int step) const { return program_[known_as(program_, step)]; }

  bool holds(Type type, int step) const {
    return std::ranges::all_of(slice_.elements_of(step), [&format = format_of(type)](double x) {
      return format.round(x) == x || std::isnan(x);
    });
  }

  // The clause that admits it. That gives the line where the name alone would admit other values.
  std::string clause_for(int step, const Cast& cast) const {
    const Step& at = subject(step);
    const auto is_namesake = [&](int other) {
      return program_[other].name != at.name && slug(program_[other]) == slug(at);
    };
    const std::string own = slug_of(at.name, std::ranges::any_of(failed_.steps(), is_namesake));
    return clause_of({cast.loss, cast.to.type, own}, sixteen_bit_);
  }

  // Whether the formula holds the step in that type, itself or once it is scaled.
  bool admits(int step, const Cast& cast) const {
    const Node& node = *program_[step].node;
    if (node.is(Function::hold)) return node.type == cast.to.type && cast.loss == Loss::rounded;
    return std::ranges::any_of(failed_.readers(step), [&](int reader) {
      const Step& user = program_[reader];
      const auto is_constant = [&](int operand) { return program_[operand].node->constant; };
      const bool scales =
          user.node->is(Function::multiply) && std::ranges::any_of(user.operands, is_constant);
      return (scales || user.node->is(Function::hold)) && admits(reader, cast);
    });
  }

  Edit rounding(int step, const Cast& cast, std::string_view how, const Expression& value) const {
    return {clause_for(step, cast),
            fmt::format("{} is {}{}", mention(subject(step)), cast.words(), how),
            {{step, value}},
            prior_cost_of(subject(step)) + cast.prior_cost(),
            admits(step, cast) ? Nature::admitted : Nature::plain};
  }

  void add_plain(int step, const Cast& cast) {
    if (holds(cast.to.type, step) || (is_output(step) && output_type_ == cast.to.type)) return;
    Edit edit = rounding(step, cast, "", cast(step_value(step)));
    if (is_output(step) && !is_sum(subject(step)) && failed_.question().is_in_catalogue())
      edit.clauses = std::exchange(edit.cause, "element-type");
    if (cast.to.is_in_sight) return add_for_each_use(failed_, edits_, edit);
    edits_.push_back(edit);
  }

  // Kernels fold constants into a value before they round it: the scale into q, or log2 e into
  // the argument of exp2.
  void add_after_factors(int step, Cast cast) {
    if (!subject(step).is_named || program_[step].node->constant) return;
    const bool feeds_dot = std::ranges::any_of(failed_.readers(step), [&](int reader) {
      return program_[reader].node->kind == Kind::dot;
    });
    std::vector<double> factors;
    for (const int other : failed_.steps()) {
      const Step& at = program_[other];
      if (feeds_dot && at.node->constant && at.is_named && is_real(at))
        factors.push_back(*slice_.value(other).data);
    }
    std::erase_if(factors, [](double factor) { return !std::isnormal(factor); });
    if (std::ranges::any_of(slice_.following(step),
                            [&](int later) { return program_[later].node->is(Function::exp); })) {
      for (const double factor : std::vector(factors))
        factors.push_back(factor * std::numbers::log2e);
      factors.push_back(std::numbers::log2e);
    }
    if (program_.reads(step)) cast.loss = Loss::prescaled;
    const Expression product = step_value(step) * rounded(parameter(), Type::fp32);
    edits_.push_back({.cause = clause_for(step, cast),
                      .story = fmt::format("{} is multiplied by $ and then {}",
                                           mention(subject(step)), cast.words()),
                      .changes = {{step, cast(rounded(product, Type::fp32)) / parameter()}},
                      .starts = each_of(factors)});
  }

  // Exponentials are rounded as they stand in the kernel: against the maximum so far, after they
  // are normalised, or spread over the type's range.
  void add_for_weights(int step, const Cast& cast) {
    const std::optional<int> axis = axis_of_weights(failed_, step);
    if (!axis) return;
    const Expression p = step_value(step);
    const auto add = [&](const char* how, const Expression& unit,
                         const std::vector<double>& starts) {
      Edit edit = rounding(step, cast, how, chosen(0 < unit, cast(p / unit) * unit, p));
      edit.prior_cost = cast.prior_cost();
      edit.starts = each_of(starts);
      add_for_each_use(failed_, edits_, edit);
    };
    const std::int64_t count = program_.whole().count[*axis];
    add(" against a running maximum", by_tile(Verb::running_maximum, p, *axis, parameter()),
        tile_lengths(count, true));
    add(" after it is normalised", by_tile(Verb::tile_total, p, *axis, parameter()),
        {static_cast<double>(count)});
    if (const Format& format = format_of(cast.to.type); format.bits() == 8)
      add(" in a wider range", 1 / parameter(), {256, format.max_finite});
  }

  // With one scale for each row, or a fixed one.
  void add_integers(int step) {
    const Step& at = program_[step];
    if (at.axes == 0 || !at.is_named) return;
    const int axis = order_of(at.axes).back();
    const Expression x = step_value(step), size = chosen(size_of(x) < infinity, size_of(x), 0);
    const auto row = static_cast<double>(program_.whole().count[axis]);
    const auto add = [&](const char* how, const Expression& unit,
                         const std::vector<double>& starts) {
      add_edit(edits_, "integer-" + slug(at), mention(at) + how,
               {step, chosen(0 < unit, applied(Function::nearest, {x / unit}) * unit, x)}, unusual,
               Nature::plain, each_of(starts));
    };
    add(" is rounded to $ steps of its row's largest",
        by_tile(Verb::tile_maximum, size, axis, row) / parameter(), {127, 255});
    add(" is rounded to multiples of 1 / $", 1 / parameter(), powers_of_two(1, 512));
  }

  void add_groups(const Cast& cast) {
    Edit inputs{"element-type", "the inputs are " + cast.words(), {}, cast.prior_cost() - 1};
    Edit all{clause_of({cast.loss, cast.to.type, std::string(Rewrite::arithmetic)}, sixteen_bit_),
             "every step is " + cast.words(),
             {},
             cast.prior_cost()};
    for (const int step : failed_.steps()) {
      if (!is_real(program_[step]) || program_[step].node->constant) continue;
      if (program_.reads(step) && holds(cast.to.type, step)) continue;
      (program_.reads(step) ? inputs : all).changes.push_back({step, cast(step_value(step))});
      if (program_.reads(step)) inputs.clauses += clause_for(step, cast) + ",";
    }
    if (!all.changes.empty()) edits_.push_back(all);
    if (inputs.changes.empty()) return;
    edits_.push_back(inputs);
    const int output = failed_.first().result->step;
    inputs.story = "the inputs and the output are " + cast.words();
    inputs.changes.push_back({output, cast(step_value(output))});
    inputs.clauses += clause_for(output, cast);
    inputs.prior_cost += 1;
    edits_.push_back(inputs);
  }

  void add_dot_operands(const char* clause, const Cast& cast, double prior_cost) {
    Edit edit{clause, "the operands of matrix products are " + cast.words(), {}, prior_cost};
    for (const int step : failed_.steps()) {
      if (program_[step].node->kind != Kind::dot) continue;
      for (const int operand : program_[step].operands) {
        if (slice_.value(operand) && !holds(cast.to.type, operand) && !admits(operand, cast))
          edit.changes.push_back({operand, cast(step_value(operand)), step});
      }
    }
    // One alone goes by its own name.
    if (edit.changes.size() > (cast.to.type == Type::tf32 ? 0 : 1)) edits_.push_back(edit);
  }

  // The formula says which values each clause lets a kernel round. It may round all or any one.
  void add_clauses() {
    std::vector<double> constants;
    constants.reserve(program_.size());
    for (int step = 0; step < program_.size(); ++step)
      constants.push_back(program_[step].node->number);
    std::erase(constants, 0);
    std::map<std::string, Edit> by_clause;
    const auto add = [&](const Edit& one) {
      add_for_each_use(failed_, edits_, one);
      Edit& all = by_clause.try_emplace(one.cause, Edit{one.cause, "", {}, -1}).first->second;
      all.story += (all.story.empty() ? "" : ", and ") + one.story;
      all.changes.push_back(one.changes[0]);
    };
    for (const int step : failed_.steps()) {
      const Step& at = program_[step];
      for (const auto& [clause, type] : at.weaker_holds) {
        add({clause,
             fmt::format("{} is rounded to {}", mention(at), name_of(type)),
             {{step, rounded(step_value(step), type)}},
             -1});
      }
      const std::optional<Complement> formed = complement_of(at.node->number, constants);
      if (at.node->kind == Kind::constant && formed) {
        add({clause_of({Loss::rounded, Type::fp32, std::string(Rewrite::complement)}, {}),
             fmt::format("{} is formed from 1 - {:.7g}{} in fp32", mention(at), formed->beta,
                         formed->power > 1 ? fmt::format("^{}", formed->power) : ""),
             {{step, formed->value}},
             -1});
      }
      if (!quantises(*at.node)) continue;
      // This moves no value but a tie across the middle, since those have fp32's digits.
      const Expression moved = step_value(at.operands[0]) * (1 + 0x1p-40);
      add({"ties-away",
           fmt::format("{} rounds ties away from zero", mention(at)),
           {{step, applied(at.node->function, {moved}, at.node->type)}},
           -1});
    }
    for (const auto& [clause, edit] : by_clause) {
      if (edit.changes.size() > 1) edits_.push_back(edit);
    }
  }

  // Another rounding of the output is the usual one of a value that lies half an ulp away.
  void add_output_casts() {
    const Result& result = *failed_.first().result;
    const Expression x = step_value(result.step);
    const Expression half =
        0.5 * Expression(Term{.verb = Verb::spacing, .operands = {x}, .type = output_type_});
    const Expression outward = half * ((0 < x) - (x < 0));
    const auto add = [&](const char* cause, const char* how, const Expression& value) {
      add_edit(edits_, cause, fmt::format("'{}' is {}", result.name, how), {result.step, value},
               -1);
    };
    add("truncated-output", "truncated, not rounded to nearest",
        chosen(size_of(x) < half, 0, x - outward));
    add("output-rounding", "rounded away from zero", x + outward);
    add("output-rounding", "rounded up", x + half);
    add("output-rounding", "rounded down", x - half);
  }

  void add_range(int step, Type type) {
    const Format& format = format_of(type);
    const std::vector<double> values = slice_.elements_of(step);
    const auto has_size_between = [&](double low, double high) {
      return std::ranges::any_of(values,
                                 [&](double x) { return std::abs(x) > low && std::abs(x) < high; });
    };
    const Step& at = subject(step);
    const Expression x = step_value(step);
    const auto add = [&](const std::string& cause, const char* what, const Expression& value,
                         double prior_cost = 0) {
      add_edit(edits_, cause, fmt::format("{} {} in {}", mention(at), what, name_of(type)),
               {step, value}, prior_cost_of(at) + prior_cost, Nature::range);
    };
    if (has_size_between(format.max_finite, infinity)) {
      const std::string name = is_output(step) ? "output" : slug(at);
      add(name + "-overflow", "overflows",
          chosen(format.max_finite < size_of(x), rounded(x, type), x));
      add(name + "-overflow", "overflows, being held", rounded(x, type), -1);
      add(name + "-saturated", "stops at the largest value",
          at_most(at_least(x, -format.max_finite), format.max_finite));
    }
    if (!has_size_between(0, format.min_normal)) return;
    add("flush-subnormals", "is flushed to zero where it is subnormal", flushed(x, type));
    if (!program_.reads(step))
      add(slug(at) + "-underflow", "underflows",
          chosen(size_of(x) < format.min_normal, rounded(x, type), x));
  }

  // Slices are computed in the kernel's own arithmetic, so its overflows need no change.
  void add_compute_range() {
    const auto is_finite = [&](int step) {
      return !slice_.value(step) || std::ranges::all_of(slice_.elements_of(step),
                                                        [](double x) { return std::isfinite(x); });
    };
    const auto overflows = [&](int step) {
      return !program_.reads(step) && !program_[step].node->constant && !is_finite(step) &&
             std::ranges::all_of(program_[step].operands, is_finite);
    };
    if (const auto first = std::ranges::find_if(failed_.steps(), overflows);
        first != failed_.steps().end()) {
      edits_.push_back({slug(program_[*first]) + "-overflow",
                        mention(program_[*first]) + " overflows in fp32",
                        {},
                        -1,
                        Nature::range});
    }
    Edit reads{"flush-subnormals", "subnormal inputs are read as zero", {}, -1, Nature::range};
    Edit all{"flush-subnormals", "subnormal fp32 values are flushed to zero", {}, 0, Nature::range};
    for (const int step : failed_.steps()) {
      if (!is_real(program_[step])) continue;
      const Expression x = step_value(step);
      if (program_.reads(step))
        reads.changes.push_back({step, flushed(x, Stored(program_, step).tensor.type())});
      all.changes.push_back({step, flushed(x, Type::fp32)});
    }
    edits_.insert(edits_.end(), {reads, all});
  }

  const FailedOutput& failed_;
  Edits& edits_;
  const Program& program_ = failed_.program();
  const Slice& slice_ = failed_.first().slice;
  Type output_type_ = failed_.question().problem().tensor(failed_.first().result->name).type();
  std::optional<Type> sixteen_bit_ = failed_.has_type(Type::fp16)   ? std::optional(Type::fp16)
                                     : failed_.has_type(Type::bf16) ? std::optional(Type::bf16)
                                                                    : std::nullopt;
};

}  // namespace

void add_rounding_edits(const FailedOutput& failed, Edits& edits) {
  RoundingEdits(failed, edits).add_all();
}

}  // namespace ulpwise::engine
