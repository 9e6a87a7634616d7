// A step that is left out, done twice, done in another place, or is another step.
#include <deque>

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

constexpr int farthest_move = 3;       // In named steps.
constexpr int farthest_stand_in = 64;  // In steps, where neither is an input.
constexpr std::size_t most_factors = 5;

bool is_arithmetic(const Node& node) {
  return node.is(Function::add) || node.is(Function::subtract) || node.is(Function::multiply) ||
         node.is(Function::divide) || node.is(Function::maximum);
}

Function inverse_of(Function function) {
  switch (function) {
    case Function::add: return Function::subtract;
    case Function::subtract: return Function::add;
    case Function::multiply: return Function::divide;
    default: return Function::multiply;
  }
}

std::string doubled(const std::string& subject) {
  if (subject == "scale") return "wrong-scale";
  return (subject == "sinks" ? "sink" : subject) + "-doubled";
}

std::string inverted(const std::string& subject) {
  return subject == "scale" ? "wrong-scale" : subject + "-inverted";
}

class AlgebraEdits {
 public:
  AlgebraEdits(const FailedOutput& failed, Edits& edits)
      : failed_(failed), program_(failed.program()), edits_(edits) {}

  void add_all() {
    for (const int step : failed_.computed_steps()) {
      const Step& at = program_[step];
      if (at.node->constant && !at.is_named) continue;
      if (at.node->is(Function::where)) add_ignored_condition(step);
      if (is_arithmetic(*at.node)) {
        add_for_operand(step, 1);
        if (at.operands[0] != at.operands[1]) add_for_operand(step, 0);
      }
      if (!is_real(at)) continue;
      if (at.node->is(Function::subtract)) add_regrouping(step);
      if (at.node->skips_zero_weights) add_unskipped_zeros(step);
      if (at.node->kind == Kind::elementwise && at.operands.size() == 1) add_skipped_function(step);
      if (at.is_named && !at.node->constant) add_for_named(step);
    }
  }

 private:
  void add(std::string cause, std::string story, std::vector<Change> changes, double prior_cost,
           Nature nature = Nature::plain) {
    edits_.push_back({std::move(cause), std::move(story), std::move(changes), prior_cost, nature});
  }

  // An operand is spoken of by its own name, or else as a part of the step.
  struct Subject {
    std::string name, words;
    double prior_cost;
  };
  Subject subject_of(int step, std::size_t which) const {
    const int operand = known_as(program_, program_[step].operands[which]);
    const Step& at = program_[operand];
    if (at.is_named) return {slug(at), mention(at), 0};
    if (at.node->kind == Kind::constant)
      return {slug(program_[step]) + "-term", fmt::format("the constant {}", at.node->number),
              unnamed_step};
    // A term is known by the input or constant that only it brings in, as beta c is by c.
    const std::vector<int> shared = program_.cone(program_[step].operands[1 - which]);
    const Step* own = nullptr;
    for (const int used : program_.cone(operand)) {
      const Step& part = program_[known_as(program_, used)];
      if (!part.is_named || std::ranges::binary_search(shared, used)) continue;
      if (own == nullptr || own->node->constant || !part.node->constant) own = &part;
    }
    for (std::deque<int> open{operand}; own == nullptr && !open.empty(); open.pop_front()) {
      const Step& part = program_[open.front()];
      if (part.node->tensor) own = &part;
      if (!part.is_named && open.size() < 8)
        open.insert(open.end(), part.operands.begin(), part.operands.end());
    }
    if (own != nullptr) return {slug(*own), fmt::format("the term with {}", mention(*own)), 1};
    return {slug(program_[step]) + "-term", "an operand", unnamed_step};
  }

  void add_for_operand(int step, std::size_t which) {
    const Step& at = program_[step];
    const Function function = at.node->function;
    const bool commutes = function != Function::subtract && function != Function::divide;
    const bool is_constant = program_[at.operands[which]].node->constant;
    const Expression own = step_value(at.operands[which]),
                     rest = step_value(at.operands[1 - which]);
    const Subject subject = subject_of(step, which);
    const auto add_here = [&](const std::string& cause, std::string_view what,
                              const Expression& value, Nature nature = Nature::plain) {
      add(cause, fmt::format("{} {} in '{}'", subject.words, what, at.name), {{step, value}},
          subject.prior_cost, nature);
    };
    if (!is_real(at) && function == Function::multiply && is_constant && subject.prior_cost > 0) {
      return add(slug(at) + "-strides",
                 fmt::format("in '{}', an index advances by 1, not by {}", at.name,
                             *failed_.first().slice.value(at.operands[which]).data),
                 {{step, rest}}, unnamed_step, Nature::local);
    }
    const Expression without =
        which == 1 || commutes ? rest
                               : applied(function, {function == Function::divide ? 1. : 0., rest});
    add_here(left_out(subject.name), "is left out", without,
             is_constant ? Nature::masking : Nature::local);
    if (!is_real(at) || function == Function::maximum || (which == 0 && !commutes)) return;

    add_here(doubled(subject.name), "is applied twice", applied(function, {step_value(step), own}),
             Nature::local);
    const bool adds = function == Function::add || function == Function::subtract;
    add_here(adds ? subject.name + "-sign" : inverted(subject.name),
             adds ? "has the wrong sign" : "is replaced by its reciprocal",
             applied(inverse_of(function), {rest, own}));
    if (adds && which == 1) add_here("wrong-operator", "is a factor, and not a term,", rest * own);
    if (function == Function::add && is_constant) {
      add_here(subject.name + "-misplaced", "is a lower bound, and is not added,",
               at_least(rest, own));
    } else if (function == Function::add) {
      // As by each part of a split.
      add_here(doubled(subject.name), "is added $ times", rest + parameter() * own);
      edits_.back().prior_cost += 1;
      edits_.back().starts = each_of({3, 4, 8});
      edits_.back().fit = Fit::whole;
    }
    if (subject.prior_cost < unnamed_step) add_moves(step, which, subject, {step, without});
  }

  // The operation with that operand is done at another step of the path that it lies on.
  void add_moves(int step, std::size_t which, const Subject& subject, const Change& removal) {
    const int operand = program_[step].operands[which];
    const auto with_it = [&](const Expression& x) {
      return applied(program_[step].node->function, {x, step_value(operand)});
    };
    const auto add_at = [&](int target, std::string_view when) {
      if ((program_[operand].axes & ~program_[target].axes) != 0 || !is_real(program_[target]))
        return;
      add(subject.name + "-misplaced",
          fmt::format("{} is applied {} {}", subject.words, when, mention(program_[target])),
          {removal, {target, with_it(step_value(target))}}, subject.prior_cost + 2);
    };
    int moves = 0;
    for (const int later : failed_.first().slice.following(step)) {
      if (program_[later].is_named && moves++ < farthest_move) add_at(later, "after");
      // 1 / (sqrt(x) + eps) has no step of its own for the root.
      if (program_[later].node->is(Function::rsqrt) && program_[later].operands[0] == step) {
        add(subject.name + "-misplaced", subject.words + " is applied outside the square root",
            {removal, {later, 1 / with_it(applied(Function::sqrt, {step_value(step)}))}},
            subject.prior_cost);
      }
    }
    const std::vector<int> own = program_.cone(operand);
    const std::vector<int> before = program_.cone(program_[step].operands[1 - which]);
    moves = 0;
    for (auto earlier = before.rbegin() + 1; earlier != before.rend() && moves < farthest_move;
         ++earlier) {
      const Step& at = program_[*earlier];
      if (!at.is_named || at.node->constant || !is_real(at) ||
          std::ranges::binary_search(own, *earlier) || !failed_.first().slice.value(*earlier))
        continue;
      ++moves;
      add_at(*earlier, "too early, to");
    }
  }

  void add_ignored_condition(int step) {
    const Step& at = program_[step];
    const Step* condition = &program_[known_as(program_, at.operands[0])];
    for (const int part : std::vector(condition->operands)) {
      if (!condition->is_named && program_[part].is_named) condition = &program_[part];
    }
    for (const std::size_t branch : {1, 2}) {
      if (program_[at.operands[branch]].node->constant) continue;
      add(left_out(slug(*condition)),
          fmt::format("{} has no effect on '{}'", mention(*condition), at.name),
          {{step, step_value(at.operands[branch])}}, prior_cost_of(*condition), Nature::masking);
      if (program_[at.operands[3 - branch]].node->constant) add_for_mask(step, branch, *condition);
    }
  }

  void add_for_mask(int step, std::size_t branch, const Step& condition) {
    const std::vector<int>& operands = program_[step].operands;
    const Expression mask = step_value(operands[0]), shown = step_value(operands[branch]);
    // It may come before a step that undoes it, such as a cap.
    for (const int earlier : sources_of(operands[branch])) {
      if ((program_[operands[0]].axes & ~program_[earlier].axes) != 0) continue;
      std::vector<Expression> sides{mask, step_value(operands[1]), step_value(operands[2])};
      sides[branch] = step_value(earlier);
      add(slug(condition) + "-misplaced",
          fmt::format("{} is applied too early, to {}", mention(condition),
                      mention(program_[known_as(program_, earlier)])),
          {{earlier, applied(Function::where, sides)}, {step, shown}}, 2);
    }
  }

  // (a - b) - c as a - (b + c), which rounds at the size of b.
  void add_regrouping(int step) {
    const Step &at = program_[step], &inner = program_[at.operands[0]];
    if (!inner.node->is(Function::subtract)) return;
    const Expression both = step_value(inner.operands[1]) + step_value(at.operands[1]);
    const Type type = program_.arithmetic().u() > 1e-10 ? Type::fp32 : Type::fp64;
    add("cancellation",
        fmt::format("in '{}', what is subtracted is first added to {}, and loses its low bits",
                    at.name, mention(program_[inner.operands[1]])),
        {{step, step_value(inner.operands[0]) - rounded(both, type)}}, 0);
  }

  void add_unskipped_zeros(int step) {
    const Step& at = program_[step];
    const Term plainly{.verb = Verb::dot,
                       .operands = {step_value(at.operands[0]), step_value(at.operands[1])},
                       .axis = at.along[0]};
    add("zero-times-nan",
        fmt::format(
            "in '{}', values that are hidden are multiplied by zero, so their NaN gets through",
            at.name),
        {{step, plainly}}, -unusual, Nature::masking);
  }

  void add_skipped_function(int step) {
    const Step& at = program_[step];
    if (at.node->is(Function::copy) || at.node->is(Function::hold)) return;
    const std::string function =
        at.node->is(Function::negate) ? "sign" : name_of(at.node->function);
    add(function + "-missing", fmt::format("the {} in '{}' is left out", function, at.name),
        {{step, step_value(at.operands[0])}}, 1);
    add(function + "-doubled", fmt::format("the {} in '{}' is applied twice", function, at.name),
        {{step, applied(at.node->function, {step_value(step)}, at.node->type)}}, 2);
  }

  // The nearest named values that a step is made of, and that have its shape.
  std::vector<int> sources_of(int step) const {
    std::vector<int> sources, open = program_[step].operands;
    while (!open.empty() && sources.size() < 4) {
      const int source = open.back();
      open.pop_back();
      const Step& at = program_[source];
      if (!are_alike(program_, at.axes, program_[step].axes) || !is_real(at) ||
          !failed_.first().slice.value(source))
        continue;
      if (!program_[known_as(program_, source)].is_named) {
        open.insert(open.end(), at.operands.begin(), at.operands.end());
      } else if (std::ranges::count(sources, source) == 0) {
        sources.push_back(source);
      }
    }
    return sources;
  }

  void add_for_named(int step) {
    const Step& at = program_[step];
    const auto add_left_out = [&](const std::string& what, const Expression& value) {
      add_for_each_use(failed_, edits_,
                       {left_out(slug(at)), mention(at) + what, {{step, value}}, 1});
    };
    const std::vector<int> sources = sources_of(step);
    for (const int source : sources) {
      const Step& before = program_[known_as(program_, source)];
      add_left_out(before.name == at.name
                       ? " lacks its last operation"
                       : fmt::format(" is left out, and {} is used as it is", mention(before)),
                   step_value(source));
    }
    if (step != failed_.first().result->step) {
      add_left_out(" is taken as 0", 0);
      add_left_out(" is taken as 1", 1);
      add(replaced(slug(at)), mention(at) + " is taken as -1", {{step, -1}}, unusual);
    }
    add(slug(at) + "-sign", mention(at) + " has the wrong sign", {{step, 0 - step_value(step)}}, 1);
    add_stand_ins(step, sources);
  }

  // Such as x for its deviation from the mean. The catalogue's inputs are swapped as arguments.
  void add_stand_ins(int step, const std::vector<int>& sources) {
    const Step& at = program_[step];
    const bool is_catalogued = failed_.question().is_in_catalogue();
    const std::vector<int> later = failed_.first().slice.following(step);
    for (const int other : failed_.steps()) {
      const Step& like = program_[known_as(program_, other)];
      if (!like.is_named || !are_alike(program_, program_[other].axes, at.axes) || !is_real(like) ||
          (is_catalogued && program_.reads(step) && program_.reads(other)) || other == step ||
          (std::abs(other - step) > farthest_stand_in && !program_.reads(other)) ||
          std::ranges::binary_search(later, other) || std::ranges::count(sources, other) > 0)
        continue;
      const Result& result = *failed_.first().result;
      std::string story = fmt::format("{} is used in place of {}", mention(like), mention(at));
      if (like.name == at.name) story = fmt::format("another value of {} is used", mention(at));
      if (step == result.step && program_.reads(other))
        story = fmt::format(
            "'{}' holds the values of {}, as when it shares that memory and is not written",
            result.name, mention(like));
      const Edit edit{replaced(slug(at)), story, {{step, step_value(other)}}, unusual + 1};
      const bool is_short = !is_catalogued && std::ssize(failed_.steps()) < 2 * farthest_stand_in;
      is_short ? add_for_each_use(failed_, edits_, edit) : edits_.push_back(edit);
    }
  }

  const FailedOutput& failed_;
  const Program& program_;
  Edits& edits_;
};

}  // namespace

void add_algebra_edits(const FailedOutput& failed, Edits& edits) {
  AlgebraEdits(failed, edits).add_all();
}

// A kernel may group a product's factors in any way, so one may be added to any of the others.
void add_sums_for_products(const FailedOutput& failed, Edits& edits) {
  const Program& program = failed.program();
  const auto multiplies = [&](int step) {
    const Node& node = *program[step].node;
    return (node.is(Function::multiply) || node.kind == Kind::dot) && is_real(program[step]) &&
           !node.constant;
  };
  for (const int step : failed.computed_steps()) {
    if (!multiplies(step)) continue;
    const Step& at = program[step];
    std::vector<int> factors = at.operands;
    for (std::size_t i = 0; i < factors.size();) {
      const Step& factor = program[factors[i]];
      const bool splits = factor.node->is(Function::multiply) && !factor.node->constant &&
                          factors.size() < most_factors;
      if ((!splits && !passes_value_on(*factor.node)) ||
          !failed.first().slice.value(factor.operands[0])) {
        ++i;
        continue;
      }
      if (splits) factors.push_back(factor.operands[1]);
      factors[i] = factor.operands[0];
    }
    for (unsigned joined = 1; joined < 1U << factors.size(); ++joined) {
      for (std::size_t added = 0; added < factors.size(); ++added) {
        if ((joined >> added & 1) != 0 || (std::has_single_bit(joined) && joined > 1U << added))
          continue;
        Expression inner = 1, outer = 1;
        for (std::size_t i = 0; i < factors.size(); ++i) {
          Expression& product = (joined >> i & 1) != 0 ? inner : outer;
          if (i != added) product = product * step_value(factors[i]);
        }
        Expression value = (inner + step_value(factors[added])) * outer;
        if (at.node->kind == Kind::dot)
          value = Term{.verb = Verb::dot,
                       .operands = {value, 0 * place_along(at.along[0]) + 1},
                       .axis = at.along[0]};
        add_edit(edits, "wrong-operator",
                 fmt::format("{} is added, and not multiplied, in the product that gives '{}'",
                             mention(program[known_as(program, factors[added])]), at.name),
                 {step, value}, 1);
      }
    }
  }
}

// A factor of the formula that reaches one more step, as a weight or a scale does.
void add_extra_factors(const FailedOutput& failed, Edits& edits, bool are_rare) {
  const Program& program = failed.program();
  const auto is_read_by = [&](int step, Function function) {
    return std::ranges::any_of(failed.readers(step),
                               [&](int reader) { return program[reader].node->is(function); });
  };
  for (const int factor : failed.steps()) {
    const Step& named = program[known_as(program, factor)];
    if (!named.is_named || named.node->constant == are_rare ||
        !is_read_by(factor, Function::multiply))
      continue;
    for (const int step : failed.computed_steps()) {
      const Step& at = program[step];
      if (step == factor || !is_real(at) || at.node->constant ||
          (program[factor].axes & ~at.axes) != 0 ||
          !(at.is_named || is_read_by(step, Function::add) || is_read_by(step, Function::subtract)))
        continue;
      add_edit(edits, doubled(slug(named)),
               fmt::format("{} also multiplies {}", mention(named), mention(at)),
               {step, step_value(step) * step_value(factor)}, 1.5 + prior_cost_of(at));
    }
  }
}

}  // namespace ulpwise::engine
