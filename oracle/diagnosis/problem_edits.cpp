// The kernel solved another problem: a key or a tensor was ignored, or meant something else to it.
#include "oracle/budget/clauses.hpp"
#include "oracle/diagnosis/edit.hpp"
#include "oracle/formula/operation.hpp"
#include "oracle/numbers/mapped.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise::engine {
namespace {

// In elements computed. A formula with other axes shares no piece, and is computed whole.
constexpr double most_whole_work = 2e7;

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
  ProblemEdits(const Specimen& specimen, Edits& edits)
      : specimen_(specimen), problem_(specimen.question().problem()), edits_(edits) {}

  void add_all() {
    add_variants();
    add_other_steps();
    if (!specimen_.question().is_in_catalogue()) return;
    const Vocabulary& vocabulary = vocabulary_of(problem_.op());
    for (const KeyEntry& key : vocabulary.keys) add_for_key(key);
    const std::vector<std::string> outputs = specimen_.question().outputs();
    for (const TensorEntry& tensor : vocabulary.tensors) {
      if (!problem_.has(tensor.name) || std::ranges::count(outputs, tensor.name) > 0) continue;
      inputs_.push_back(tensor.name);
      if (tensor.role == Role::optional_input) add_ignored(tensor.name);
    }
    add_swaps();
    add_types();
  }

 private:
  // It is made when it is first tried, and once.
  void add_substitute(std::string cause, std::string story, std::function<Substitute()> make,
                      double oddity = -1) {
    const auto made = std::make_shared<std::optional<Substitute>>();
    edits_.push_back({.cause = std::move(cause),
                      .story = std::move(story),
                      .oddity = oddity,
                      .substitute = [made, make = std::move(make)] {
                        return *made ? **made : made->emplace(make());
                      }});
  }

  void add(std::string cause, std::string story, std::function<void(Problem&)> change,
           double oddity = -1) {
    const auto make = [&specimen = specimen_, change = std::move(change)] {
      Problem other = specimen.question().problem();
      change(other);
      const Formula formula = formula_of(other);
      Substitute substitute{
          std::make_shared<const Program>(formula, specimen.program().contract())};
      if (!shares_pieces(*substitute.program, specimen.program())) {
        if (specimen.whole_work() > most_whole_work) throw BadInput("too large");
        substitute.outputs = outputs_in_fp32(formula, {});
      }
      return substitute;
    };
    add_substitute(std::move(cause), std::move(story), make, oddity);
  }

  static bool shares_pieces(const Program& program, const Program& own) {
    return std::ranges::equal(
        program.results(), own.results(), [&](const Result& left, const Result& right) {
          return left.axes == right.axes && left.strides == right.strides &&
                 std::ranges::all_of(order_of(left.axes), [&](int axis) {
                   return program.whole().count[axis] == own.whole().count[axis];
                 });
        });
  }

  void add_ignored(const std::string& name) {
    add(left_out(normalised(name, '-'), true), fmt::format("'{}' is ignored", name),
        [name](Problem& other) { other.erase(name); });
    edits_.back().may_be_local = true;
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
        [key, value](Problem& other) { other.set(key, value); });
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
    if (fallback.empty() && problem_.has(key)) add_ignored(key);
    if (entry.kind == KeyKind::number && problem_.has(key) && problem_.number(key) == 0) {
      add("zero-times-nan",
          fmt::format("what {}=0 should leave unread is multiplied by it, so its NaN gets through",
                      key),
          [key](Problem& other) { other.set(key, 0x1p-100); });
      edits_.back().explains_specials = edits_.back().may_be_local = true;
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
        add(
            "swapped-inputs", fmt::format("'{}' and '{}' are swapped", one, two),
            [=](Problem& other) { other.set(one, right).set(two, left); }, 0);
        add(
            replaced(normalised(one, '-')), fmt::format("'{}' is read in place of '{}'", two, one),
            [=](Problem& other) { other.set(one, right); }, 2);
        add(
            replaced(normalised(two, '-')), fmt::format("'{}' is read in place of '{}'", one, two),
            [=](Problem& other) { other.set(two, left); }, 2);
      }
    }
  }

  void add_types() {
    for (const auto& [one, two] : lookalikes) {
      add_read_as(one, two);
      add_read_as(two, one);
    }
    for (const Type narrow : {Type::fp16, Type::bf16}) add_narrow_kernel(narrow);
  }

  // A kernel for a 16-bit type works on the first half of each fp32 buffer.
  void add_narrow_kernel(Type narrow) {
    const std::string& name = specimen_.first().result->name;
    if (problem_.tensor(name).type() != Type::fp32 || specimen_.whole_work() > most_whole_work / 8)
      return;
    const auto make = [&specimen = specimen_, narrow, name] {
      Problem other = specimen.question().problem();
      for (const auto& [input, tensor] : Tensors(other.tensors())) {
        if (tensor.type() == Type::fp32 && tensor.is_row_major())
          other.set(input, Tensor::view(narrow, tensor.shape(), tensor.data()));
      }
      Substitute substitute{nullptr, {}, outputs_of(specimen.question())};
      const Tensor values = outputs_in_fp32(formula_of(other)).at(name),
                   buffer(Type::fp32, values.shape());
      const Tensor written = Tensor::view(narrow, values.shape(), buffer.data());
      for (std::int64_t i = 0; i < values.size(); ++i) written.set(i, values.at(i));
      substitute.outputs.at(name) = buffer;
      return substitute;
    };
    add_substitute("element-type",
                   fmt::format("a kernel for {} ran on these fp32 buffers", name_of(narrow)), make);
    edits_.back().explains_specials = true;
    edits_.back().extra_work = specimen_.whole_work();
  }

  // The bits of the inputs are read as another type, and those of the output may be written so.
  void add_read_as(Type stored, Type read) {
    if (!specimen_.has_type(stored)) return;
    const char* cause = is_integer(stored)              ? "signedness"
                        : format_of(stored).bits() == 8 ? "fp8-flavour"
                                                        : "element-type";
    const auto reading = [=](const std::vector<std::string>& names) {
      return [=](Problem& other) {
        for (const std::string& name : names) {
          const Tensor tensor = other.tensor(name);
          other.set(name, Tensor::view(read, tensor.shape(), tensor.data(), tensor.strides()));
        }
      };
    };
    std::vector<std::string> names = inputs_;
    std::erase_if(names, [&](const auto& name) { return problem_.tensor(name).type() != stored; });
    const auto change = reading(names);
    add(cause, fmt::format("the {} inputs are read as {}", name_of(stored), name_of(read)), change);
    for (const std::string& name : names) {
      if (names.size() > 1 && format_of(stored).bits() <= 8)
        add(cause, fmt::format("'{}' is read as {}", name, name_of(read)), reading({name}), 1);
    }
    if (problem_.tensor(specimen_.first().result->name).type() != stored) return;
    const auto written = [=](double value) {
      const Tensor cell = Tensor::of(read, {1}, {&value, 1});
      return Tensor::view(stored, {1}, cell.data()).at(0);
    };
    add(cause,
        fmt::format("the kernel reads and writes {}, not {}", name_of(read), name_of(stored)),
        change);
    edits_.back().written = written;
    edits_.push_back({.cause = cause,
                      .story = fmt::format("the output is written as {}, not {}", name_of(read),
                                           name_of(stored)),
                      .written = written});
  }

  // The other ways in which the formula says that it may be computed.
  void add_variants() {
    std::set<std::string> clauses;
    for (const NodePtr& node : in_order(roots_of(specimen_.question().formula()))) {
      if (node->kind == Kind::variant && !specimen_.program().contract().has(node->clause))
        clauses.insert(node->clause);
    }
    for (const Clause& clause : all_clauses()) {
      if (!clauses.contains(std::string(clause.name))) continue;
      add_substitute(std::string(clause.name), std::string(clause.meaning),
                     [&specimen = specimen_, &clause] {
                       return Substitute{std::make_shared<const Program>(
                           specimen.question().formula(),
                           specimen.program().contract().with(Contract(clause.name)))};
                     });
      edits_.back().depends_on_order = true;
    }
  }

  // The output holds a value that another one is made from, or that other one.
  void add_other_steps() {
    const Program& program = specimen_.program();
    const Result& result = *specimen_.first().result;
    for (int step = 0; step < program.size(); ++step) {
      if (!program[step].is_named || !are_alike(program, program[step].axes, result.axes) ||
          specimen_.first().piece.value(step) || !is_real(program[step]))
        continue;
      const std::string output = normalised(result.name, '-'), held = slug(program[step]);
      add_substitute(
          output == "e" && held == "activation" ? "aux-after-activation"
                                                : fmt::format("{}-holds-{}", output, held),
          fmt::format("'{}' holds {}", result.name, mention(program[step])),
          [&program, &result, step] {
            return Substitute{std::shared_ptr<const Program>(std::shared_ptr<void>(), &program),
                              {{result.name, step}}};
          },
          0);
    }
  }

  const Specimen& specimen_;
  const Problem& problem_;
  Edits& edits_;
  std::vector<std::string> inputs_;
};

}  // namespace

void add_problem_edits(const Specimen& specimen, Edits& edits) {
  ProblemEdits(specimen, edits).add_all();
}

}  // namespace ulpwise::engine
