#include "oracle/diagnosis/edit.hpp"

#include <fmt/ranges.h>

#include "oracle/diagnosis/excerpt.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::ptrdiff_t least_turns = 3, last_turns_edited_alone = 4;

std::string without_names(const std::string& story) {
  const std::vector<std::string> parts = split("." + story, "'");
  std::string rest;
  for (std::size_t i = 0; i < parts.size(); i += 2) rest += parts[i];
  return rest;
}

// A loop's line is many steps, and a kernel's mistake is in all of them. The first turn's operands
// have other names, so an edit is known by the rest of its story wherever that is enough.
void join_turns_of_loops(const Program& program, Edits& edits) {
  using AtStep = std::tuple<int, int, std::string>;
  std::map<AtStep, std::vector<std::size_t>> alike;
  for (std::size_t i = 0; i < edits.size(); ++i) {
    if (edits[i].changes.empty()) continue;
    const Change& change = edits[i].changes[0];
    alike[{change.step, change.reader, without_names(edits[i].story)}].push_back(i);
  }
  std::map<std::string, std::vector<std::size_t>> by_line;
  for (const auto& [at, all] : alike) {
    const auto& [step, reader, story] = at;
    std::map<std::string, int> repeats;
    for (const std::size_t i : all) {
      const std::string& words = all.size() > 2 ? edits[i].story : story;
      by_line[fmt::format("{} {} {} {} {}", program[step].label, program[step].axes,
                          reader < 0 ? "" : program[reader].label, words, repeats[words]++)]
          .push_back(i);
    }
  }
  for (const auto& [line, turns] : by_line) {
    if (turns.size() < least_turns) continue;
    Edit joined = edits[turns[turns.size() / 2]];
    joined.story += ", every time that line runs";
    joined.changes.clear();
    for (const std::size_t i : turns) {
      std::ranges::copy(edits[i].changes, std::back_inserter(joined.changes));
      edits[i].prior_cost += one_use_only;
      if (turns.size() > last_turns_edited_alone && i != turns.front() &&
          i < turns.end()[-last_turns_edited_alone])
        edits[i].starts.clear();
    }
    edits.push_back(std::move(joined));
  }
}

// A backward kernel reads the sums that a forward one saved. If that one's output is right, a
// mistake before those sums does not reach them.
void add_with_saved_sums(const FailedOutput& failed, Edits& edits) {
  std::map<int, std::vector<Change>> saved_after;
  for (const int step : failed.steps()) {
    if (!failed.is_shared(step)) continue;
    for (const int later : failed.first().slice.following(step)) {
      if (failed.is_shared(later) && is_sum(failed.program()[later]))
        saved_after[step].push_back({.step = later, .value = 0, .is_saved = true});
    }
  }
  for (std::size_t i = 0, count = edits.size(); i < count; ++i) {
    if (edits[i].changes.size() != 1 || edits[i].changes[0].reader >= 0) continue;
    const auto saved = saved_after.find(edits[i].changes[0].step);
    if (saved == saved_after.end()) continue;
    Edit later = edits[i];
    later.story += fmt::format(", where '{}' is computed", failed.first().result->name);
    later.prior_cost += 1;
    std::ranges::copy(saved->second, std::back_inserter(later.changes));
    edits.push_back(std::move(later));
  }
}

}  // namespace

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
  if (step.is_named) return fmt::format("'{}'", step.name);
  const Node* node = step.node.get();
  while (node->name.empty() && passes_value_on(*node)) node = node->operands[0].get();
  return fmt::format("the {} in '{}'",
                     node->name.empty() ? title_of(*node) : "use of '" + node->name + "'",
                     step.name);
}

std::string with_line(std::string words, const FailedOutput& failed, int step) {
  const auto has_line = [](const std::string& text) {
    return text.find(".py:") != std::string::npos;
  };
  if (has_line(words) || failed.program().reads(step)) return words;
  for (const int later : failed.first().slice.following(step)) {
    if (const std::string& name = failed.program()[later].name; has_line(name))
      return fmt::format("{}, in '{}'", words, name);
  }
  return words;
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

Edit& add_edit(Edits& edits, std::string cause, std::string story, Change change, double prior_cost,
               Nature nature, std::vector<Parameters> starts, Fit fit) {
  return edits.emplace_back(Edit{std::move(cause), std::move(story), std::vector{std::move(change)},
                                 prior_cost, nature, std::move(starts), fit});
}

void add_for_each_use(const FailedOutput& failed, Edits& edits, const Edit& edit) {
  edits.push_back(edit);
  const std::vector<int>& readers = failed.readers(edit.changes[0].step);
  if (readers.size() < 2) return;
  for (const int reader : readers) {
    const Step& user = failed.program()[reader];
    const bool is_index =
        user.node->whole && (user.along.empty() || user.node->kind == Kind::gather);
    if (is_index || user.node->is(Function::off_by)) continue;
    Edit& for_one = edits.emplace_back(edit);
    for_one.changes[0].reader = reader;
    for_one.story += fmt::format(", where '{}' uses it", user.name);
    for_one.prior_cost += one_use_only;
  }
}

std::optional<int> axis_of_weights(const FailedOutput& failed, int step) {
  const Program& program = failed.program();
  const Step& at = program[step];
  const Step& source = at.node->is(Function::hold) ? program[at.operands[0]] : at;
  if (!source.node->is(Function::exp)) return std::nullopt;
  for (const int reader : failed.readers(step)) {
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

Change weighted(const Slice& slice, int sum, const Expression& weight) {
  const Step& at = slice.program()[sum];
  const int operand = std::ranges::min(
      at.operands, {}, [&](int step) { return slice.box().size(slice.program()[step].axes); });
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

std::vector<NarrowType> narrow_types(const FailedOutput& failed) {
  const bool in_fp64 = failed.program().arithmetic().u() < 1e-10;
  const bool has_16_bits = failed.has_type(Type::fp16) || failed.has_type(Type::bf16);
  std::vector<NarrowType> types;
  if (in_fp64) types.push_back({Type::fp32, true});
  for (const Type type : {Type::bf16, Type::fp16})
    types.push_back({type, failed.has_type(type) || (!has_16_bits && !in_fp64)});
  for (const Type type : {Type::e4m3, Type::e5m2, Type::e4m3fnuz}) {
    if (failed.has_type(type) || type == Type::e4m3) types.push_back({type, failed.has_type(type)});
  }
  return types;
}

Edits edits_of(const FailedOutput& failed, bool are_rare) {
  Edits edits;
  for (const auto family : {add_problem_edits, add_algebra_edits, add_value_edits,
                            add_rounding_edits, add_sum_edits, add_whole_edits}) {
    if (!are_rare) family(failed, edits);
  }
  if (are_rare) add_sums_for_products(failed, edits);
  add_extra_factors(failed, edits, are_rare);
  add_index_edits(failed, edits, are_rare);
  if (!failed.question().is_in_catalogue()) {
    std::erase_if(edits, [](const Edit& edit) {
      return edit.story.find(chosen_suffix) != std::string::npos;
    });
    join_turns_of_loops(failed.program(), edits);
    add_with_saved_sums(failed, edits);
  }
  std::map<std::string, int> namesakes;
  for (Edit& edit : edits) {
    edit.identity =
        fmt::format("{} [{}]", edit.story, edit.changes.empty() ? 0 : edit.changes[0].step);
    edit.identity += std::string(namesakes[edit.identity]++, '\'');
  }
  return edits;
}

}  // namespace ulpwise::engine
