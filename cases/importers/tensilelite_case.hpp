#pragma once

#include "cases/importers/import.hpp"
#include "cases/importers/tensilelite_file.hpp"

namespace ulpwise::tensilelite {

// One value of each thing that a group lists, as the file spells it.
struct Choice {
  Shape sizes;
  std::string activation, bias_type;
  bool along_n = false;  // The bias and the vector of alphas.
};

// The keys of that problem, without a schedule. Throws BadInput.
Keys keys_of(const Choice& choice, const Settings& globals, const Settings& type,
             const Settings& arguments, Terms& terms, Import& imported);

}  // namespace ulpwise::tensilelite
