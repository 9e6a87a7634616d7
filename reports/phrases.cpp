#include "reports/phrases.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "oracle/numbers/format.hpp"

namespace ulpwise {

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string listed(const std::vector<std::string>& items) {
  if (items.size() < 2) return items.empty() ? "" : items[0];
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

std::string used_text(double share) {
  if (share > 0 && share < 0.01) return "under 1%";
  return fmt::format("{:.0f}%", std::floor(100 * std::max(share, 0.0)));
}

double tightness_of(const OutputFindings& output) {
  // Beside the widest budget, this atol holds only half a step between subnormals.
  const bool has_no_budget = output.justified_atol <= format_of(output.type).min_positive / 2;
  return has_no_budget && output.justified_rtol > 0 && !std::isnan(output.held_to) ? 0
                                                                                   : output.held_to;
}

std::string tightness_text(double tightness) {
  if (tightness == 0) return "exactly";
  if (tightness < 1e-5) return fmt::format("to a relative error of {:.2g}", tightness);
  return fmt::format("to within {:.{}g}%", 100 * tightness, tightness < 0.99 ? 2 : 3);
}

bool is_whole_valued(const OutputFindings& output) {
  if (!is_floating(output.type)) return true;
  const auto& worst = output.worst;
  return (output.type == Type::fp32 || output.type == Type::fp64) && worst &&
         worst->got == std::trunc(worst->got) && worst->exact == std::trunc(worst->exact) &&
         std::abs(worst->exact) < 0x1p53;
}

}  // namespace ulpwise
