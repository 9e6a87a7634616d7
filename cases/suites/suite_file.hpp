// Suites and sweeps as YAML: the built-in ones, and users' files.
#pragma once

#include <span>

#include "cases/suites/suite.hpp"

namespace ulpwise {

struct BuiltinSuite {
  std::string_view name;
  std::string_view text;  // Its first line is a comment that describes it.
};

std::span<const BuiltinSuite> builtin_suites();

// A built-in name, or else a file. `arch` is for the importers. It may name the operations of
// `own`, and a built-in one has their variations. Throws BadInput.
Suite load_suite(const std::string& name, std::string_view arch = {},
                 const std::vector<OwnRecipe>& own = {});
Suite parse_suite(std::string_view text, const std::string& file);

}  // namespace ulpwise
