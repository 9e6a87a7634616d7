#include "oracle/gpu/assembly.hpp"

#include <map>
#include <set>
#include <utility>

namespace ulpwise::gpu {
namespace {

using Key = const Term::Node*;
Key key_of(const Term& term) { return term.operator->(); }

// The deepest operand comes first, so that few results wait; of equals the first comes last, and is
// at hand.
void add_terms(const Term& term, std::set<Key>& seen, std::vector<Term>& terms) {
  if (term->number || !seen.insert(key_of(term)).second) return;
  std::vector<Term> operands(term->operands.rbegin(), term->operands.rend());
  std::ranges::stable_sort(operands, std::greater(),
                           [](const Term& operand) { return operand->depth; });
  for (const Term& operand : operands) add_terms(operand, seen, terms);
  terms.push_back(term);
}

// Slots are memory, so a result that is only the next instruction's first operand gets none.
class Slots {
 public:
  explicit Slots(Fused& job) : job_(job) {}

  void will_read(const Term& term) { ++uses_[key_of(term)]; }

  std::int16_t read(const Term& term, bool is_first) {
    const Key key = key_of(term);
    const bool is_at_hand = is_first && std::exchange(last_, key) == key;
    if (const auto number = term->number) return constant(*number);
    const auto slot = slots_.find(key);
    if (--uses_[key] == 0 && slot != slots_.end()) free_.insert(slot->second);
    return static_cast<std::int16_t>(is_at_hand ? Fused::last : slot->second);
  }

  // `at_once` is how often it is read while it is still at hand.
  std::int16_t write(const Term& term, std::int64_t at_once) {
    last_ = key_of(term);
    if (uses_[last_] == at_once) return -1;
    if (free_.empty()) free_.insert(slot_count_++);
    return static_cast<std::int16_t>(slots_[last_] = free_.extract(free_.begin()).value());
  }

  bool fit() const {
    return slot_count_ <= Fused::most_slots && constants_.size() <= Fused::most_constants;
  }

 private:
  std::int16_t constant(double number) {
    const int index =
        constants_.try_emplace(std::bit_cast<std::uint64_t>(number), constants_.size())
            .first->second;
    job_.constants[index % Fused::most_constants] = number;
    return static_cast<std::int16_t>(~index);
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
            .operands = {Fused::last, -1, -1},
            .slot = -1};
    for (std::size_t i = 0; i < operands.size(); ++i)
      next.operands[i] = slots.read(operands[i], i == 0);
    return next;
  };
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const Term& term = terms[i];
    const bool reads = term->op == Op::read || term->op == Op::gather;
    Fused::Instruction& next = add(term->op, reads ? arrays.size() : term->which, term->operands);
    if (reads) arrays.push_back(term->array);
    next.function = static_cast<std::uint8_t>(term->function);
    next.type = static_cast<std::uint8_t>(term->type);
    const bool is_last = i + 1 == terms.size();
    const std::vector<Term>& coming = is_last ? ends : terms[i + 1]->operands;
    const auto other = std::ranges::find_if(
        coming, [&](const Term& each) { return key_of(each) != key_of(term); });
    next.slot = slots.write(term, std::min(other - coming.begin(), is_last ? std::ssize(ends) : 1));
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
