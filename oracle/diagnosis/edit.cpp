#include "oracle/diagnosis/edit.hpp"

#include <fmt/ranges.h>

namespace ulpwise::engine {

std::string story_of(const Edit& edit, const Parameters& parameters) {
  std::string story = edit.story;
  for (const double parameter : parameters) {
    const std::size_t at = story.find('$');
    if (at == std::string::npos) break;
    const bool is_whole = parameter == std::round(parameter) && std::abs(parameter) < 1e7;
    // Two more digits than it takes to tell it from the formula's own number.
    const double digits = 3 + std::log10(std::abs(parameter / (parameter - edit.unchanged)));
    const int shown = is_whole ? 8 : digits > 4 ? static_cast<int>(std::min(digits, 17.)) : 4;
    story.replace(at, 1, fmt::format("{:.{}g}", parameter, shown));
  }
  return story;
}

std::string text_of(const Edit& edit, const Parameters& parameters) {
  if (!edit.parts.empty()) return edit.parts;
  return fmt::format("{}\t{}\n", edit.identity, fmt::join(parameters, " "));
}

std::vector<double> powers_of_two(std::int64_t least, std::int64_t end) {
  std::vector<double> powers;
  for (std::int64_t power = least; power < end; power *= 2)
    powers.push_back(static_cast<double>(power));
  return powers;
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

std::string mention(const Axis& axis) {
  return Access::name(axis).starts_with(fmt::format("n{}", axis.extent()))
             ? fmt::format("the axis of length {}", axis.extent())
             : Access::name(axis);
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

bool is_sum(const Step& step) {
  return is_real(step) && (step.node->kind == Kind::sum || step.node->kind == Kind::dot);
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

Edit& add_edit(Edits& edits, std::string cause, std::string story, Change change, double oddity,
               Nature nature, std::vector<Parameters> starts, Fit fit) {
  return edits.emplace_back(Edit{std::move(cause), std::move(story), std::vector{std::move(change)},
                                 oddity, nature, std::move(starts), fit});
}

void add_for_each_use(const Specimen& specimen, Edits& edits, const Edit& edit) {
  edits.push_back(edit);
  const std::vector<int>& readers = specimen.readers(edit.changes[0].step);
  if (readers.size() < 2) return;
  for (const int reader : readers) {
    const Step& user = specimen.program()[reader];
    const bool is_index =
        user.node->whole && (user.along.empty() || user.node->kind == Kind::gather);
    if (is_index || user.node->is(Function::off_by)) continue;
    Edit& for_one = edits.emplace_back(edit);
    for_one.changes[0].reader = reader;
    for_one.story += fmt::format(", where '{}' uses it", user.name);
    for_one.oddity += one_use_only;
  }
}

std::optional<int> axis_of_weights(const Specimen& specimen, int step) {
  const Program& program = specimen.program();
  const Step& at = program[step];
  const Step& source = at.node->is(Function::hold) ? program[at.operands[0]] : at;
  if (!source.node->is(Function::exp)) return std::nullopt;
  for (const int reader : specimen.readers(step)) {
    if (program[reader].node->kind == Kind::sum) return program[reader].along[0];
  }
  return std::nullopt;
}

std::vector<double> tile_lengths(std::int64_t extent, bool either_way) {
  std::vector<double> lengths = powers_of_two(16, std::min<std::int64_t>(extent, 2048));
  for (const double length :
       powers_of_two(64, either_way ? std::min<std::int64_t>(extent, 256) : 0))
    lengths.push_back(-length);
  return lengths;
}

Change weighted(const Piece& piece, int sum, const Expression& weight) {
  const Step& at = piece.program()[sum];
  const int operand = std::ranges::min(
      at.operands, {}, [&](int step) { return piece.box().size(piece.program()[step].axes); });
  const Expression x = step_value(operand);
  if (at.node->kind == Kind::max) return {operand, chosen(weight, x, -infinity), sum};
  const bool is_square = at.operands.size() > 1 && at.operands[0] == at.operands[1];
  return {operand, chosen(weight, x * (is_square ? applied(Function::sqrt, {weight}) : weight), 0),
          sum};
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

Edits edits_of(const Specimen& specimen, bool are_rare) {
  Edits edits;
  for (const auto family : {add_problem_edits, add_algebra_edits, add_value_edits,
                            add_rounding_edits, add_sum_edits, add_whole_edits}) {
    if (!are_rare) family(specimen, edits);
  }
  add_extra_factors(specimen, edits, are_rare);
  add_index_edits(specimen, edits, are_rare);
  std::map<std::string, int> namesakes;
  for (Edit& edit : edits) {
    edit.identity =
        fmt::format("{} [{}]", edit.story, edit.changes.empty() ? 0 : edit.changes[0].step);
    edit.identity += std::string(namesakes[edit.identity]++, '\'');
  }
  return edits;
}

}  // namespace ulpwise::engine
