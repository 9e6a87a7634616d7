// Takes the final rounding off an output: how far is the exact value from the nearest real number
// that the output conversion turns into `got`?
#pragma once

#include <optional>

#include "oracle/numbers/correct_rounding.hpp"

namespace ulpwise {

struct OutputCast {
  Format format;
  bool saturates = false;
  bool may_truncate = false;
  bool may_flush = false;
  bool may_round_ties_away = false;

  // Infinite where no real number, or none of the right class, converts to `got`.
  double inner_error(double got, Settled exact) const;
  // Whether the conversion of exactly this value can give `got`, ties included.
  bool gives(double got, double exact) const;
};

}  // namespace ulpwise
