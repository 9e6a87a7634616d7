#include "bringup/triage/log_entries.hpp"

#include <array>
#include <cstring>
#include <string>

#include "bringup/triage/meanings.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t longest_entry = 4096, longest_mark = 64;

constexpr auto may_start_entry = [] {
  std::array<bool, 256> letters{};
  letters[':'] = letters['M'] = true;
  for (const FatalMessage& message : fatal_messages) letters[message.start[0]] = true;
  return letters;
}();

bool starts_entry(std::string_view text) {
  if (text[0] == ':') return is_runtime_entry(text);
  return text.starts_with("MIOpen(") || fatal_message_at(text) != nullptr;
}

// Drops escape sequences, whose escape byte a paste may have lost. Keeps its state across chunks.
class ColourFilter {
 public:
  void append(std::string_view chunk, std::string& to) {
    for (const char letter : chunk) {
      if (!held_.empty()) {
        const bool inside = (letter == '[' && held_.back() == '\x1b') || letter == ';' ||
                            (letter >= '0' && letter <= '9');
        if (inside && held_.size() < 32) {
          held_ += letter;
          continue;
        }
        const bool is_code = held_[0] == '\x1b' || (letter == 'm' && held_.size() > 1);
        if (!is_code) to += held_;
        held_.clear();
        if (is_code && letter > ' ') continue;
      }
      if (letter == '\x1b' || letter == '[') {
        held_ = letter;
      } else if (letter == '\xa0' && to.ends_with('\xc2')) {
        to.back() = ' ';  // A web page's no-break space.
      } else {
        to += letter;
      }
    }
  }

 private:
  std::string held_;
};

}  // namespace

bool is_runtime_entry(std::string_view entry) {
  if (entry.size() < 8 || entry[0] != ':' || entry[1] < '0' || entry[1] > '5' || entry[2] != ':')
    return false;
  const std::string_view file =
      entry.substr(3, std::min(entry.find_first_of(" :", 3), longest_mark) - 3);
  return file.find(".cpp") != file.npos || file.find(".hpp") != file.npos || file.ends_with(".h");
}

void for_each_entry(std::FILE* stream, const std::function<void(std::string_view)>& visit) {
  std::array<char, 1 << 16> chunk{};
  std::string text;
  ColourFilter colours;
  std::size_t scanned = 0;
  for (bool more = true; more;) {
    const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), stream);
    if (std::ferror(stream) != 0) refuse("cannot read it: {}", std::strerror(errno));
    if (text.empty() && count > 1 && (chunk[0] == '\xff' || chunk[0] == '\xfe') &&
        chunk[1] == (chunk[0] ^ 1)) {
      refuse("it is UTF-16; save it as UTF-8");
    }
    more = count > 0;
    colours.append(more ? std::string_view(chunk.data(), count) : "\n", text);

    // A mark near the end may be cut in two, so it waits for the next chunk.
    const std::string_view all = text;
    const std::size_t end = more ? all.size() - std::min(all.size(), longest_mark) : all.size();
    std::size_t start = 0;
    for (; scanned < end; ++scanned) {
      const char letter = all[scanned];
      const bool line_end = letter == '\n' || letter == '\r';
      if (!line_end && !(may_start_entry[static_cast<unsigned char>(letter)] &&
                         starts_entry(all.substr(scanned))))
        continue;
      if (scanned > start) visit(all.substr(start, std::min(scanned - start, longest_entry)));
      start = scanned + (line_end ? 1 : 0);
    }
    const std::size_t surplus =
        scanned - start > longest_entry ? scanned - start - longest_entry : 0;
    text.erase(scanned - surplus, surplus).erase(0, start);
    scanned -= start + surplus;
  }
}

}  // namespace ulpwise
