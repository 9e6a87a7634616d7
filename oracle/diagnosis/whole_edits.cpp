// A whole number that is another: an index, a count, a condition or a quantised value.
#include "oracle/diagnosis/reading.hpp"

namespace ulpwise::engine {
namespace {

// The cause where a whole number that serves as an index is another one.
std::string misread(const std::string& index, std::string_view how) {
  if (index == "key-head") return "head-mapping";
  if (how == "shifted" && (index == "diagonal" || index == "visible-keys")) return "window-edge";
  return fmt::format("{}-index-{}", index, how);
}

class WholeEdits {
 public:
  WholeEdits(const Specimen& specimen, Edits& edits)
      : specimen_(specimen), program_(specimen.program()), edits_(edits) {}

  void add_all() {
    for (const int step : specimen_.first().piece.plan().steps) {
      const Step& at = program_[step];
      if (!at.node->whole || at.node->constant) continue;
      add_for_whole(step);
      if (at.node->is(Function::quotient)) add_divisors(step);
      if (program_.reads(step)) add_for_table(step);
      if (at.node->kind == Kind::dot) add_wrap(step, slug(at), 16);
    }
    const Sample& first = specimen_.first();
    if (first.cast.format.is_integer() && first.cast.format.bits() < 32)
      add_wrap(first.result->step, "output", first.cast.format.bits());
  }

 private:
  void add_wrap(int step, const std::string& name, int bits) {
    const double period = std::ldexp(1, bits);
    const bool is_output = step == specimen_.first().result->step;
    const double lowest = is_output ? specimen_.first().cast.format.lowest() : -period / 2;
    const auto wrapped = [=](double x, double) {
      return x - period * std::floor((x - lowest + 0.5) / period);
    };
    edits_.push_back(
        {.cause = name + "-overflow",
         .story = fmt::format("{} wraps around at {} bits", mention(program_[step]), bits),
         .changes = {each_element(step, wrapped)}});
  }

  // Such as the size of a block of scales, or of a group of heads.
  void add_divisors(int step) {
    const double divisor = *specimen_.first().piece.value(program_[step].operands[1]).data;
    const auto divided = [](const Site& site) {
      return site.box().map(site.operand(0),
                            [&](double i) { return std::floor(i / site.parameters[0]); });
    };
    edits_.push_back(
        {.cause = slug(program_[step]) + "-index-scaled",
         .story = fmt::format("{} divides by {}, not by {}", mention(program_[step]),
                              parameter_mark, divisor),
         .changes = {{step, divided}},
         .oddity = 1,
         .starts = each_of({1, 2, 4, 8, 16, 32, 64, 128, 2 * divisor, std::ceil(divisor / 2)}),
         .may_be_local = true});
  }

  void add_for_table(int step) {
    const Stored table = stored_input(program_, step);
    if (table.named->node->type == Type::boolean) {
      edits_.push_back({slug(*table.named) + "-inverted",
                        mention(*table.named) + " is true where it should be false",
                        {each_element(step, [](double x, double) { return 1 - x; })}});
      return;
    }
    if (table.axes.empty() || !is_index(step)) return;
    const auto own_place = [table](const Site& site) {
      const Read read = read_at(site, table);
      Array place = read.indices.back();
      for (std::size_t i = 0; site.parameters[0] != 0 && i + 1 < read.indices.size(); ++i)
        place = site.box().plus(
            place, site.box().times(read.indices[i], scalar(static_cast<double>(read.strides[i]))));
      return place;
    };
    edits_.push_back({.cause = left_out(slug(*table.named)),
                      .story = fmt::format("{} is not read, and taken as 0, 1, 2 and so on",
                                           mention(*table.named)),
                      .changes = {{step, own_place}},
                      .starts = each_of({0, 1})});
  }

  // And not a quantised value.
  bool is_index(int step) const {
    return std::ranges::none_of(program_.cone(step), [&](int used) {
      const Node& node = *program_[used].node;
      return node.tensor && is_integer(node.type) && format_of(node.type).bits() <= 8;
    });
  }

  void add_for_whole(int step) {
    const Step& at = program_[step];
    const std::string name = slug(at);
    if (at.node->is(Function::quotient)) {
      const auto modulo = [](const Site& site) {
        const double groups = site.parameters[0];
        return site.box().map(site.operand(0),
                              [&](double index) { return std::fmod(index, groups); });
      };
      const Step& dividend = program_[at.operands[0]];
      if (dividend.node->kind == Kind::position) {
        const auto extent = static_cast<double>(dividend.node->along[0].extent());
        const double divisor = *specimen_.first().piece.value(at.operands[1]).data;
        edits_.push_back({.cause = misread(name, "order"),
                          .story = fmt::format("{} is the index modulo {}, not the quotient",
                                               mention(at), parameter_mark),
                          .changes = {{step, modulo}},
                          .starts = each_of({std::ceil(extent / divisor)})});
      }
    }
    if (at.node->is(Function::less) || at.node->is(Function::equal) || at.node->is(Function::where))
      return;
    if (!at.is_named && at.node->kind != Kind::position && !at.node->is(Function::quotient)) return;
    const auto add = [&](const std::string& cause, const std::string& what, auto function,
                         const std::vector<double>& starts, Fit fit) {
      add_for_each_use(specimen_, edits_,
                       {.cause = cause,
                        .story = fmt::format("{} is {}", mention(at), what),
                        .changes = {each_element(step, function)},
                        .oddity = oddity_of(at) + 1,
                        .starts = each_of(starts),
                        .fit = fit,
                        .may_be_local = true});
    };
    add(
        is_index(step) ? misread(name, "shifted") : name + "-offset",
        fmt::format("off by {}", parameter_mark), [](double i, double by) { return i + by; },
        {1, -1}, Fit::whole);
    add(
        is_index(step) ? misread(name, "fixed") : left_out(name), "always 0",
        [](double, double) { return 0; }, {0}, Fit::none);
    if (std::ranges::any_of(at.operands,
                            [&](int used) { return program_[used].node->is(Function::equal); }))
      add(
          left_out(name), "always 1", [](double, double) { return 1; }, {0}, Fit::none);
    if (program_.reads(step) && is_index(step))
      add(
          misread(name, "wrapped"), fmt::format("taken modulo {}", parameter_mark),
          [](double i, double period) { return std::fmod(i, period); }, {0x1p8, 0x1p15, 0x1p16},
          Fit::none);
    if (at.node->kind != Kind::position && !program_.reads(step)) return;
    for (const NarrowType& type : narrow_types(specimen_)) {
      if (type.is_in_sight && format_of(type.type).bits() == 16) {
        edits_.push_back(
            {.cause = fmt::format("{}-{}", name_of(type.type), name),
             .story = fmt::format("{} is rounded to {}", mention(at), name_of(type.type)),
             .changes = {each_element(step, [&format = format_of(type.type)](
                                                double i, double) { return format.round(i); })},
             .oddity = oddity_of(at)});
      }
    }
  }

  const Specimen& specimen_;
  const Program& program_;
  Edits& edits_;
};

}  // namespace

void add_whole_edits(const Specimen& specimen, Edits& edits) {
  WholeEdits(specimen, edits).add_all();
}

}  // namespace ulpwise::engine
