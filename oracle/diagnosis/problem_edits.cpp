// The kernel solved another problem: a key or a tensor was ignored, or meant something else to it.
#include "oracle/budget/clauses.hpp"
#include "oracle/diagnosis/edit.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise::engine {
namespace {

// Types whose bits a kernel may take for one another.
constexpr std::array<std::pair<Type, Type>, 6> lookalikes{{{Type::fp16, Type::bf16},
                                                           {Type::int4, Type::uint4},
                                                           {Type::int8, Type::uint8},
                                                           {Type::e4m3, Type::e4m3fnuz},
                                                           {Type::e5m2, Type::e5m2fnuz},
                                                           {Type::e4m3, Type::e5m2}}};

// The cause where a key has another value. Conventions that libraries differ in go by their names.
std::string mistaken(const std::string& key) {
  if (key == "lse-base" || key == "bias-axis") return key;
  if (key == "align") return "mask-alignment";
  if (key == "empty-lse") return "empty-rows";
  if (key == "log" || key == "flatten") return "softmax-form";
  return hides_keys(key) ? "window-edge" : "wrong-" + key;
}

class ProblemEdits {
 public:
  ProblemEdits(const FailedOutput& failed, Edits& edits)
      : failed_(failed), problem_(failed.question().problem()), edits_(edits) {}

  void add_all() {
    add_variants();
    add_other_steps();
    for (const auto& [one, two] : lookalikes) {
      add_read_as(one, two);
      add_read_as(two, one);
    }
    if (!failed_.question().is_in_catalogue()) return;
    const Vocabulary& vocabulary = vocabulary_of(problem_.op());
    for (const KeyEntry& key : vocabulary.keys) add_for_key(key);
    const std::vector<std::string> outputs = failed_.question().outputs();
    for (const TensorEntry& tensor : vocabulary.tensors) {
      if (!problem_.has(tensor.name) || std::ranges::count(outputs, tensor.name) > 0) continue;
      inputs_.push_back(tensor.name);
      if (tensor.role == Role::optional_input)
        add_ignored(tensor.name, {.tensors = {{tensor.name, ""}}});
    }
    add_swaps();
  }

 private:
  void add(std::string cause, std::string story, OtherProblem other, double prior_cost = -1,
           Nature nature = Nature::plain) {
    edits_.push_back({.cause = std::move(cause),
                      .story = std::move(story),
                      .prior_cost = prior_cost,
                      .nature = nature,
                      .problem = std::move(other)});
  }

  void add_ignored(const std::string& name, OtherProblem without) {
    add(left_out(normalised(name, '-'), true), fmt::format("'{}' is ignored", name),
        std::move(without), -1, Nature::local);
  }

  void add_value(const std::string& key, const std::string& value, bool is_default) {
    if (problem_.has(key) && problem_.text(key) == value) return;
    const std::string subject = normalised(key, '-');
    std::string cause = is_default ? left_out(subject, true) : mistaken(subject);
    // As gelu-tanh and gelu-erf, which are forms of one function, and so their derivatives.
    const std::string stem = value.substr(0, value.find('-') + 1);
    if (stem.size() > 1 && problem_.has(key) && problem_.text(key).starts_with(stem))
      cause = stem.substr(stem == "dgelu-" ? 1 : 0) + "form";
    add(cause,
        fmt::format("the kernel computes {}={}{}", key, value,
                    problem_.has(key) ? ", not " + problem_.text(key) : ""),
        {.keys = {{key, value}}});
  }

  void add_for_key(const KeyEntry& entry) {
    const std::string key(entry.name), fallback(entry.fallback);
    if (entry.kind == KeyKind::shorthand) return;
    if (entry.kind == KeyKind::flag)
      return add_value(key, problem_.has(key) && problem_.flag(key) ? "false" : "true", false);
    if (entry.kind == KeyKind::choice) {
      for (const std::string_view choice : split(entry.choices, " "))
        add_value(key, std::string(choice), choice == "none");
      return;
    }
    if (!fallback.empty()) add_value(key, fallback, true);
    if (fallback.empty() && problem_.has(key)) add_ignored(key, {.keys = {{key, ""}}});
    if (entry.kind == KeyKind::number && problem_.has(key) && problem_.number(key) == 0) {
      add("zero-times-nan",
          fmt::format("what {}=0 should leave unread is multiplied by it, so its NaN gets through",
                      key),
          {.keys = {{key, "2^-100"}}}, -1, Nature::masking);
    }
    if (entry.kind != KeyKind::integer) return;
    for (const char* value : {"0", "1"}) {
      if (value != fallback) add_value(key, value, false);
    }
    if (!problem_.has(key) || problem_.integer(key) < 4 || problem_.integer(key) > 1 << 30) return;
    for (const std::int64_t value : {problem_.integer(key) / 2, problem_.integer(key) * 2})
      add_value(key, std::to_string(value), false);
  }

  void add_swaps() {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      for (std::size_t j = i + 1; j < inputs_.size(); ++j) {
        const std::string &one = inputs_[i], &two = inputs_[j];
        const Tensor &left = problem_.tensor(one), &right = problem_.tensor(two);
        if (left.shape() != right.shape() || is_floating(left.type()) != is_floating(right.type()))
          continue;
        add("swapped-inputs", fmt::format("'{}' and '{}' are swapped", one, two),
            {.tensors = {{one, two}, {two, one}}}, 0);
        add(replaced(normalised(one, '-')), fmt::format("'{}' is read in place of '{}'", two, one),
            {.tensors = {{one, two}}}, 2);
        add(replaced(normalised(two, '-')), fmt::format("'{}' is read in place of '{}'", one, two),
            {.tensors = {{two, one}}}, 2);
      }
    }
  }

  // The bits of the inputs are read as another type, and those of the output may be written so.
  void add_read_as(Type stored, Type read) {
    const char* cause = is_integer(stored)              ? "signedness"
                        : format_of(stored).bits() == 8 ? "fp8-flavour"
                                                        : "element-type";
    const auto recast = [](int step, Type from, Type to) -> Change {
      const Expression x = step_value(step);
      const double lowest = format_of(to).lowest();
      if (is_integer(to))
        return {step, modulo(x - lowest, power_of_two(format_of(to).bits())) + lowest};
      return {step, applied(Function::decoded, {applied(Function::code, {x}, from)}, to)};
    };
    const auto add_reading = [&](const std::string& who, const std::vector<Change>& changes,
                                 double prior_cost = -1) {
      edits_.push_back({cause, fmt::format("{} {}, not {}", who, name_of(read), name_of(stored)),
                        changes, prior_cost});
    };
    std::vector<Change> all;
    for (const int step : failed_.steps()) {
      if (!failed_.program().reads(step)) continue;
      const Stored input(failed_.program(), step);
      if (input.tensor.type() != stored) continue;
      all.push_back(recast(step, stored, read));
      if (format_of(stored).bits() <= 8)
        add_reading(mention(*input.named) + " is read as", {all.back()}, 1);
    }
    if (!all.empty()) add_reading("the inputs are read as", all);
    const Result& result = *failed_.first().result;
    if (problem_.tensor(result.name).type() != stored) return;
    all.push_back(recast(result.step, read, stored));
    add_reading("the output is written as", {all.back()}, 0);
    if (all.size() > 1) add_reading("the kernel reads and writes", all);
  }

  // The other ways in which the formula says that it may be computed.
  void add_variants() {
    std::set<std::string> clauses;
    for (const NodePtr& node : in_order(roots_of(failed_.question().formula()))) {
      if (node->kind == Kind::variant && !failed_.program().contract().has(node->clause))
        clauses.insert(node->clause);
    }
    for (const Clause& clause : all_clauses()) {
      const std::string name(clause.name);
      if (clauses.contains(name))
        add(name, std::string(clause.meaning), {.clause = name}, -1, Nature::order);
    }
  }

  // The output holds a value that another one is made from, or that other one.
  void add_other_steps() {
    const Program& program = failed_.program();
    const Result& result = *failed_.first().result;
    for (int step = 0; step < program.size(); ++step) {
      if (!program[step].is_named || !are_alike(program, program[step].axes, result.axes) ||
          failed_.first().slice.value(step) || !is_real(program[step]))
        continue;
      const std::string output = normalised(result.name, '-'), held = slug(program[step]);
      add(output == "e" && held == "activation" ? "aux-after-activation"
                                                : fmt::format("{}-holds-{}", output, held),
          fmt::format("'{}' holds {}", result.name, mention(program[step])), {.step = step}, 0);
    }
  }

  const FailedOutput& failed_;
  const Problem& problem_;
  Edits& edits_;
  std::vector<std::string> inputs_;
};

}  // namespace

void add_problem_edits(const FailedOutput& failed, Edits& edits) {
  ProblemEdits(failed, edits).add_all();
}

}  // namespace ulpwise::engine
