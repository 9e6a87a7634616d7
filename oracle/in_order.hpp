// The walk over a graph whose nodes point to their `operands`.
#pragma once

#include <unordered_set>
#include <vector>

namespace ulpwise {

// Visits each node that the roots use once, after its operands. A chain may be too long to recurse.
template <typename Pointer, typename Visit>
void visit_in_order(const std::vector<Pointer>& roots, Visit visit) {
  std::unordered_set<const void*> seen;
  std::vector<std::pair<const Pointer*, std::size_t>> path;  // With the operands that are done.
  const auto enter = [&](const Pointer& node) {
    if (seen.insert(node.get()).second) path.emplace_back(&node, 0);
  };
  for (const Pointer& root : roots) {
    for (enter(root); !path.empty();) {
      const Pointer& node = *path.back().first;
      if (const std::size_t next = path.back().second++; next < node->operands.size()) {
        enter(node->operands[next]);
      } else {
        visit(node);
        path.pop_back();
      }
    }
  }
}

}  // namespace ulpwise
