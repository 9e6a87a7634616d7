// Which results are computed together, and their lines in each tile.
#pragma once

#include "oracle/formula/screening.hpp"
#include "oracle/formula/studied_lines.hpp"

namespace ulpwise::engine {

// Results that share their rows, and so a plan: attention's output and its LSE, or dK and dV. Rows
// are the places along all the first one's axes but its last.
struct ResultGroup {
  std::vector<const Result*> results;
  const Plan* plan = nullptr;
  std::optional<Schedule> schedule;  // Without, each tile gets its full budgets at once.
  bool can_branch = false;
  StudiedLines studied;

  AxisSet row_axes() const { return without_last(results.front()->axes); }
};

std::vector<ResultGroup> groups_of(const Program& program);
bool is_screened(const Program& program, const ResultGroup& group);
Plan plan_of(const Program& program, const ResultGroup& group);
// For each result of the group. They share their keys and their care.
std::vector<std::vector<Line>> lines_of_tile(const Program& program, const ResultGroup& group,
                                             const Box& box, const Evaluation& evaluation,
                                             bool may_cancel);

}  // namespace ulpwise::engine
