#pragma once

#include <string_view>

namespace ulpwise {

// One slip of the fingers: two letters swapped, or one dropped, added or, in a long word, mistyped.
// Another first letter or digit makes another name, as in int8 and uint8, or do and o.
bool is_misspelling(std::string_view typed, std::string_view name);

}  // namespace ulpwise
