// A step that is left out, done twice, done in another place, or is another step.
#include <deque>

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

constexpr int farthest_move = 3;  // In named steps.

Array applied(const Box& box, Function function, const Array& x, const Array& y) {
  const AxisSet axes = x.axes | y.axes;
  Array result = box.make(axes);
  Runnable runs(box, axes);
  const double* left = runs.of(x);
  compute({function, Type::fp64, box.size(axes), {left, runs.of(y), left}, result.data});
  return result;
}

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
  AlgebraEdits(const Specimen& specimen, Edits& edits)
      : specimen_(specimen), program_(specimen.program()), edits_(edits) {}

  void add_all() {
    for (const int step : specimen_.first().piece.plan().steps) {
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
      if (!at.node->constant && (at.is_named || is_addend(step))) add_extra_factors(step);
    }
  }

 private:
  void add(std::string cause, std::string story, std::vector<Change> changes, double oddity) {
    edits_.push_back({std::move(cause), std::move(story), std::move(changes), oddity});
  }

  // An operand is spoken of by its own name, or else as a part of the step.
  struct Subject {
    std::string name, words;
    double oddity;
  };
  Subject subject_of(int step, std::size_t which) const {
    const int operand = known_as(program_, program_[step].operands[which]);
    const Step& at = program_[operand];
    if (at.is_named) return {slug(at), mention(at), 0};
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
    return {slug(program_[step]) + "-term",
            fmt::format("an operand of {}", mention(program_[step])), unnamed_step};
  }

  void add_for_operand(int step, std::size_t which) {
    const Step& at = program_[step];
    const Function function = at.node->function;
    const bool commutes = function != Function::subtract && function != Function::divide;
    const std::size_t other = 1 - which;
    const Subject subject = subject_of(step, which);
    const std::string place = fmt::format("in '{}'", at.name);
    const auto without = [=](const Site& site) {
      if (which == 1 || commutes) return site.operand(other);
      return applied(site.box(), function, scalar(function == Function::divide ? 1 : 0),
                     site.operand(1));
    };
    edits_.push_back({.cause = left_out(subject.name),
                      .story = fmt::format("{} is left out {}", subject.words, place),
                      .changes = {{step, without}},
                      .oddity = subject.oddity,
                      .explains_specials = program_[at.operands[which]].node->constant,
                      .may_be_local = true});
    if (!is_real(at) || function == Function::maximum || (which == 0 && !commutes)) return;

    const auto again = [=](const Site& site) {
      return applied(site.box(), function, site.value, site.operand(which));
    };
    edits_.push_back({.cause = doubled(subject.name),
                      .story = fmt::format("{} is applied twice {}", subject.words, place),
                      .changes = {{step, again}},
                      .oddity = subject.oddity,
                      .may_be_local = true});
    if (function == Function::add && !program_[at.operands[which]].node->constant)
      add_repeats(step, which, subject);
    const auto as = [=](Function instead) {
      return Change{step, [=](const Site& site) {
                      return applied(site.box(), instead, site.operand(other), site.operand(which));
                    }};
    };
    const bool adds = function == Function::add || function == Function::subtract;
    add(adds ? subject.name + "-sign" : inverted(subject.name),
        fmt::format(
            fmt::runtime(adds ? "{} has the wrong sign {}" : "the reciprocal of {} is used {}"),
            subject.words, place),
        {as(inverse_of(function))}, subject.oddity);
    if (function == Function::add && program_[at.operands[which]].node->constant) {
      add(subject.name + "-misplaced",
          fmt::format("{} is a lower bound {}, and is not added", subject.words, place),
          {as(Function::maximum)}, subject.oddity);
    }
    if (subject.oddity < unnamed_step) add_moves(step, which, subject, {step, without});
  }

  bool is_addend(int step) const {
    return std::ranges::any_of(specimen_.readers(step), [&](int reader) {
      return program_[reader].node->is(Function::add) ||
             program_[reader].node->is(Function::subtract);
    });
  }

  // A factor of the formula that reaches one more step, as a weight or a scale does.
  void add_extra_factors(int step) {
    for (const int factor : specimen_.steps()) {
      const Step& named = program_[known_as(program_, factor)];
      const auto multiplies = [&](int reader) {
        return program_[reader].node->is(Function::multiply);
      };
      if (factor == step || !named.is_named ||
          (program_[factor].axes & ~program_[step].axes) != 0 ||
          std::ranges::none_of(specimen_.readers(factor), multiplies))
        continue;
      const auto again = [factor](const Site& site) {
        return site.box().times(site.value, site.value_of(factor));
      };
      edits_.push_back(
          {.cause = doubled(slug(named)),
           .story = fmt::format("{} also multiplies {}", mention(named), mention(program_[step])),
           .changes = {{step, again}},
           .oddity = 1.5 + oddity_of(program_[step]),
           .is_rare = !named.node->constant});
    }
  }

  // As by each part of a split.
  void add_repeats(int step, std::size_t which, const Subject& subject) {
    const auto repeated = [which](const Site& site) {
      return site.box().plus(site.value,
                             site.box().times(site.operand(which), scalar(site.parameters[0] - 1)));
    };
    edits_.push_back({.cause = doubled(subject.name),
                      .story = fmt::format("{} is added {} times in '{}'", subject.words,
                                           parameter_mark, program_[step].name),
                      .changes = {{step, repeated}},
                      .oddity = subject.oddity + 1,
                      .starts = each_of({3, 4, 8}),
                      .fit = Fit::whole});
  }

  // The operation with that operand is done at another step of the path that it lies on.
  void add_moves(int step, std::size_t which, const Subject& subject, const Change& removal) {
    const Function function = program_[step].node->function;
    const int operand = program_[step].operands[which];
    const auto add_at = [&](int target, std::string_view when) {
      if ((program_[operand].axes & ~program_[target].axes) != 0 || !is_real(program_[target]))
        return;
      const auto apply = [=](const Site& site) {
        return applied(site.box(), function, site.value, site.value_of(operand));
      };
      add(subject.name + "-misplaced",
          fmt::format("{} is applied {} {}", subject.words, when, mention(program_[target])),
          {removal, {target, apply}}, subject.oddity + 2);
    };
    std::vector<bool> follows(program_.size());
    follows[step] = true;
    int moves = 0;
    for (const int later : specimen_.first().piece.plan().steps) {
      if (std::ranges::none_of(program_[later].operands, [&](int used) { return follows[used]; }))
        continue;
      follows[later] = true;
      if (program_[later].is_named && moves++ < farthest_move) add_at(later, "after");
      // 1 / (sqrt(x) + eps) has no step of its own for the root.
      if (program_[later].node->is(Function::rsqrt) && program_[later].operands[0] == step) {
        const auto outside = [=](const Site& site) {
          const Box& box = site.box();
          const Array root = applied(box, Function::sqrt, site.operand(0), scalar(0));
          return applied(box, Function::divide, scalar(1),
                         applied(box, function, root, site.value_of(operand)));
        };
        add(subject.name + "-misplaced",
            fmt::format("{} is applied outside the square root", subject.words),
            {removal, {later, outside}}, subject.oddity);
      }
    }
    const std::vector<int> own = program_.cone(operand);
    const std::vector<int> before = program_.cone(program_[step].operands[1 - which]);
    moves = 0;
    for (auto earlier = before.rbegin() + 1; earlier != before.rend() && moves < farthest_move;
         ++earlier) {
      const Step& at = program_[*earlier];
      if (!at.is_named || at.node->constant || !is_real(at) ||
          std::ranges::count(own, *earlier) > 0 || !specimen_.first().piece.value(*earlier))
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
      edits_.push_back(
          {.cause = left_out(slug(*condition)),
           .story = fmt::format("{} has no effect on '{}'", mention(*condition), at.name),
           .changes = {{step, [=](const Site& site) { return site.operand(branch); }}},
           .oddity = oddity_of(*condition),
           .explains_specials = true,
           .may_be_local = true});
      if (program_[at.operands[3 - branch]].node->constant) add_for_mask(step, branch, *condition);
    }
  }

  void add_for_mask(int step, std::size_t branch, const Step& condition) {
    const std::vector<int> operands = program_[step].operands;
    const auto added = [branch](const Site& site) {
      return site.box().plus(site.operand(branch), site.operand(0));
    };
    if (is_real(program_[step]))
      add(slug(condition) + "-added",
          fmt::format("{} is added as 0 and 1, and hides nothing", mention(condition)),
          {{step, added}}, 2);
    // It may come before a step that undoes it, such as a cap.
    const auto choose = [=](const Site& site) {
      const double other = *site.value_of(operands[3 - branch]).data;
      return site.box().map(site.value, site.value_of(operands[0]), [&](double x, double holds) {
        return (holds != 0) == (branch == 1) ? x : other;
      });
    };
    for (const int earlier : sources_of(operands[branch])) {
      if ((program_[operands[0]].axes & ~program_[earlier].axes) != 0) continue;
      add(slug(condition) + "-misplaced",
          fmt::format("{} is applied too early, to {}", mention(condition),
                      mention(program_[known_as(program_, earlier)])),
          {{earlier, choose}, {step, [=](const Site& site) { return site.operand(branch); }}}, 2);
    }
  }

  // (a - b) - c as a - (b + c), which rounds at the size of b.
  void add_regrouping(int step) {
    const Step &at = program_[step], &inner = program_[at.operands[0]];
    if (!inner.node->is(Function::subtract)) return;
    const auto regrouped = [first = inner.operands[0], second = inner.operands[1],
                            &format = program_.arithmetic().compute](const Site& site) {
      const Array both = site.box().map(site.value_of(second), site.operand(1),
                                        [&](double b, double c) { return format.round(b + c); });
      return applied(site.box(), Function::subtract, site.value_of(first), both);
    };
    add("cancellation",
        fmt::format("in '{}', what is subtracted is first added to {}, and loses its low bits",
                    at.name, mention(program_[inner.operands[1]])),
        {{step, regrouped}}, 0);
  }

  void add_unskipped_zeros(int step) {
    const Step& at = program_[step];
    const auto plainly = [axis = at.along[0]](const Site& site) {
      return site.box().dot(site.operand(0), site.operand(1), axis);
    };
    edits_.push_back(
        {.cause = "zero-times-nan",
         .story = fmt::format(
             "in '{}', values that are hidden are multiplied by zero, so their NaN gets through",
             at.name),
         .changes = {{step, plainly}},
         .oddity = -unusual,
         .explains_specials = true,
         .may_be_local = true});
  }

  void add_skipped_function(int step) {
    const Step& at = program_[step];
    if (at.node->is(Function::copy) || at.node->is(Function::hold)) return;
    const std::string function =
        at.node->is(Function::negate) ? "sign" : name_of(at.node->function);
    add(function + "-missing", fmt::format("the {} in '{}' is left out", function, at.name),
        {{step, [](const Site& site) { return site.operand(0); }}}, 1);
    add(function + "-doubled", fmt::format("the {} in '{}' is applied twice", function, at.name),
        {{step, [](const Site& site) { return site.computed_with(0, site.value); }}}, 2);
  }

  // The nearest named values that a step is made of, and that have its shape.
  std::vector<int> sources_of(int step) const {
    std::vector<int> sources, open = program_[step].operands;
    while (!open.empty() && sources.size() < 4) {
      const int source = open.back();
      open.pop_back();
      const Step& at = program_[source];
      if (!are_alike(program_, at.axes, program_[step].axes) || !is_real(at) ||
          !specimen_.first().piece.value(source))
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
    const auto add_left_out = [&](const std::string& what, Change change) {
      add_for_each_use(
          specimen_, edits_,
          {left_out(slug(at)), fmt::format("{} {}", mention(at), what), {std::move(change)}, 1});
    };
    for (const int source : sources_of(step)) {
      add_left_out(fmt::format("is left out, and {} stands for it",
                               mention(program_[known_as(program_, source)])),
                   {step, [=](const Site& site) { return site.value_of(source); }});
    }
    if (step != specimen_.first().result->step) {
      add_left_out("is taken as 0", each_element(step, [](double, double) { return 0; }));
      add_left_out("is taken as 1", each_element(step, [](double, double) { return 1; }));
    }
    edits_.push_back({slug(at) + "-sign",
                      mention(at) + " has the wrong sign",
                      {each_element(step, [](double x, double) { return -x; })},
                      1});
    // Such as x for its deviation from the mean.
    for (const int other : specimen_.steps()) {
      const Step& like = program_[known_as(program_, other)];
      if (!like.is_named || !are_alike(program_, program_[other].axes, at.axes) || !is_real(like) ||
          (program_.reads(step) && program_.reads(other)) ||
          std::ranges::binary_search(program_.cone(other), step))
        continue;
      if (std::ranges::count(sources_of(step), other) > 0) continue;
      add(replaced(slug(at)), fmt::format("{} is used in place of {}", mention(like), mention(at)),
          {{step, [=](const Site& site) { return site.value_of(other); }}}, unusual + 1);
    }
  }

  const Specimen& specimen_;
  const Program& program_;
  Edits& edits_;
};

}  // namespace

void add_algebra_edits(const Specimen& specimen, Edits& edits) {
  AlgebraEdits(specimen, edits).add_all();
}

}  // namespace ulpwise::engine
