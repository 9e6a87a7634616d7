// A pasted text, as a shell would cut it up and expand it. Nothing in it is run.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ulpwise {

// Each of ; | & < > is a word of its own, and quotes are left out.
struct PastedLine {
  int number;
  std::vector<std::string> words;
};

inline bool is_redirection(std::string_view word) { return word == ">" || word == "<"; }
inline bool ends_command(std::string_view word) {
  return word == ";" || word == "|" || word == "&";
}

// With line feeds alone, no byte-order mark, and spaces for a web page's no-break spaces.
std::string as_typed(std::string_view text);
// A line goes on past a backslash, or cmd.exe's ^, and onto one that starts with an option. A
// terminal's prompt for that, or a quotation's mark, is left out.
std::vector<PastedLine> lines_in(std::string_view text);
// The commands, with variables replaced and `for` loops unrolled. Every condition counts as true,
// and a variable that the text does not set stays as it is written. Throws BadInput.
std::vector<PastedLine> commands_in(std::span<const PastedLine> lines, const std::string& file);

}  // namespace ulpwise
