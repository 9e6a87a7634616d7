// Where keys repeat, a row has few different probabilities, and each rounds the same way for all
// its keys. A sound kernel then errs past floors that take every rounding alone.
#pragma once

#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/weights.hpp"

namespace ulpwise {

// For rows of one head. Where they rise, each costs only the keys that it adds to the last.
class RepeatedKeys {
 public:
  explicit RepeatedKeys(const AttentionArguments& arguments) : arguments_(arguments) {}

  // For a row of finite inputs. False for one with ALiBi, or many different keys or biases.
  bool raise_floors(const Query& query, const Arithmetic& arithmetic, std::span<double> floors);

 private:
  struct Group {
    std::size_t kind = 0;
    std::vector<double> sum, size;  // Of v and of |v|.
    double bias = 0, count = 0;
  };

  std::size_t kind_of(const Query& query, std::int64_t key);
  bool gather(const Query& query);
  Weights weights_of(const Query& query, const Arithmetic& arithmetic) const;

  const AttentionArguments& arguments_;
  std::vector<double> gathered_;  // The bias of each key that is in a group, and -inf for the rest.
  std::vector<std::vector<double>> different_keys_;
  std::vector<std::optional<std::size_t>> kinds_;  // Which of those each key is.
  std::vector<Group> groups_;
  bool has_many_ = false;
};

}  // namespace ulpwise
