#pragma once

#include "cases/case.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

// From "key=value key=value".
inline Case case_of(std::string_view text) {
  Keys keys;
  for (const std::string& pair : split(text, " "))
    keys[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  return Case(keys);
}

}  // namespace ulpwise
