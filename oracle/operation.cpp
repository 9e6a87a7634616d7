#include "oracle/operation.hpp"

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

Line Evaluation::line(std::int64_t first, std::int64_t step, std::int64_t count, bool edge,
                      std::string_view output) const {
  // The name goes above any index. Names that collide only have more lines judged in a diagnosis.
  std::int64_t name = 0;
  for (const char letter : output) name = (name * 31 + letter) % 16381;
  Line made{
      .first = first, .step = step, .count = count, .key = first + (name << 48), .output = output};
  made.may_cancel = lines_may_cancel;
  if (choose) made.care = choose(made, edge);
  return made;
}

void require_within_limit(std::int64_t length, std::string_view what) {
  if (length > max_reduction) refuse("{} is {}, over the limit of 2^26", what, length);
}

void require_output_type(std::string_view name, Type type) {
  const bool fits =
      type == Type::e8m0 ? name.ends_with("scale") : type != Type::boolean && type != Type::int64;
  if (!fits) refuse("output '{}' cannot be {}", name, name_of(type));
}

double finite_number(const Problem& problem, std::string_view key) {
  const double value = problem.number(key);
  if (!std::isfinite(value)) refuse("{} must be finite, not {}", key, number_text(value));
  return value;
}

bool is_tile_edge(std::int64_t row, std::int64_t count) {
  const auto borders = [&](std::int64_t at) { return row == at || row == at - 1; };
  for (std::int64_t tile = 16; tile <= 256; tile *= 2) {
    if (borders(tile) || borders((count - 1) & -tile)) return true;
  }
  return row == 0 || row == count - 1;
}

std::int64_t rows_per_block(std::int64_t total, std::int64_t most, const Evaluation& evaluation) {
  constexpr std::int64_t enough_blocks = 32;
  const auto span = static_cast<std::int64_t>(most / std::max(evaluation.share, 0x1p-10));
  return std::clamp<std::int64_t>(ceil_div(total, enough_blocks), 1,
                                  std::max<std::int64_t>(span, 1));
}

}  // namespace ulpwise
