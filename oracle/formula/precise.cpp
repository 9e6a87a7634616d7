#include "oracle/formula/precise.hpp"

#include <map>
#include <mutex>

#include "oracle/formula/program.hpp"
#include "oracle/formula/split.hpp"
#include "oracle/formula/values.hpp"
#include "oracle/numbers/load.hpp"

namespace ulpwise {

namespace engine {
namespace {

struct SharedSums {
  using Key = std::tuple<int, int, std::int64_t>;  // Bits, step and element.
  static constexpr std::int64_t most_bits = std::int64_t{1} << 25;

  Program program;
  // By step. A plain one is exact in a double, and needs no MPFR.
  std::vector<bool> is_plain, is_remembered;
  std::mutex mutex;
  std::map<Key, Split> remembered;
  std::int64_t bits_held = 0;

  explicit SharedSums(const Formula& formula)
      : program(formula, {}), is_remembered(program.size()) {
    for (int index = 0; index < program.size(); ++index) {
      const Node& node = *program[index].node;
      const std::vector<int>& operands = program[index].operands;
      const bool reduces = program.used_up(index) != 0 && node.kind != Kind::gather;
      const bool is_exact = node.kind != Kind::elementwise || node.whole ||
                            node.function <= Function::negate || node.function >= Function::maximum;
      is_plain.push_back(!reduces && node.kind != Kind::pi && is_exact &&
                         std::ranges::all_of(operands, [&](int step) { return is_plain[step]; }));
      if (reduces) is_remembered[index] = true;
      if (node.kind != Kind::dot) continue;
      for (const int operand : operands) is_remembered[operand] = true;
    }
  }

  std::optional<Split> recall(const Key& key) {
    const std::lock_guard lock(mutex);
    const auto found = remembered.find(key);
    return found == remembered.end() ? std::nullopt : std::optional(found->second);
  }

  void remember(const Key& key, const Split& value) {
    const std::lock_guard lock(mutex);
    if ((bits_held += std::get<0>(key)) > most_bits) {
      remembered.clear();
      bits_held = 0;
    }
    remembered.emplace(key, value);
  }
};

class Walk {
 public:
  Walk(std::shared_ptr<SharedSums> shared, int bits)
      : shared_(std::move(shared)),
        program_(shared_->program),
        bits_(bits),
        last_(program_.size()) {}

  Precise operator()(std::string_view output, std::int64_t index) {
    const Result& result = program_.result(output);
    at_ = program_.place_of(result, index);
    try {
      const Split found = value(result.step);
      return {found.head, found.tail ? found.tail->value() : found.head.constant(0)};
    } catch (const UnsettledIndex&) {
      return {Interval::everything(bits_), Interval(0, bits_)};
    }
  }

 private:
  // It follows a comparison that needs more bits.
  struct UnsettledIndex : std::exception {};

  double index(int whole) {
    if (shared_->is_plain[whole]) return plain(whole);
    const Interval found = value(whole).head;
    if (!found.is_finite()) throw UnsettledIndex();
    return mpfr_get_d(found.low, MPFR_RNDN);
  }

  // Calls `use` where a gather's indices lead.
  template <typename Use>
  auto at_indices(const Step& gather, Use use) {
    const PerAxis before = at_;
    PerAxis moved = at_;
    for (std::size_t i = 0; i < gather.along.size(); ++i)
      moved[gather.along[i]] = program_.checked_index(gather, i, index(gather.operands[i + 1]));
    at_ = moved;
    auto result = use(gather.operands[0]);
    at_ = before;
    return result;
  }

  double plain(int index) {
    const Step& step = program_[index];
    const Node& node = *step.node;
    if (node.kind == Kind::constant) return node.number;
    if (node.kind == Kind::position) return static_cast<double>(at_[step.along[0]]);
    if (node.kind == Kind::gather) return at_indices(step, [&](int from) { return plain(from); });
    if (node.kind == Kind::input) {
      std::int64_t offset = 0;
      for (std::size_t i = 0; i < step.along.size(); ++i)
        offset += at_[step.along[i]] * node.tensor->strides()[i];
      return load(*node.tensor, offset);
    }
    const double first = plain(step.operands[0]);
    if (node.is(Function::where)) return plain(step.operands[first != 0 ? 1 : 2]);
    const double second = step.operands.size() > 1 ? plain(step.operands[1]) : first;
    double result = 0;
    compute({node.function, node.type, 1, {&first, &second, &first}, &result});
    return result;
  }

  Split reduced(const Step& step) {
    const Node& node = *step.node;
    const int axis = step.along[0], left = step.operands.front(), right = step.operands.back();
    const bool is_dot = node.kind == Kind::dot, multiplies = node.function == Function::multiply;
    const bool are_plain = shared_->is_plain[left] && shared_->is_plain[right];
    Split result{Interval(node.kind == Kind::max ? -infinity : multiplies ? 1 : 0, bits_)};
    const std::int64_t before = at_[axis];
    const std::int64_t end = node.kind == Kind::scan ? before + 1 : program_.whole().count[axis];
    for (at_[axis] = 0; at_[axis] < end; ++at_[axis]) {
      if (node.kind == Kind::scatter && index(right) != static_cast<double>(at_[step.along[1]]))
        continue;
      if (are_plain && node.kind != Kind::max && !multiplies) {
        const double x = plain(left);
        if (x != 0 || !node.skips_zero_weights)
          result.head.add_product(x, is_dot ? plain(right) : 1);
        continue;
      }
      const Split x = value(left);
      if (node.kind == Kind::max) {
        if (keeps_nan(node) || !x.head.is_nan()) result = larger(x, result);
      } else if (multiplies) {
        result = result * x;
      } else if (!x.is_zero() || (is_dot && !node.skips_zero_weights)) {
        result = result + (is_dot ? x * value(right) : x);
      }
    }
    at_[axis] = before;
    return result;
  }

  // Elements that fp64 cannot part count as equal.
  Split ordered(const Step& step) {
    const int axis = step.along[0];
    const std::int64_t rank = at_[axis];
    std::vector<double> run;
    for (at_[axis] = 0; at_[axis] < program_.whole().count[axis]; ++at_[axis])
      run.push_back(mpfr_get_d(value(step.operands[0]).value().low, MPFR_RNDN));
    at_[axis] = rank;
    std::vector<double> places(run.size());
    write_order(run, places.data());
    return {Interval(places[rank], bits_)};
  }

  Split computed(const Step& step) {
    const Node& node = *step.node;
    if (node.kind == Kind::pi) return {Interval::pi(bits_)};
    if (node.kind == Kind::gather) return at_indices(step, [&](int from) { return value(from); });
    if (node.kind == Kind::order) return ordered(step);
    if (node.kind != Kind::elementwise) return reduced(step);
    const Split first = value(step.operands[0]);
    if (node.is(Function::where)) {
      const Interval condition = first.value();
      if (condition.is(0)) return value(step.operands[2]);
      const bool holds = condition.is_nan() || condition.is_positive() || condition.is_negative();
      return holds ? value(step.operands[1]) : Split{Interval::everything(bits_)};
    }
    const bool is_unary = step.operands.size() == 1 || node.function < Function::round;
    return apply(node.function, node.type, first, is_unary ? first : value(step.operands[1]));
  }

  Split value(int index) {
    if (shared_->is_plain[index]) return {Interval(plain(index), bits_)};
    const Step& step = program_[index];
    std::int64_t element = 0;
    for (AxisSet axes = step.axes; axes != 0; axes &= axes - 1) {
      const int axis = std::countr_zero(axes);
      element = element * program_.whole().count[axis] + at_[axis];
    }
    auto& last = last_[index];
    if (last && last->first == element) return last->second;
    const SharedSums::Key key{bits_, index, element};
    std::optional<Split> found =
        shared_->is_remembered[index] ? shared_->recall(key) : std::nullopt;
    if (!found) {
      found = computed(step);
      if (shared_->is_remembered[index]) shared_->remember(key, *found);
    }
    last.emplace(element, *found);
    return *found;
  }

  std::shared_ptr<SharedSums> shared_;
  const Program& program_;
  int bits_;
  PerAxis at_{};
  std::vector<std::optional<std::pair<std::int64_t, Split>>> last_;  // By step.
};

}  // namespace
}  // namespace engine

struct PreciseFormula::Shared {
  std::function<Formula()> formula;
  std::mutex mutex;
  std::shared_ptr<engine::SharedSums> sums;
};

PreciseFormula::PreciseFormula(std::function<Formula()> formula)
    : shared_(std::make_shared<Shared>()) {
  shared_->formula = std::move(formula);
}

PreciseOracle PreciseFormula::oracle(int bits) const {
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->sums) shared_->sums = std::make_shared<engine::SharedSums>(shared_->formula());
  return engine::Walk(shared_->sums, bits);
}

}  // namespace ulpwise
