#include "oracle/gpu/assembly.hpp"

#include <map>
#include <set>

namespace ulpwise::gpu {
namespace {

using Key = const Term::Node*;
Key key_of(const Term& term) { return term.operator->(); }

void add_terms(const Term& term, std::set<Key>& seen, std::vector<Term>& terms) {
  if (term->number || !seen.insert(key_of(term)).second) return;
  for (const Term& operand : term->operands) add_terms(operand, seen, terms);
  terms.push_back(term);
}

// Slots are memory, so a result that only the next instruction needs gets none.
class Slots {
 public:
  explicit Slots(Fused& job) : job_(job) {}

  void will_read(const Term& term) { ++uses_[key_of(term)]; }

  std::int8_t read(const Term& term) {
    if (const auto number = term->number) return constant(*number);
    const Key key = key_of(term);
    const auto slot = slots_.find(key);
    if (--uses_[key] == 0 && slot != slots_.end()) free_.insert(slot->second);
    return static_cast<std::int8_t>(key == last_ ? Fused::last : slot->second);
  }

  // `at_once` is how often it is read before another result is made.
  std::int8_t write(const Term& term, std::int64_t at_once) {
    last_ = key_of(term);
    if (uses_[last_] == at_once) return Fused::none;
    if (free_.empty()) free_.insert(slot_count_++);
    return static_cast<std::int8_t>(slots_[last_] = free_.extract(free_.begin()).value());
  }

  bool fit() const {
    return slot_count_ <= Fused::most_slots && constants_.size() <= Fused::most_constants;
  }

 private:
  std::int8_t constant(double number) {
    const int index =
        constants_.try_emplace(std::bit_cast<std::uint64_t>(number), constants_.size())
            .first->second;
    job_.constants[index % Fused::most_constants] = number;
    return static_cast<std::int8_t>(Fused::constant - index);
  }

  Fused& job_;
  std::map<Key, int> uses_, slots_;
  std::map<std::uint64_t, int> constants_;
  std::set<int> free_;
  int slot_count_ = 0;
  Key last_ = nullptr;
};

}  // namespace

std::vector<Term> terms_for(std::span<const Wanted> wanted) {
  std::set<Key> seen;
  std::vector<Term> terms;
  for (const Wanted& each : wanted) add_terms(each.term, seen, terms);
  return terms;
}

std::optional<std::vector<Strided>> assemble(std::span<const Wanted> wanted, Fused& job) {
  const std::vector<Term> terms = terms_for(wanted);
  if (terms.size() + wanted.size() > Fused::most_instructions) return std::nullopt;
  Slots slots(job);
  std::vector<Term> ends;
  for (const Wanted& each : wanted) slots.will_read(ends.emplace_back(each.term));
  for (const Term& term : terms) {
    for (const Term& operand : term->operands) slots.will_read(operand);
  }
  std::vector<Strided> arrays;
  job.instruction_count = 0;
  const auto add = [&](Op op, std::size_t which,
                       const std::vector<Term>& operands) -> Fused::Instruction& {
    Fused::Instruction& next = job.instructions[job.instruction_count++];
    next = {.op = op,
            .which = static_cast<std::uint8_t>(which),
            .operands = {Fused::none, Fused::none, Fused::none},
            .slot = Fused::none};
    for (std::size_t i = 0; i < operands.size(); ++i) next.operands[i] = slots.read(operands[i]);
    return next;
  };
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const Term& term = terms[i];
    Fused::Instruction& next =
        add(term->op, term->op == Op::read ? arrays.size() : term->which, term->operands);
    if (term->op == Op::read) arrays.push_back(term->array);
    next.function = static_cast<std::uint8_t>(term->function);
    next.type = static_cast<std::uint8_t>(term->type);
    next.slot =
        slots.write(term, std::ranges::count(i + 1 < terms.size() ? terms[i + 1]->operands : ends,
                                             key_of(term), key_of));
  }
  job.first_folded = job.array_count = static_cast<int>(arrays.size());
  for (const Wanted& each : wanted) {
    add(each.op, job.array_count++, {each.term});
    if (each.op == Op::store) job.first_folded = job.array_count;
  }
  if (!slots.fit() || job.array_count > Fused::most_arrays) return std::nullopt;
  return arrays;
}

}  // namespace ulpwise::gpu
