// A case is a set of plain keys from which a problem's every bit follows. The same keys serve as
// flags, in suites, in records and in the replay line.
#pragma once

#include <ulpwise/problem.hpp>

#include <memory>
#include <string>
#include <vector>

namespace ulpwise {

struct Recipe;
struct Vocabulary;
// That of an operation from outside the catalogue. Null for any other.
using OwnRecipe = std::shared_ptr<const Recipe>;

class Case : private Problem {
 public:
  // Expands shorthands, fills in defaults and checks the whole. `op` is required. Throws BadInput.
  explicit Case(const Keys& given, OwnRecipe own = {});

  using Problem::flag;
  using Problem::has;
  using Problem::integer;
  using Problem::keys;
  using Problem::number;
  using Problem::op;
  using Problem::text;

  const Recipe& recipe() const;
  const Vocabulary& vocabulary() const;

  // The keys that make this case again: type, sizes, and whatever is not at its default.
  Keys essential_keys() const;
  // The keys of the operation's own vocabulary.
  Keys problem_keys() const;
  // Schedule settings and the keys in `variant`, which mean something only to a kernel.
  Keys settings() const;
  bool wants_every_variant() const;
  // Whether `with` names this optional tensor.
  bool includes(std::string_view tensor) const;

  // The value "none" unsets a key that has no such choice. Throws BadInput.
  Case changed(const Keys& changes) const;
  // Another case of its operation, from these keys alone. Throws BadInput.
  Case with_keys(const Keys& keys) const { return Case(keys, own_); }
  // The calls that `after` puts before this one, in order.
  std::vector<Case> earlier_calls() const;

 private:
  OwnRecipe own_;
};

bool is_case_key(const Recipe& recipe, std::string_view key);
// Throws BadInput for an unknown key, or for a value that is wrong whatever the other keys are.
void require_case_key(const Recipe& recipe, std::string_view key, std::string_view value);

// "key=value key=value"
std::string keys_text(const Keys& keys);

}  // namespace ulpwise
