#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "oracle/problem/shape.hpp"
#include "reports/formats.hpp"
#include "reports/html/figures.hpp"
#include "reports/phrases.hpp"

namespace ulpwise {
namespace {

constexpr int side = 192;

struct Shade {
  double above;  // Shares of budget.
  const char* fill;
  const char* label;
};
constexpr std::array<Shade, 4> shades{{{0.25, "#dbe9f6", "over 1/4 of budget"},
                                       {1, "#f4a259", "over budget"},
                                       {8, "#b5400f", "over 8 x"},
                                       {1000, "#1a1a1a", "over 1000 x, or NaN"}}};

// One path for each shade, with runs of cells joined, keeps the page small.
std::string cells_of(const ErrorMap& map, std::int64_t down, std::int64_t across) {
  const auto shade_at = [&](std::int64_t row, std::int64_t column) {
    const float share = map.worst[row * across + column];
    return std::count_if(shades.begin(), shades.end(),
                         [&](const Shade& shade) { return !(share <= shade.above); });
  };
  std::array<std::string, shades.size() + 1> paths;
  for (std::int64_t row = 0; row < down; ++row) {
    for (std::int64_t first = 0, past = 0; first < across; first = past) {
      while (past < across && shade_at(row, past) == shade_at(row, first)) ++past;
      paths[shade_at(row, first)] += fmt::format("M{0} {1}h{2}v1h-{2}z", first, row, past - first);
    }
  }
  std::string svg;
  for (std::size_t i = 0; i < shades.size(); ++i)
    svg += fmt::format(R"(<path d="{}" fill="{}"/>)", paths[i + 1], shades[i].fill);
  return svg;
}

std::int64_t border_step(std::int64_t cell) { return std::max<std::int64_t>(32, 4 * cell); }

}  // namespace

std::string heat_map(const OutputFindings& output) {
  const ErrorMap& map = output.map;
  if (map.worst.empty()) return "";
  const std::int64_t down = ceil_div(map.rows, map.cell_rows),
                     across = ceil_div(map.columns, map.cell_columns);
  std::string borders = fmt::format("M0 0H{}V{}H0z", across, down);
  for (std::int64_t at = border_step(map.cell_rows); at < map.rows;
       at += border_step(map.cell_rows)) {
    borders += fmt::format("M0 {}H{}", at / map.cell_rows, across);
  }
  for (std::int64_t at = border_step(map.cell_columns); at < map.columns;
       at += border_step(map.cell_columns)) {
    borders += fmt::format("M{} 0V{}", at / map.cell_columns, down);
  }
  std::string legend;
  for (std::size_t i = 0; i < shades.size(); ++i) {
    legend += fmt::format(
        R"(<rect x="{}" y="{}" width="12" height="12" fill="{}" stroke="#444"/><text x="{}" y="{}">{}</text>)",
        side + 10, 4 + 18 * i, shades[i].fill, side + 27, 14 + 18 * i, shades[i].label);
  }
  return fmt::format(
      R"svg(<figure><svg role="img" class="heat" width="{0}" height="{1}" font-size="11"><g transform="translate(1 1) scale({2:.3f} {3:.3f})">{4})svg"
      R"(<path d="{5}" fill="none" stroke="#666" vector-effect="non-scaling-stroke"/></g>{6}</svg>)"
      "<figcaption>{7}: {8} rows by {9} columns, other axes overlaid; tile borders every {10} by "
      "{11}</figcaption></figure>",
      side + 150, side + 2, 1.0 * side / across, 1.0 * side / down, cells_of(map, down, across),
      borders, legend, markup_escaped(output.name), map.rows, map.columns,
      border_step(map.cell_rows), border_step(map.cell_columns));
}

std::string ulp_histogram(const OutputFindings& output) {
  const std::vector<std::int64_t>& bins = output.ulp_histogram;
  if (bins.size() != ulp_bins || is_whole_valued(output)) return "";
  constexpr int bar = 21, floor = side - 16;
  const double tallest =
      std::log1p(std::max<std::int64_t>(*std::max_element(bins.begin(), bins.end()), 1));
  std::string svg;
  for (std::size_t i = 0; i < bins.size(); ++i) {
    const double height = (floor - 14) * std::log1p(std::max<std::int64_t>(bins[i], 0)) / tallest;
    const std::size_t middle = i * bar + bar / 2;
    if (bins[i] > 0) {
      svg += fmt::format(
          R"(<rect x="{}" y="{:.0f}" width="{}" height="{:.0f}" fill="#0072b2"/><text x="{}" y="{:.0f}">{}</text>)",
          i * bar + 1, floor - height, bar - 2, height, middle, floor - height - 3,
          bins[i] < 1000 ? std::to_string(bins[i]) : fmt::format("{}k", bins[i] / 1000));
    }
    if (i % 3 == 0) {
      svg += fmt::format(R"(<text x="{}" y="{}">{}</text>)", middle, side - 3,
                         i + 1 == ulp_bins ? "more" : fmt::format("{}", std::ldexp(0.5, i)));
    }
  }
  return fmt::format(
      R"(<figure><svg role="img" class="histogram" width="{0}" height="{1}" font-size="9" text-anchor="middle">{2})"
      R"(<path d="M0 {3}H{0}" stroke="#444"/></svg><figcaption>{4}: how many elements are off by how many ulps)"
      " (log scale)</figcaption></figure>",
      bar * ulp_bins + 4, side + 2, svg, floor, markup_escaped(output.name));
}

}  // namespace ulpwise
