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

  // For a row of finite inputs. False for one with many different keys, a mask or a bias.
  bool raise_floors(const Query& query, const Arithmetic& arithmetic, std::span<double> floors);

 private:
  struct Group {
    std::vector<double> key;
    std::vector<double> sum, size;  // Of v and of |v|.
    double count = 0;
  };

  bool gather(const Query& query);
  Weights weights_of(const Query& query, const Arithmetic& arithmetic) const;

  const AttentionArguments& arguments_;
  Range gathered_;
  std::vector<Group> groups_;
  bool has_many_ = false;
};

}  // namespace ulpwise
