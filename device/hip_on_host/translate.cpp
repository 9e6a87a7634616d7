#include "device/hip_on_host/translate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <vector>

namespace ulpwise::hip_on_host {
namespace {

struct Place {
  std::string_view file;
  int line = 1;
  bool in_system_header = false;
};

struct Token {
  std::string_view before;  // Blanks and directives.
  std::string_view text;    // A word, a number, a literal or one other character.
  Place place;
};

bool in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::size_t token_length(std::string_view rest) {
  std::size_t end = 1;
  if (rest[0] == '"' || rest[0] == '\'') {
    while (end < rest.size() && rest[end] != rest[0]) end += rest[end] == '\\' ? 2 : 1;
    return std::min(end + 1, rest.size());
  }
  if (!in_word(rest[0])) return 1;
  const bool number = rest[0] <= '9';
  while (end < rest.size() && (in_word(rest[end]) || (number && rest[end] == '\''))) ++end;
  if (rest[end - 1] != 'R' || !rest.substr(end).starts_with('"')) return end;
  const auto closer = fmt::format("){}\"", rest.substr(end + 1, rest.find('(', end) - end - 1));
  return std::min(rest.find(closer, end), rest.size() - closer.size()) + closer.size();
}

std::vector<Token> tokens_of(std::string_view source) {
  std::vector<Token> tokens;
  Place place;
  std::size_t last_end = 0;
  for (std::size_t at = 0; at < source.size();) {
    const std::string_view rest = source.substr(at);
    if (rest[0] == '#') {
      const std::string_view directive = rest.substr(0, rest.find('\n'));
      if (directive.starts_with("# ")) {  // As in: # 12 "file" 1 3
        const std::size_t open = directive.find('"'), close = directive.rfind('"');
        place = {directive.substr(open + 1, close - open - 1),
                 std::stoi(std::string(directive.substr(2))) - 1,
                 directive.find('3', close) != std::string_view::npos};
      }
      at += directive.size();
    } else if (std::isspace(static_cast<unsigned char>(rest[0])) != 0) {
      place.line += source[at++] == '\n' ? 1 : 0;
    } else {
      const std::string_view text = rest.substr(0, token_length(rest));
      tokens.push_back({source.substr(last_end, at - last_end), text, place});
      place.line += std::ranges::count(text, '\n');
      last_end = at += text.size();
    }
  }
  return tokens;
}

class Translator {
 public:
  explicit Translator(std::string_view source) : tokens_(tokens_of(source)) {
    for (const Token& token : tokens_) written_.emplace_back(token.text);
  }

  std::string translated() {
    std::string result;
    for (current_ = 0; current_ < tokens_.size(); ++current_) {
      const std::string_view word = text(current_);
      if (word == "__global__") kernel();
      if (word == "__shared__") shared_variables();
      // It can be no macro, since the C++ library writes __attribute__((__noinline__)).
      if (word == "__noinline__" && !is_any(current_ - 1, "(,:[")) written_[current_].clear();
      if (is_triple(current_, "<") && text(current_ - 1) != "operator") launch();
      if (word == "asm" || word == "__asm" || word == "__asm__") assembly();
      // The headers have replaced those that `host` has.
      if (word.starts_with("__builtin_amdgcn_")) lacks(word);
      if (word == "ext_vector_type") lacks("ext_vector_type; it has float4 and the like");
    }
    for (std::size_t i = 0; i < tokens_.size(); ++i) (result += tokens_[i].before) += written_[i];
    return result + '\n';
  }

 private:
  [[noreturn]] void stop(std::string_view why) const {
    const Place& place = tokens_[current_].place;
    throw std::runtime_error(fmt::format("{}:{}: error: {}", place.file, place.line, why));
  }
  [[noreturn]] void lacks(std::string_view what) const {
    stop(fmt::format("the target host lacks {}", what));
  }

  std::string_view text(std::size_t i) const { return i < tokens_.size() ? tokens_[i].text : ""; }
  bool is_any(std::size_t i, std::string_view characters) const {
    return text(i).size() == 1 && characters.find(text(i)) != std::string_view::npos;
  }
  bool is_triple(std::size_t i, std::string_view bracket) const {
    return text(i) == bracket && text(i + 1) == bracket && text(i + 2) == bracket;
  }

  // The token after this one, or after the bracket that closes it.
  std::size_t after(std::size_t i) const {
    for (int depth = 0; i < tokens_.size(); ++i) {
      depth += is_any(i, "([{") ? 1 : is_any(i, ")]}") ? -1 : 0;
      if (depth == 0) return i + 1;
      if (depth < 0) break;
    }
    stop(fmt::format("what starts at '{}' does not end", text(current_)));
  }

  void kernel() {
    written_[current_].clear();
    std::size_t body = current_;
    while (!is_any(body, ";{")) body = after(body);
    if (text(body) == ";") return;
    written_[body] = "{ ::ulpwise::hip_on_host::hold([=]() mutable -> void {";
    written_[after(body) - 1] = "}); }";
  }

  void launch() {
    std::size_t close = current_ + 3;
    while (!is_triple(close, ">") || text(close + 3) != "(") close = after(close);
    std::string configuration;
    for (std::size_t i = current_; i < close + 3; ++i) {
      if (i >= current_ + 3 && i < close)
        (configuration += tokens_[i].before.empty() ? "" : " ") += text(i);
      written_[i].clear();
    }
    written_[after(close + 3) - 1] =
        fmt::format("), ::ulpwise::hip_on_host::launch_held({})", configuration);
  }

  void shared_variables() {
    std::size_t end = current_;
    while (end > 0 && !is_any(end - 1, ";{}")) --end;
    bool dynamic = false;
    std::vector<std::size_t> names{current_};
    for (int angles = 0; text(end) != ";"; end = after(end)) {
      const std::string_view word = text(end);
      dynamic = dynamic || word == "extern";
      if (word == "extern" || word == "static") written_[end].clear();
      if (end <= current_) continue;
      if (word == "<" && !is_any(end + 1, "<=") && text(end - 1) != "<") ++angles;
      if (word == ">") --angles;
      if (angles > 0) continue;
      if (word == ",") names.push_back(current_);
      if (in_word(word[0]) && text(end + 1) != "(") names.back() = end;
    }
    // An alignas that followed would stand among the specifiers, where C++ allows none.
    std::size_t last = current_;
    while (text(last + 1) == "alignas") last = after(last + 2) - 1;
    written_[current_].clear();
    written_[last] += " static";
    for (const std::size_t name : names) {
      if (!is_any(name + 1, "[,;") && text(name + 1) != "__attribute__")
        lacks("this form of __shared__ declaration; name its type with a typedef");
      if (dynamic) {
        written_[name] = fmt::format("(&{})", text(name));
        std::size_t next = name;
        while (!is_any(next, ",;")) next = after(next);
        written_[next].insert(0, " = ::ulpwise::hip_on_host::DynamicShared()");
      } else {
        written_[end] += fmt::format(
            " const ::ulpwise::hip_on_host::Shared ulpwise_shared_{0}({0});", text(name));
      }
    }
  }

  // With no instruction, it only holds the compiler back.
  void assembly() const {
    if (tokens_[current_].place.in_system_header) return;
    std::size_t open = current_;
    while (text(open) != "(") open = after(open);
    if (text(open + 1) != "\"\"") lacks("inline assembly");
  }

  std::vector<Token> tokens_;
  std::vector<std::string> written_;
  std::size_t current_ = 0;
};

}  // namespace

std::string translate(std::string_view source) { return Translator(source).translated(); }

}  // namespace ulpwise::hip_on_host
