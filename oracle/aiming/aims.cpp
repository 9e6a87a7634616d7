// What there is to aim at in each kind of step.
#include <numeric>

#include "oracle/aiming/steering.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

bool is_any_of(const Node& node, std::initializer_list<Function> functions) {
  return std::ranges::any_of(functions, [&](Function function) { return node.is(function); });
}

bool is_input(const Node& node) { return node.kind == Kind::input; }
bool is_exponential(const Node& node) {
  using enum Function;
  return is_any_of(node, {exp, exp2, expm1, sigmoid, tanh, erfc});
}
bool has_pole(const Node& node) {
  using enum Function;
  return is_any_of(node, {divide, sqrt, rsqrt, log, log2, log1p});
}
bool compares(const Node& node) {
  return is_any_of(node, {Function::less, Function::equal, Function::maximum});
}
bool casts(const Node& node) {
  return is_any_of(node, {Function::hold, Function::round, Function::code});
}
bool casts_to_short_range(const Node& node) {
  return casts(node) && format_of(node.type).max_finite < 0x1p17;
}
bool ranks(const Node& node) { return node.kind == Kind::max || node.kind == Kind::order; }
bool adds_up(const Node& node) {
  return node.kind == Kind::sum || node.kind == Kind::dot || node.kind == Kind::scan;
}
bool reduces(const Node& node) { return ranks(node) || adds_up(node); }

// One aim, at one step.
class Shot {
 public:
  Shot(AllValues& values, Steering& steering, Spot spot, Draws& draws)
      : values_(values),
        steering_(steering),
        spot_(spot),
        node_(values.node(spot)),
        draws_(draws) {}

  void tie() {
    if (is_input(node_)) {
      // Few values with few bits tie wherever they are compared, and often where they are rounded.
      const double spacing = binade(choose(spot_)) * draws_.among({1, 0.5, 0.25, 0.125});
      return wish_each([&](double x) { return std::round(x / spacing) * spacing; });
    }
    if (ranks(node_)) return tie_ranks();
    if (compares(node_)) {
      const int moved = movable_operand();
      const Spot other = values_.operand(spot_, 1 - moved);
      choose(values_.operand(spot_, moved));
      const std::vector<double> sides = values_.of(other);
      const auto places = values_.offsets(wish_.spot, values_.strides(other));
      const double nudge = 1 + draws_.among({0, 0, 0x1p-23, -0x1p-23, 0x1p-7, -0x1p-7});
      for (const std::int64_t i : chosen_) wish_.values[i] = sides[places[i]] * nudge;
      return;
    }
    choose(values_.operand(spot_, 0));
    // A floor jumps at whole numbers, and the others half way between their results.
    const double part = node_.is(Function::floor) ? 0 : 0.5;
    wish_each([&](double x) {
      const double spacing = casts(node_) ? format_of(node_.type).ulp(x) : 1;
      return (std::floor(x / spacing) + part) * spacing;
    });
  }

  void overflow() {
    if (is_exponential(node_)) return saturate(1);
    if (casts_to_short_range(node_)) {
      const double largest = format_of(node_.type).max_finite;
      return scale_to(values_.operand(spot_, 0), largest * draws_.among({0.9, 1, 1.05, 4}));
    }
    // Past where whole numbers end in 16 bits, fp16 itself does, and whole numbers do in fp32.
    scale_to(is_any_of(node_, {Function::sin, Function::cos}) ? values_.operand(spot_, 0) : spot_,
             draws_.among({300, 3000, 6e4, 1e5, 1e6, 3e7}));
  }

  void underflow() {
    if (is_exponential(node_) && draws_.chance(0.7)) return saturate(-1);
    if (casts_to_short_range(node_)) {
      const Format& format = format_of(node_.type);
      return scale_to(values_.operand(spot_, 0),
                      draws_.among({2 * format.min_normal, format.min_normal / 4,
                                    2 * format.min_positive, format.min_positive / 2}));
    }
    // Usual values of eps lie among these, and their squares are normal numbers of fp32.
    const double level = draws_.among({1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-12, 1e-16, 0});
    if (is_input(node_) || adds_up(node_)) return scale_to(spot_, level);
    scale_to(values_.operand(spot_, node_.is(Function::divide) ? 1 : 0), level);
  }

  // A mean of many times the spread. For a maximum, that passes the usual stand-ins for -inf.
  void offset() {
    const double size = choose_terms();
    const double shift =
        (draws_.chance(0.7) ? -1 : 1) * (ranks(node_) ? draws_.among({30, 200, 2e4, 2e5, 4e6})
                                                      : size * draws_.among({8, 50, 300, 3000}));
    wish_each([&](double x) { return x + shift; });
  }

  void cancel() {
    choose(spot_);
    const double rest = draws_.among({0, 0x1p-6, 0x1p-12});
    wish_each([&](double x) { return x * rest; });
  }

  void one_term() {
    const double size = choose_terms(), sign = ranks(node_) ? 1 : draws_.sign();
    const double level = draws_.among({0, 10, 100, 3000});
    const bool lines_agree = draws_.chance(0.5);
    std::int64_t place = telling_index(length_);
    for_each_line([&](auto now, auto wished) {
      if (!lines_agree) place = telling_index(length_);
      for (std::int64_t i = 0; i < length_ && level == 0; ++i) wished(i) = i == place ? now(i) : 0;
      if (level != 0) wished(place) = sign * level * size;
    });
  }

  void flat() {
    choose_terms();
    const double factor = draws_.among({0, 1});
    for_each_line([&](auto now, auto wished) {
      for (std::int64_t i = 0; i < length_; ++i) wished(i) = factor * now(0);
    });
  }

  // So that each tile brings a new maximum, or none does.
  void ramp() {
    const double size = choose_terms();
    const double slope =
        draws_.sign() * size * draws_.among({10, 100, 1000}) / static_cast<double>(length_);
    for_each_line([&](auto now, auto wished) {
      for (std::int64_t i = 0; i < length_; ++i)
        wished(i) = now(i) + slope * static_cast<double>(i);
    });
  }

  void non_finite() {
    choose(spot_);
    const std::int64_t count = std::ssize(chosen_);
    const auto planted =
        std::span(chosen_).first(std::max<std::int64_t>(draws_.chance(0.5) ? count / 2 : 1, 1));
    steering_.plant(spot_, planted, draws_.among({not_a_number, infinity, -infinity, -infinity}));
  }

  // The second round mends what the first changed by other paths, such as a block's scale.
  void fire() {
    for (int round = 0; round < 2; ++round) steering_.grant(wish_, draws_);
  }

 private:
  int movable_operand() {
    const bool first = steering_.is_movable(values_.operand(spot_, 0));
    if (node_.operands.size() < 2 || !steering_.is_movable(values_.operand(spot_, 1))) return 0;
    return first && draws_.chance(0.5) ? 0 : 1;
  }

  std::int64_t telling_index(std::int64_t count) {
    return draws_.chance(0.5) ? draws_.below(count) : draws_.chance(0.5) ? 0 : count - 1;
  }

  // All the elements of a step, or a slice of them. Returns their rms, or 1 in place of 0.
  double choose(Spot spot, int whole_axis = -1) {
    now_ = values_.of(spot);
    wish_ = {spot, std::vector(now_.size(), not_a_number)};
    const PerAxis strides = values_.strides(spot);
    const double pinned_share = draws_.among({0, 0.5, 0.5});
    chosen_ = {0};
    for (const int axis : order_of(values_.step(spot).axes)) {
      const std::int64_t count = values_.box(spot).count[axis];
      const bool is_pinned = axis != whole_axis && draws_.chance(pinned_share);
      const std::int64_t first = is_pinned ? telling_index(count) : 0;
      std::vector<std::int64_t> longer;
      for (const std::int64_t outer : chosen_) {
        for (std::int64_t i = first; i < (is_pinned ? first + 1 : count); ++i)
          longer.push_back(outer + i * strides[axis]);
      }
      chosen_ = std::move(longer);
    }
    double squares = 0;
    for (const std::int64_t i : chosen_) squares += is_data(now_[i]) ? now_[i] * now_[i] : 0;
    return squares > 0 ? std::sqrt(squares / static_cast<double>(chosen_.size())) : 1;
  }

  // And not a mask's stand-in for -inf.
  static bool is_data(double x) { return std::abs(x) < 1e9; }

  double choose_terms() {
    const Spot terms = values_.operand(spot_, movable_operand());
    const int axis = values_.step(spot_).along[0];
    stride_ = values_.strides(terms)[axis];
    length_ = stride_ == 0 ? 1 : values_.box(terms).count[axis];
    return choose(terms, axis);
  }

  void wish_each(const std::function<double(double)>& change) {
    for (const std::int64_t i : chosen_) {
      if (is_data(now_[i])) wish_.values[i] = change(now_[i]);
    }
  }

  // visit(now, wished), which are functions of a place along the line.
  void for_each_line(const auto& visit) {
    for (const std::int64_t first : chosen_) {
      if (stride_ != 0 && first / stride_ % length_ != 0) continue;
      visit([&](std::int64_t i) { return now_[first + i * stride_]; },
            [&](std::int64_t i) -> double& { return wish_.values[first + i * stride_]; });
    }
  }

  void scale_to(Spot spot, double level) {
    choose(spot);
    double largest = 0;
    for (const std::int64_t i : chosen_)
      largest = std::max(largest, is_data(now_[i]) ? std::abs(now_[i]) : 0);
    wish_each([&](double x) { return largest > 0 ? x / largest * level : level; });
    wish_.scales = true;
  }

  // exp leaves fp16 at 11.1 and fp32 at 88.7, and exp(2x) at half of those. It is lost beside 1 at
  // -16.6. A sum of some such arguments gets there sooner.
  void saturate(double sign) {
    const double level = sign * draws_.among({3, 6, 12, 20, 45, 89, 105, 200, 1000});
    choose(values_.operand(spot_, 0));
    wish_each([&](double) { return level * (1 + draws_.fraction() / 8); });
  }

  // A top-k's k is not known here, so the tie starts near the top and takes in a few or many.
  void tie_ranks() {
    choose_terms();
    const std::int64_t rank =
        draws_.below(std::min<std::int64_t>(length_, draws_.one_of(std::array{1, 4, 64})));
    const std::int64_t tied = draws_.one_of(std::array<std::int64_t, 4>{2, 3, 16, length_});
    for_each_line([&](auto now, auto wished) {
      std::vector<double> line(length_), places(length_);
      for (std::int64_t i = 0; i < length_; ++i) line[i] = now(i);
      write_order(line, places.data());
      for (std::int64_t i = rank; i < std::min(rank + tied, length_); ++i)
        wished(std::llround(places[i])) = now(std::llround(places[rank]));
    });
  }

  AllValues& values_;
  Steering& steering_;
  Spot spot_;
  const Node& node_;
  Draws& draws_;
  Wish wish_;
  std::vector<double> now_;  // The values that the wish is to replace.
  std::vector<std::int64_t> chosen_;
  std::int64_t stride_ = 0, length_ = 1;  // Of a line of terms.
};

struct Aim {
  std::string_view name;
  bool (*suits)(const Node&);
  void (Shot::*take)();
};

constexpr std::array<Aim, 9> aims{{
    {"tie",
     [](const Node& node) {
       return is_input(node) || ranks(node) || compares(node) || casts(node) ||
              is_any_of(node, {Function::nearest, Function::floor});
     },
     &Shot::tie},
    {"overflow",
     [](const Node& node) {
       return is_input(node) || is_exponential(node) || casts_to_short_range(node) ||
              adds_up(node) || is_any_of(node, {Function::multiply, Function::sin, Function::cos});
     },
     &Shot::overflow},
    {"underflow",
     [](const Node& node) {
       return is_input(node) || is_exponential(node) || casts_to_short_range(node) ||
              adds_up(node) || has_pole(node);
     },
     &Shot::underflow},
    {"offset", reduces, &Shot::offset},
    {"cancel",
     [](const Node& node) {
       return adds_up(node) || is_any_of(node, {Function::add, Function::subtract});
     },
     &Shot::cancel},
    {"one-term", reduces, &Shot::one_term},
    {"flat", reduces, &Shot::flat},
    {"ramp", reduces, &Shot::ramp},
    {non_finite_aim, is_input, &Shot::non_finite},
}};

// Each kind of step is as likely, however often a loop repeats it.
std::optional<Spot> target_for(const Aim& aim, const AllValues& values, const Steering& steering,
                               Draws& draws) {
  std::map<std::pair<Kind, Function>, std::vector<Spot>> by_kind;
  for (const Spot spot : values.spots()) {
    const Node& node = values.node(spot);
    bool moves = is_input(node) && steering.is_movable(spot);
    for (int i = 0; i < std::ssize(node.operands); ++i)
      moves = moves || steering.is_movable(values.operand(spot, i));
    if (moves && values.size(spot) > 0 && aim.suits(node))
      by_kind[{node.kind, node.function}].push_back(spot);
  }
  if (by_kind.empty()) return std::nullopt;
  // Kernels keep a running maximum in many ways, and few aims suit one.
  const auto maximum =
      std::ranges::find(by_kind, Kind::max, [](auto& each) { return each.first.first; });
  if (maximum != by_kind.end() && draws.chance(0.3)) return draws.one_of(maximum->second);
  return draws.one_of(draws.one_of(by_kind).second);
}

}  // namespace
}  // namespace ulpwise::engine

namespace ulpwise {

std::vector<std::string_view> aim_names() {
  std::vector<std::string_view> names(engine::aims.size());
  std::ranges::transform(engine::aims, names.begin(), &engine::Aim::name);
  return names;
}

bool aim(const Formula& formula, std::string_view name, std::uint64_t seed,
         const Freedom& freedom) {
  const engine::Aim& chosen = entry_named(engine::aims, name, "aim");
  try {
    engine::AllValues values(formula);
    engine::Steering steering(values, freedom);
    if (name == non_finite_aim && seed % 2 == 1 && steering.spoil_unread()) return true;
    Draws draws(seed);
    const auto target = engine::target_for(chosen, values, steering, draws);
    if (!target) return false;
    engine::Shot shot(values, steering, *target, draws);
    (shot.*chosen.take)();
    shot.fire();
    return true;
  } catch (const engine::AllValues::TooLarge&) {
    return false;
  }
}

}  // namespace ulpwise
