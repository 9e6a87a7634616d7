#pragma once

#include "cases/recipe.hpp"

namespace ulpwise {

std::vector<Family> sdpa_families();

}  // namespace ulpwise
