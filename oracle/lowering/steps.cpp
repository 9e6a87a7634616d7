#include "oracle/lowering/steps.hpp"

#include <functional>

#include "oracle/problem/text.hpp"

namespace ulpwise::lowering {
namespace {

using Verbs = std::set<std::string_view>;

const Verbs exact_verbs{"name",     "read",    "view",    "gather",  "position", "where",
                        "negate",   "abs",     "maximum", "minimum", "max",      "max-or-nan",
                        "less",     "equal",   "floor",   "ceil",    "trunc",    "nearest",
                        "quotient", "bit-and", "order",   "decided"};
const Verbs exact_on_integers{"add", "subtract", "multiply", "sum", "running-sum", "scatter-add"};
const Verbs keep_bounds{"name", "gather", "max", "max-or-nan", "decided", "ranked", "hold"};

Bounds bounds_of(const Step& value) {
  const std::string_view verb = value->verb;
  if (verb == "less" || verb == "equal") return {0, 1};
  if (verb == "position" || verb == "order")
    return {0, static_cast<double>(std::get<Axis>(value->words.back()).extent - 1)};
  if (!std::holds_alternative<Step>(value->words[0])) return {};
  const Bounds x = value.operand()->bounds;
  if (keep_bounds.contains(verb)) return x;
  if (verb == "negate") return {-x.highest, -x.lowest};
  if (verb == "abs") return {0, std::max(x.highest, -x.lowest)};
  if (verb == "floor" || verb == "ceil" || verb == "trunc" || verb == "nearest")
    return {std::floor(x.lowest), std::ceil(x.highest)};
  if (value->words.size() < 2 || !std::holds_alternative<Step>(value->words.back())) return {};
  const Bounds y = value.operand(1)->bounds, z = std::get<Step>(value->words.back())->bounds;
  if (verb == "where") return {std::min(y.lowest, z.lowest), std::max(y.highest, z.highest)};
  if (verb == "add") return {x.lowest + y.lowest, x.highest + y.highest};
  if (verb == "subtract") return {x.lowest - y.highest, x.highest - y.lowest};
  if (verb == "maximum") return {std::max(x.lowest, y.lowest), std::max(x.highest, y.highest)};
  if (verb == "minimum") return {std::min(x.lowest, y.lowest), std::min(x.highest, y.highest)};
  if (verb == "bit-and" && y.lowest >= 0) return {0, y.highest};
  if (verb == "multiply" && y.lowest == y.highest && y.lowest > 0)
    return {x.lowest * y.lowest, x.highest * y.lowest};
  return {};
}

std::string name_of(Axis axis) {
  return fmt::format("n{}{}", axis.extent, std::string(axis.ordinal, '\''));
}

}  // namespace

Axis unused_axis(std::int64_t extent, const Axes& used) {
  Axis axis{extent};
  while (used.contains(axis)) ++axis.ordinal;
  return axis;
}

Step::Step(double number)
    : line_(std::make_shared<Line>(
          Line{.verb = "number",
               .words = {number_text(number)},
               .whole = number == std::floor(number) && std::abs(number) <= 0x1p53,
               .bounds = std::isnan(number) ? Bounds{} : Bounds{number, number}})) {}

bool Step::is(double number) const {
  return line_->bounds.lie_within({number, number}) && line_->verb == "number";
}

const Step& Step::operand(std::size_t place) const { return std::get<Step>(line_->words[place]); }

Step step(std::string_view verb, Words words) {
  const auto is_whole = [](const Word& word) {
    return !std::holds_alternative<Step>(word) || std::get<Step>(word)->whole;
  };
  const bool keeps_whole = exact_verbs.contains(verb) || exact_on_integers.contains(verb);
  const bool whole =
      verb == "order" || verb == "decided" || (keeps_whole && std::ranges::all_of(words, is_whole));
  Step made(std::make_shared<Line>(Line{std::string(verb), std::move(words), whole}));
  made->bounds = bounds_of(made);
  return made;
}

Step operator-(const Step& x) { return step("negate", x); }
Step operator+(const Step& x, const Step& y) { return step("add", x, y); }
Step operator-(const Step& x, const Step& y) { return step("subtract", x, y); }
Step operator*(const Step& x, const Step& y) { return y.is(1) ? x : step("multiply", x, y); }
Step operator/(const Step& x, const Step& y) { return step("divide", x, y); }

Step where(const Step& condition, const Step& then, const Step& otherwise) {
  if (condition.is(1) || condition.is(0)) return condition.is(1) ? then : otherwise;
  return step("where", condition, then, otherwise);
}

Step clamped(const Step& x, Bounds bounds) {
  const Step above = x->bounds.lowest >= bounds.lowest ? x : maximum(x, bounds.lowest);
  return x->bounds.highest <= bounds.highest ? above : minimum(above, bounds.highest);
}

Step held(const Step& value, std::string_view type) {
  const Step& inner = value->verb == "name" ? value.operand() : value;
  if (inner->verb == "hold" && std::get<std::string>(inner->words[1]) == type) return value;
  if (value->verb != "number") return step("hold", value, std::string(type));
  const double number = value->bounds.lowest;
  if (round_to(type_named(type), number) == number && value->words.size() == 1) return value;
  Step constant = step("number", value->words[0], std::string(type));
  constant->bounds = value->bounds;
  return constant;
}

Step before_rounding(const Step& value, std::string_view type) {
  static const Verbs commute{"name",  "gather",     "negate",  "abs",    "max",
                             "where", "max-or-nan", "maximum", "minimum"};
  std::unordered_map<const Line*, Step> done;
  const std::function<Step(const Step&)> without = [&](const Step& x) {
    if ((x->verb == "hold" || x->verb == "round") && std::get<std::string>(x->words[1]) == type)
      return x.operand();
    if (x->whole || !commute.contains(x->verb)) return x;
    if (const auto found = done.find(x.operator->()); found != done.end()) return found->second;
    Words words = x->words;
    for (std::size_t i = x->verb == "where" ? 1 : 0; i < words.size(); ++i) {
      if (std::holds_alternative<Step>(words[i])) words[i] = without(x.operand(i));
    }
    return done.emplace(x.operator->(), step(x->verb, std::move(words))).first->second;
  };
  return without(value);
}

void claim(const Step& value, Compute compute) {
  if (value->compute != Compute::unclaimed) return;
  value->compute = compute;
  for (const Word& word : value->words) {
    if (const Step* operand = std::get_if<Step>(&word)) claim(*operand, compute);
  }
}

std::string Text::joined(const Words& words) {
  std::string text;
  for (const Word& word : words) {
    const Axis* axis = std::get_if<Axis>(&word);
    const Step* value = std::get_if<Step>(&word);
    if (axis != nullptr && std::ranges::count(axes_, *axis) == 0) axes_.push_back(*axis);
    text += text.empty() ? "" : " ";
    text += axis ? name_of(*axis) : value ? label_of(*value) : std::get<std::string>(word);
  }
  return text;
}

const std::string& Text::label_of(const Step& value) {
  if (!value->label.empty()) return value->label;
  if (value->verb == "read") inputs_.insert(std::get<std::string>(value->words[0]));
  std::string line = value->verb + " " + joined(value->words);
  if (!value->whole && !exact_verbs.contains(value->verb)) {
    if (value->compute == Compute::integers) line = "in fp64 " + line;
    if (value->compute == Compute::fp32 && compute_ == Compute::fp64) line = "in fp32 " + line;
  }
  const auto [known, is_new] = labels_.try_emplace(line, fmt::format("v{}", labels_.size()));
  if (is_new) body_ += fmt::format("\n{} {}", known->second, line);
  return value->label = known->second;
}

void Text::add(const Words& words) {
  const std::string line = joined(words);
  body_ += "\n" + line;
}

std::string Text::new_store(std::int64_t size) {
  std::string name = fmt::format("s{}", stores_++);
  add({"store", name, std::to_string(size)});
  return name;
}

std::string Text::finished(const std::vector<std::vector<Axis>>& orders) const {
  std::string text = compute_ == Compute::fp64 ? "compute fp64" : "compute fp32";
  Axes seen;
  const std::function<void(Axis)> make = [&](Axis axis) {
    if (!seen.insert(axis).second) return;
    for (const std::vector<Axis>& order : orders) {
      const auto place = std::ranges::find(order, axis);
      if (place != order.end()) std::for_each(order.begin(), place, make);
    }
    text += fmt::format("\naxis {} {}", name_of(axis), axis.extent);
  };
  for (const std::vector<Axis>& order : orders) std::ranges::for_each(order, make);
  std::ranges::for_each(axes_, make);
  return text + body_;
}

}  // namespace ulpwise::lowering
