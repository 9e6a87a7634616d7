#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {

std::string story_of(const Edit& edit, const Parameters& parameters) {
  std::string story = edit.story;
  for (const double parameter : parameters) {
    const std::size_t at = story.find(parameter_mark);
    if (at == std::string::npos) break;
    const bool is_whole = parameter == std::round(parameter) && std::abs(parameter) < 1e7;
    // A factor near 1 needs the digits of its distance from 1.
    const int digits = std::abs(parameter - 1) < 0.01 ? 7 : 4;
    const std::string text = fmt::format("{:.{}g}", parameter, is_whole ? 8 : digits);
    story.replace(at, parameter_mark.size(),
                  story.ends_with(", not " + text) ? fmt::format("{:.9g}", parameter) : text);
  }
  return story;
}

std::vector<Parameters> each_of(const std::vector<double>& values) {
  std::vector<Parameters> starts;
  for (const double value : values) {
    if (std::ranges::count(starts, Parameters{value}) == 0) starts.push_back({value});
  }
  return starts;
}

std::string mention(const Step& step) {
  return step.is_named ? fmt::format("'{}'", step.name)
                       : fmt::format("the {} in '{}'", title_of(*step.node), step.name);
}

std::string slug(const Step& step) {
  std::string text;
  // A traced step's name ends in its source line, in brackets.
  for (const char letter : step.name.substr(0, step.name.find(" ("))) {
    if (letter == '\'') continue;
    const auto code = static_cast<unsigned char>(letter);
    text += std::isalnum(code) != 0 ? static_cast<char>(std::tolower(code)) : '-';
  }
  return text;
}

std::string left_out(const std::string& subject, bool is_argument) {
  if (hides_keys(subject)) return "mask-ignored";
  if (subject.starts_with("empty-")) return "empty-rows";
  if (subject == "maximum") return "max-not-subtracted";
  if (!is_argument && (subject == "scale" || subject == "scaled-scores")) return "wrong-scale";
  if (subject == "e") return "aux-not-read";
  // The parts of an epilogue are both steps and arguments, and have one name either way.
  const bool is_key = subject == "alpha" || subject == "beta" || subject == "activation";
  return is_key || (is_argument && subject != "bias") ? "ignored-" + subject : subject + "-missing";
}

std::string replaced(const std::string& subject) {
  return subject == "e" ? left_out(subject) : subject + "-replaced";
}

bool hides_keys(std::string_view subject) {
  return subject == "mask" || subject == "visible-keys" || subject == "window-left" ||
         subject == "window-right";
}

double oddity_of(const Step& step) { return step.is_named ? 0 : unnamed_step; }

bool is_real(const Step& step) { return !step.node->whole; }

bool is_reduction(const Step& step) {
  const Kind kind = step.node->kind;
  return kind == Kind::sum || kind == Kind::dot || kind == Kind::max;
}

bool are_alike(const Program& program, AxisSet left, AxisSet right) {
  return program.whole().size(left ^ right) == 1;
}

int known_as(const Program& program, int step) {
  int source = step;
  while (!program[source].is_named) {
    const Node& node = *program[source].node;
    const bool passes_on = node.kind == Kind::gather || node.is(Function::copy) ||
                           node.is(Function::hold) || node.is(Function::negate);
    if (!passes_on) return step;
    source = program[source].operands[0];
  }
  return source;
}

void add_for_each_use(const Specimen& specimen, Edits& edits, const Edit& edit) {
  edits.push_back(edit);
  const std::vector<int>& readers = specimen.readers(edit.changes[0].step);
  if (readers.size() < 2) return;
  for (const int reader : readers) {
    const Step& user = specimen.program()[reader];
    if ((user.node->whole && !is_reduction(user)) || user.node->is(Function::off_by)) continue;
    Edit& for_one = edits.emplace_back(edit);
    for_one.changes[0].reader = reader;
    for_one.story += fmt::format(", where '{}' uses it", user.name);
    for_one.oddity += one_use_only;
  }
}

std::string accumulator_cause(const Step& sum, Type type) {
  return sum.node->kind == Kind::sum && format_of(type).bits() == 16
             ? "16-bit-sum"
             : fmt::format("{}-accumulator", name_of(type));
}

std::vector<NarrowType> narrow_types(const Specimen& specimen) {
  const bool in_fp64 = specimen.program().arithmetic().u() < 1e-10;
  const bool has_16_bits = specimen.has_type(Type::fp16) || specimen.has_type(Type::bf16);
  std::vector<NarrowType> types;
  if (in_fp64) types.push_back({Type::fp32, true});
  for (const Type type : {Type::bf16, Type::fp16})
    types.push_back({type, specimen.has_type(type) || (!has_16_bits && !in_fp64)});
  for (const Type type : {Type::e4m3, Type::e5m2, Type::e4m3fnuz}) {
    if (specimen.has_type(type) || type == Type::e4m3)
      types.push_back({type, specimen.has_type(type)});
  }
  return types;
}

}  // namespace ulpwise::engine
