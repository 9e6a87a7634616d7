#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ulpwise {

// The arithmetic that a kernel admits to: the default, plus named clauses that each loosen it,
// plus the chip whose matrix unit it ran on. docs/reference/contracts.md lists both.
class Contract {
 public:
  Contract() = default;
  // Clauses are joined by commas or plus signs: "tf32,truncated-output". Throws BadInput.
  explicit Contract(std::string_view clauses, std::string_view arch = {});

  // Admits whatever either admits. Where both name a chip, the other's wins.
  Contract with(const Contract& other) const;

  bool has(std::string_view clause) const;
  const std::vector<std::string>& clauses() const { return clauses_; }
  // The clauses as the constructor takes them; "default" when there are none.
  std::string name() const;
  const std::string& arch() const { return arch_; }

  bool operator==(const Contract&) const = default;

 private:
  std::vector<std::string> clauses_;
  std::string arch_;
};

}  // namespace ulpwise
