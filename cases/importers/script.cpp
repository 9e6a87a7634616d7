#include "cases/importers/script.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "cases/importers/import.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// Stands for a blank in a variable's value, until the variable is used.
constexpr char held_blank = '\x1f';

std::string_view name_at(std::string_view text) {
  return {text.begin(), std::ranges::find_if(text, [](unsigned char letter) {
            return std::isalnum(letter) == 0 && letter != '_';
          })};
}

bool is_assignment(std::string_view word) {
  return !name_at(word).empty() && word.substr(name_at(word).size()).starts_with('=');
}

// A # that follows prose or a prompt starts no comment: "Repro #2: hipblaslt-bench ...".
bool may_precede_comment(std::string_view text) {
  const std::vector<std::string> words = split(text, " \t");
  return words.empty() || std::ranges::any_of(words, is_option) || is_assignment(words[0]) ||
         words[0] == "for" || program_named(words.back()) != nullptr;
}

// The length of the "...", '...' or $(...) that the text starts with, or 0.
std::size_t quoted_length(std::string_view text) {
  const bool is_command = text.starts_with("$(");
  if (!is_command && text[0] != '"' && text[0] != '\'') return 0;
  const std::size_t end = text.find(is_command ? ')' : text[0], 1);
  return end == text.npos ? 0 : end + 1;
}

// As one word. Of $(find . -name PROGRAM) and the like, the program is all that matters.
std::string held_value(std::string_view quoted) {
  std::string value;
  for (const std::string& word : split(quoted, " \t\"'()")) {
    if (quoted.find("$(") != quoted.npos && program_named(word) != nullptr) return word;
    value += (value.empty() ? "" : std::string(1, held_blank)) + word;
  }
  return value;
}

std::vector<std::string> words_in(std::string_view line, bool continues) {
  std::string spaced = " ";
  std::size_t unread = 0, word = 1;
  for (; !line.empty(); line.remove_prefix(1)) {
    const char letter = line[0];
    if (spaced.back() == ' ' || spaced.back() == '\t') word = spaced.size();
    if (letter == '#' && word == spaced.size()) {
      if (continues || may_precede_comment(std::string_view(spaced).substr(unread))) break;
      unread = spaced.size();
    }
    if (spaced.back() == '=' && is_assignment(std::string_view(spaced).substr(word))) {
      if (const std::size_t length = quoted_length(line); length > 0) {
        spaced += held_value(line.substr(0, length));
        line.remove_prefix(length - 1);
        continue;
      }
    }
    // The 2 of 2> is no word.
    if (letter == '>' && (spaced.ends_with(" 1") || spaced.ends_with(" 2"))) spaced.pop_back();
    const std::string_view text(&letter, 1);
    spaced += is_redirection(text) || ends_command(text) ? fmt::format(" {} ", text) : text;
    word = std::min(word, spaced.size());
  }
  return split(spaced, " \t\\`\"'");
}

// The words after a loop's `in`, with {1..8} and $(seq 1 8) counted out. Others stay as they are.
std::vector<std::string> counted_out(const std::vector<std::string>& words) {
  const auto number = [](const std::string& word) { return parse_integer(word, "a loop's range"); };
  std::vector<std::string> values;
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::vector<std::string> range;  // The first, the last and the step.
    if (words[i] == "$(seq" || words[i] == "seq") {
      while (i + 1 < words.size() && !words[i].ends_with(')'))
        std::ranges::move(split(words[++i], ")"), std::back_inserter(range));
      if (range.size() == 1) range.insert(range.begin(), "1");
      if (range.size() == 3) std::swap(range[1], range[2]);
    } else if (words[i].starts_with('{') && words[i].find("..") != std::string::npos) {
      range = split(words[i], "{.}");
    }
    const auto is_count = [](const std::string& word) {
      return word.size() < 10 && word.find_first_not_of("0123456789") == std::string::npos;
    };
    if (range.size() == 2) range.emplace_back("1");
    const bool is_range = range.size() == 3 && std::ranges::all_of(range, is_count) &&
                          number(range[0]) <= number(range[1]) && number(range[2]) > 0;
    if (!is_range) {
      // One value that no option takes, so that its lines are refused.
      values.push_back(range.empty() ? words[i] : "$(...)");
      continue;
    }
    for (std::int64_t at = number(range[0]); at <= number(range[1]); at += number(range[2])) {
      if (std::ssize(values) > most_imported_cases) refuse("a loop has over 100,000 values");
      values.push_back(std::to_string(at));
    }
  }
  return values;
}

class Shell {
 public:
  explicit Shell(const std::string& file) : file_(file) {}

  void run(std::span<const PastedLine> statements, int depth = 0) {
    for (; !statements.empty(); statements = statements.subspan(1)) {
      const PastedLine& statement = statements[0];
      const std::span<const PastedLine> body = body_of_loop(statements);
      if (body.empty()) {
        run_one(statement);
        continue;
      }
      if (depth == deepest)
        refuse("{}:{}: loops are over {} deep", file_, statement.number, deepest);
      for (const std::string& value : counted_out(expanded(statement, 3))) {
        variables_[statement.words[1]] = value;
        run(body, depth + 1);
      }
      statements = statements.subspan(body.size());
    }
  }

  std::vector<PastedLine> commands;

 private:
  static constexpr int deepest = 32;
  static constexpr std::size_t most_bytes = 1 << 26;

  // With its `done`. Empty unless the first statement opens a `for` that the text closes.
  static std::span<const PastedLine> body_of_loop(std::span<const PastedLine> statements) {
    const std::vector<std::string>& head = statements[0].words;
    if (head.size() < 3 || head[0] != "for" || head[2] != "in") return {};
    for (std::size_t i = 1, open = 1; i < statements.size(); ++i) {
      const std::string& first = statements[i].words[0];
      if (first == "for" || first == "while" || first == "until") ++open;
      if (first == "done" && --open == 0) return statements.subspan(1, i);
    }
    return {};
  }

  void run_one(const PastedLine& statement) {
    const std::vector<std::string>& words = statement.words;
    const bool declares = words[0] == "export" || words[0] == "local" || words[0] == "$";
    const auto assignments = std::span(words).subspan(declares ? 1 : 0);
    if (!std::ranges::all_of(assignments, is_assignment)) {
      commands.push_back({statement.number, expanded(statement, 0)});
      return;
    }
    for (const std::string_view word : assignments) {
      const std::string value = replaced(word.substr(word.find('=') + 1), statement.number);
      variables_[std::string(name_at(word))] = value;
    }
  }

  std::vector<std::string> expanded(const PastedLine& statement, std::size_t first) {
    std::string text;
    for (const std::string& word : std::span(statement.words).subspan(first))
      text += replaced(word, statement.number) + held_blank;
    return split(text, {&held_blank, 1});
  }

  std::string replaced(std::string_view word, int line) {
    std::string text;
    while (!word.empty()) {
      const std::size_t mark = word.starts_with("${") ? 2 : word.starts_with('$') ? 1 : 0;
      const auto found = mark > 0 ? variables_.find(name_at(word.substr(mark))) : variables_.end();
      const bool is_set = found != variables_.end() &&
                          (mark == 1 || word.substr(2 + found->first.size()).starts_with('}'));
      const std::string_view piece = is_set ? found->second : word.substr(0, 1);
      if ((bytes_ += piece.size() + 1) > most_bytes)
        refuse("{}:{}: the script expands to over 64 MB", file_, line);
      text += piece;
      word.remove_prefix(is_set ? found->first.size() + 2 * mark - 1 : 1);
    }
    return text;
  }

  const std::string& file_;
  Keys variables_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::string as_typed(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> changes{
      {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}}};
  std::string typed;
  while (!text.empty()) {
    if (text.starts_with("\x1b[")) {  // A terminal's colour, as in ESC[01;31m.
      text.remove_prefix(std::min(text.find_first_not_of("0123456789;", 2), text.size() - 1) + 1);
      continue;
    }
    const auto* const change = std::ranges::find_if(
        changes, [&](const auto& each) { return text.starts_with(each.first); });
    typed += change == changes.end() ? text.substr(0, 1) : change->second;
    text.remove_prefix(change == changes.end() ? 1 : change->first.size());
  }
  return typed;
}

std::vector<PastedLine> lines_in(std::string_view text) {
  std::vector<PastedLine> lines;
  bool continues = false;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_prefix(std::min(line.find_first_not_of("> \t"), line.size()));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    const bool goes_on = line.ends_with('\\') || line.ends_with('^');
    const std::vector<std::string> words =
        words_in(line.substr(0, line.size() - (goes_on ? 1 : 0)), continues);
    if (words.empty()) continue;
    if (lines.empty() || !(continues || is_option(words[0]))) lines.push_back({number});
    lines.back().words.insert(lines.back().words.end(), words.begin(), words.end());
    continues = goes_on;
  }
  return lines;
}

std::vector<PastedLine> commands_in(std::span<const PastedLine> lines, const std::string& file) {
  std::vector<PastedLine> statements;
  for (const PastedLine& line : lines) {
    bool starts = true;
    for (const std::string& word : line.words) {
      if (word == ";" || (starts && (word == "do" || word == "then" || word == "else"))) {
        starts = true;
        continue;
      }
      if (std::exchange(starts, false)) statements.push_back({line.number});
      statements.back().words.push_back(word);
    }
  }
  Shell shell(file);
  shell.run(statements);
  return std::move(shell.commands);
}

}  // namespace ulpwise
