#include "cases/suites/pairs.hpp"

#include <gtest/gtest.h>

#include <set>

namespace ulpwise {
namespace {

TEST(Pairs, FewRowsCrossAnyTwoKeys) {
  const std::vector<int> counts{2, 5, 1, 3, 3, 2, 2, 3, 2};
  const auto rows = rows_with_all_pairs(counts);
  for (std::size_t one = 0; one < counts.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      std::set<std::pair<int, int>> seen;
      for (const std::vector<int>& row : rows) seen.emplace(row[one], row[other]);
      EXPECT_EQ(seen.size(), counts[one] * counts[other]);
    }
  }
  EXPECT_LE(rows.size(), 18);  // The two largest keys alone need 15, and the whole cross 2,160.
  EXPECT_EQ(rows_with_all_pairs(std::vector{3}).size(), 3);
}

}  // namespace
}  // namespace ulpwise
