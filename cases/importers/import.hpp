// What the importers share: an account of every case, whether it is taken or refused.
#pragma once

#include <set>

#include "cases/suites/suite.hpp"

namespace ulpwise {

constexpr double most_imported_cases = 100000;

class Import {
 public:
  explicit Import(std::string_view arch) : arch_(arch.substr(0, arch.find('@'))) {}

  const std::string& arch() const { return arch_; }

  // `read` gives the keys of one case, and may add to its terms. It throws BadInput to refuse it.
  void attempt(const std::string& place, std::string_view name,
               const std::function<Keys(Terms&)>& read);
  void refuse_cases(const std::string& place, std::string_view reason, double count);
  // An option that does not change the result.
  void ignore(std::string_view option) { ignored_.emplace(option); }
  void note(std::string text) { notes_.insert(std::move(text)); }

  double count() const { return static_cast<double>(suite_.groups.size()) + refused_; }
  // Throws BadInput if every case was refused.
  Suite finish() &&;

 private:
  std::string arch_;
  Suite suite_{.name = "imported"};
  std::set<std::string> ignored_, notes_;
  std::vector<std::pair<std::string, double>> refusals_;  // Each reason with its cases, in order.
  std::map<std::string, std::size_t> index_of_refusal_;
  double refused_ = 0;
};

// A command's options. Each is taken once by whoever knows it, and the rest are then seen to.
class CommandOptions {
 public:
  // A bare option has the value "true". Throws BadInput, also for one with two values.
  CommandOptions(std::span<const std::string> words, std::string_view program);

  // `spellings` are separated by blanks.
  std::string take(std::string_view spellings, std::string fallback);
  std::int64_t integer(std::string_view spellings, std::string fallback);
  bool is_set(std::string_view name);
  // What its value stands for in `meanings`.
  std::string looked_up(const std::string& name, const std::string& fallback, const Keys& meanings);
  // Those that are left must be among `tuning`.
  void finish(std::string_view tuning, Import& imported) const;

  [[noreturn]] void unsupported(std::string_view name, std::string_view value) const;

 private:
  std::string program_;
  Keys options_;
};

bool is_option(std::string_view word);

// All throw BadInput. `words` follow the program's name.
using ReadCommand = Keys(std::span<const std::string> words, Terms& terms, Import& imported);
ReadCommand read_hipblaslt_bench, read_rocblas_bench, read_miopen_driver, read_ck_forward,
    read_ck_backward;
// An entry of hipBLASLt's YAML log, as the options of hipblaslt-bench.
std::vector<std::string> options_in_logged_call(std::string_view entry);
void read_tensilelite(std::string_view text, const std::string& file, Import& imported);

struct KnownProgram {
  std::string_view name;
  ReadCommand* read;
};
// The one whose name the word ends in, or null.
const KnownProgram* program_named(std::string_view word);

}  // namespace ulpwise
