// A whole number that is another: an index, a count, a condition or a quantised value.
#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

// The cause where a whole number that serves as an index is another one.
std::string misread(const std::string& index, std::string_view how) {
  if (index == "key-head") return "head-mapping";
  if (how == "shifted" && (index == "diagonal" || index == "visible-keys")) return "window-edge";
  return fmt::format("{}-index-{}", index, how);
}

// And not a quantised value.
bool is_index(const Program& program, int step) {
  return std::ranges::none_of(program.cone(step), [&](int used) {
    const Node& node = *program[used].node;
    return node.tensor && is_integer(node.type) && format_of(node.type).bits() <= 8;
  });
}

Edit wrap_of(const Step& at, int step, const std::string& name, int bits, double lowest) {
  const double period = std::ldexp(1, bits);
  const Expression x = step_value(step);
  return {name + "-overflow",
          fmt::format("{} wraps around at {} bits", mention(at), bits),
          {{step, x - period * floor_of((x - (lowest - 0.5)) / period)}}};
}

// Such as by the size of a block of scales, or of a group of heads.
void add_for_quotient(const FailedOutput& failed, Edits& edits, int step) {
  const Step &at = failed.program()[step], &dividend = failed.program()[at.operands[0]];
  const double divisor = *failed.first().slice.value(at.operands[1]).data;
  const Expression i = step_value(at.operands[0]);
  add_edit(edits, slug(at) + "-index-scaled",
           fmt::format("{} divides by $, not by {}", mention(at), divisor),
           {step, floor_of(i / parameter())}, 1, Nature::local,
           each_of({1, 2, 4, 8, 16, 32, 64, 128, 2 * divisor, std::ceil(divisor / 2)}));
  if (dividend.node->kind != Kind::position) return;
  const double groups = std::ceil(static_cast<double>(dividend.node->along[0].extent()) / divisor);
  add_edit(edits, misread(slug(at), "order"),
           fmt::format("{} is the index modulo {}, not the quotient", mention(at), groups),
           {step, modulo(i, groups)});
}

void add_for_table(const Program& program, Edits& edits, int step) {
  const Stored table(program, step);
  const std::string name = slug(*table.named), words = mention(*table.named);
  if (table.tensor.type() == Type::boolean) {
    add_edit(edits, name + "-inverted", words + " is true where it should be false",
             {step, 1 - step_value(step)});
  } else if (!table.axes.empty() && is_index(program, step)) {
    const Expression place =
        chosen(parameter(), table.offsets(table.indices), table.indices.back());
    add_edit(edits, left_out(name), words + " is not read, and taken as 0, 1, 2 and so on",
             {step, place}, 0, Nature::plain, each_of({0, 1}));
  }
}

void add_for_whole(const FailedOutput& failed, Edits& edits, int step) {
  const Program& program = failed.program();
  const Step& at = program[step];
  const std::string name = slug(at);
  const Expression i = step_value(step);
  const auto add = [&](const std::string& cause, const char* what, const Expression& value,
                       const std::vector<double>& starts = {0}, Fit fit = Fit::none) {
    add_for_each_use(failed, edits,
                     {cause,
                      fmt::format("{} is {}", mention(at), what),
                      {{step, value}},
                      prior_cost_of(at) + 1,
                      Nature::local,
                      each_of(starts),
                      fit});
  };
  const bool counts = is_index(program, step);
  add(counts ? misread(name, "shifted") : name + "-offset", "off by $", i + parameter(), {1, -1},
      Fit::whole);
  add(counts ? misread(name, "fixed") : left_out(name), "always 0", 0);
  if (std::ranges::any_of(at.operands,
                          [&](int used) { return program[used].node->is(Function::equal); }))
    add(left_out(name), "always 1", 1);
  if (program.reads(step) && counts)
    add(misread(name, "wrapped"), "taken modulo $", chosen(i < 0, i, modulo(i, parameter())),
        {0x1p8, 0x1p15, 0x1p16});
  if (at.node->kind != Kind::position && !program.reads(step)) return;
  for (const NarrowType& type : narrow_types(failed)) {
    if (!type.is_in_sight || format_of(type.type).bits() != 16) continue;
    add_edit(edits, fmt::format("{}-{}", name_of(type.type), name),
             fmt::format("{} is rounded to {}", mention(at), name_of(type.type)),
             {step, rounded(i, type.type)}, prior_cost_of(at));
  }
}

}  // namespace

void add_whole_edits(const FailedOutput& failed, Edits& edits) {
  const Program& program = failed.program();
  for (const int step : failed.computed_steps()) {
    const Step& at = program[step];
    const Node& node = *at.node;
    if (!node.whole || node.constant) continue;
    if (node.is(Function::quotient)) add_for_quotient(failed, edits, step);
    const bool chooses =
        node.is(Function::less) || node.is(Function::equal) || node.is(Function::where);
    if (!chooses && (at.is_named || node.kind == Kind::position || node.is(Function::quotient)))
      add_for_whole(failed, edits, step);
    if (program.reads(step)) add_for_table(program, edits, step);
    if (node.kind == Kind::dot) edits.push_back(wrap_of(at, step, slug(at), 16, -0x1p15));
  }
  const int output = failed.first().result->step;
  if (const Format& format = failed.first().cast.format; format.is_integer() && format.bits() < 32)
    edits.push_back(wrap_of(program[output], output, "output", format.bits(), format.lowest()));
}

}  // namespace ulpwise::engine
