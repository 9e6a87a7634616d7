#include "reports/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace ulpwise {

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

void Progress::show(std::int64_t done, std::int64_t planned) {
  constexpr std::chrono::seconds between_lines{15};
  constexpr std::int64_t width = 30;
  if (resumed_ < 0) resumed_ = done - 1;
  const Clock::time_point now = Clock::now();
  const double elapsed = std::chrono::duration<double>(now - start_).count();
  if (elapsed < 1) return;  // What ends at once needs no bar.
  const auto left = static_cast<std::int64_t>(elapsed * (planned - done) /
                                              std::max<std::int64_t>(done - resumed_, 1));
  const std::string text =
      fmt::format("{} of {} done, about {}:{:02} left", done, planned, left / 60, left % 60);
  if (on_terminal_) {
    const std::string bar(std::min(width, width * done / std::max<std::int64_t>(planned, 1)), '#');
    fmt::print(stderr, "\r[{:<{}}] {}\x1b[K", bar, width, text);
    drawn_ = true;
  } else if (now - last_line_ >= between_lines) {
    fmt::print(stderr, "{}\n", text);
    last_line_ = now;
  }
}

}  // namespace ulpwise
