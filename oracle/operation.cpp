#include "oracle/operation.hpp"

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

// The name goes above any index. Names that collide only have more lines judged in a diagnosis.
std::int64_t key_of_line(std::string_view output, std::int64_t first) {
  std::int64_t name = 0;
  for (const char letter : output) name = (name * 31 + letter) % 16381;
  return first + (name << 48);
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

}  // namespace ulpwise
