#include "oracle/aiming/steering.hpp"

#include <numbers>

namespace ulpwise::engine {
namespace {

// A product of two such inputs, summed, stays far inside fp32.
constexpr double largest_steered = 0x1p26;

bool holds_nan(Bounds bounds) { return !std::isfinite(bounds.low) || !std::isfinite(bounds.high); }

// How many of its first operands can move a step.
int steering_operands(const Node& node) {
  if (node.whole) return 0;
  switch (node.kind) {
    case Kind::dot: return 2;
    case Kind::sum:
    case Kind::max:
    case Kind::scan:
    case Kind::gather: return 1;
    case Kind::elementwise: break;
    default: return 0;
  }
  switch (node.function) {
    case Function::where: return 3;
    case Function::add:
    case Function::subtract:
    case Function::multiply:
    case Function::divide:
    case Function::maximum: return 2;
    case Function::sin:
    case Function::cos:
    case Function::erfc:
    case Function::atan2:
    case Function::decoded: return 0;
    default: return 1;
  }
}

// What operand `which`, now x, must be for the result y. `other` is the second of two.
double inverse(Function function, int which, double y, double x, double other) {
  constexpr double least = 0x1p-200, nearly_one = 1 - 0x1p-50;
  switch (function) {
    case Function::negate: return -y;
    case Function::add: return y - other;
    case Function::subtract: return which == 0 ? y + other : other - y;
    case Function::multiply: return y / other;
    case Function::divide: return which == 0 ? y * other : other / y;
    case Function::sqrt: return y * y;
    case Function::rsqrt: return 1 / (y * y);
    case Function::exp: return std::log(std::max(y, least));
    case Function::exp2: return std::log2(std::max(y, least));
    case Function::expm1: return std::log1p(std::max(y, -nearly_one));
    case Function::log: return std::exp(y);
    case Function::log2: return std::exp2(y);
    case Function::log1p: return std::expm1(y);
    case Function::tanh: return std::atanh(std::clamp(y, -nearly_one, nearly_one));
    case Function::sigmoid: return -std::log(1 / std::clamp(y, least, nearly_one) - 1);
    case Function::floor:
    case Function::nearest: return y == std::floor(y) ? y : x;
    default: return y;
  }
}

bool lies_in(const Tensor& part, const Tensor& whole) {
  return part.type() == whole.type() && part.data() >= whole.data() &&
         part.data() < whole.data() + whole.size() * bytes_per_element(whole.type());
}

}  // namespace

Steering::Steering(AllValues& values, const Freedom& freedom) : values_(values) {
  for (const Spot spot : values.spots()) {
    const Node& node = values.node(spot);
    bool moves = node.kind == Kind::stored &&
                 std::ranges::any_of(values.writers(spot), [&](Spot s) { return is_movable(s); });
    for (int i = node.is(Function::where) ? 1 : 0; i < steering_operands(node); ++i)
      moves = moves || is_movable(values.operand(spot, i));
    for (const auto& [tensor, bounds] : freedom) {
      if (!node.tensor || !is_floating(node.type) || !lies_in(*node.tensor, tensor)) continue;
      bounds_[spot] = bounds;
      moves = true;
    }
    if (moves && values.size(spot) > 0) movable_.insert(spot);
  }
  for (const auto& [tensor, bounds] : freedom) {
    bool is_read = false;
    for (const auto& [spot, _] : bounds_)
      is_read = is_read || lies_in(values.node(spot).tensor.value(), tensor);
    if (!is_read && holds_nan(bounds) && is_floating(tensor.type())) unread_.push_back(tensor);
  }
}

bool Steering::spoil_unread() {
  for (const Tensor& tensor : unread_) {
    for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, not_a_number);
  }
  return !unread_.empty();
}

std::vector<double>& Steering::wishes_at(Spot spot) {
  return pending_.try_emplace(spot, values_.size(spot), not_a_number).first->second;
}

// Mostly the larger, which can meet more wishes at once.
int Steering::chosen_operand(Spot spot, Draws& draws) const {
  if (steering_operands(values_.node(spot)) != 2) return 0;
  const Spot first = values_.operand(spot, 0), second = values_.operand(spot, 1);
  if (!is_movable(first) || !is_movable(second)) return is_movable(first) ? 0 : 1;
  const bool is_even =
      values_.size(first) == values_.size(second) || values_.node(spot).kind == Kind::dot;
  return draws.chance(is_even                                      ? 0.5
                      : values_.size(first) > values_.size(second) ? 0.9
                                                                   : 0.1)
             ? 0
             : 1;
}

void Steering::grant(const Wish& whole, Draws draws) {
  pending_ = {{whole.spot, whole.values}};
  while (!pending_.empty()) {
    auto last = pending_.extract(std::prev(pending_.end()));
    const Wish wish{last.key(), std::move(last.mapped()), whole.scales};
    const Kind kind = values_.node(wish.spot).kind;
    if (!is_movable(wish.spot)) continue;
    if (kind == Kind::input) {
      write(wish);
    } else if (kind == Kind::gather || kind == Kind::stored) {
      const std::vector<AllValues::Element> sources = values_.sources(wish.spot);
      for (std::size_t i = 0; i < sources.size(); ++i) {
        if (!std::isnan(wish.values[i]) && sources[i].spot.stage >= 0)
          wishes_at(sources[i].spot)[sources[i].index] = wish.values[i];
      }
    } else if (kind == Kind::elementwise) {
      undo_elementwise(wish, chosen_operand(wish.spot, draws));
    } else {
      undo_reduction(wish, chosen_operand(wish.spot, draws));
    }
  }
  values_.forget();
}

std::vector<std::int64_t> Steering::places_in_tensor(Spot input) const {
  const Step& step = values_.step(input);
  PerAxis strides{};
  std::int64_t stride = 1;
  for (std::size_t i = step.along.size(); i-- > 0; stride *= step.node->tensor->shape()[i])
    strides[step.along[i]] += stride;
  return values_.offsets(input, strides);
}

void Steering::write(const Wish& wish) {
  const Tensor& tensor = values_.node(wish.spot).tensor.value();
  const Bounds bounds = bounds_.at(wish.spot);
  const std::vector<std::int64_t> places = places_in_tensor(wish.spot);
  for (std::size_t i = 0; i < places.size(); ++i) {
    // What is not finite has a meaning: a mask, or a slot that is not to be read.
    if (std::isnan(wish.values[i]) || !std::isfinite(tensor.at(places[i]))) continue;
    const double value = format_of(tensor.type())
                             .round(std::clamp(wish.values[i], -largest_steered, largest_steered),
                                    {.saturate = true});
    if (value >= bounds.low && value <= bounds.high) tensor.set(places[i], value);
  }
}

void Steering::plant(Spot input, std::span<const std::int64_t> elements, double value) {
  const Tensor& tensor = values_.node(input).tensor.value();
  const Bounds bounds = bounds_.at(input);
  if (value < bounds.low || value > bounds.high) return;
  if (std::isnan(value) && !holds_nan(bounds)) return;
  const std::vector<std::int64_t> places = places_in_tensor(input);
  for (const std::int64_t element : elements) tensor.set(places[element], value);
}

void Steering::undo_elementwise(const Wish& wish, int which) {
  const Node& node = values_.node(wish.spot);
  const int count = steering_operands(node);
  std::array<Spot, 3> spots, origins;
  std::array<std::vector<double>, 3> operands;
  std::array<std::vector<std::int64_t>, 3> places;
  for (int i = 0; i < count; ++i) {
    origins[i] = spots[i] = values_.operand(wish.spot, i);
    while (passes_value_on(values_.node(origins[i]))) origins[i] = values_.operand(origins[i], 0);
    operands[i] = values_.of(spots[i]);
    places[i] = values_.offsets(wish.spot, values_.strides(spots[i]));
  }
  const bool squares = node.is(Function::multiply) && origins[0] == origins[1];
  for (std::size_t element = 0; element < wish.values.size(); ++element) {
    const double y = wish.values[element];
    if (std::isnan(y)) continue;
    const auto now = [&](int i) { return operands[i][places[i][element]]; };
    if (node.is(Function::where)) which = now(0) != 0 ? 1 : 2;
    if (node.is(Function::maximum) && is_movable(spots[0]) && is_movable(spots[1]))
      which = now(0) >= now(1) ? 0 : 1;
    const double x =
        squares ? std::copysign(std::sqrt(std::abs(y)), now(0))
                : inverse(node.function, which, y, now(which), count == 2 ? now(1 - which) : 0);
    if (std::isfinite(x)) wishes_at(spots[which])[places[which][element]] = x;
  }
}

// Each line of terms serves the first wish that reaches it.
void Steering::undo_reduction(const Wish& wish, int which) {
  const Kind kind = values_.node(wish.spot).kind;
  const int axis = values_.step(wish.spot).along[0];
  const Spot moved = values_.operand(wish.spot, which);
  const Spot other = values_.operand(wish.spot, kind == Kind::dot ? 1 - which : 0);
  const std::vector<double> results = values_.of(wish.spot), terms = values_.of(moved),
                            weights = values_.of(other);
  const auto starts = values_.offsets(wish.spot, values_.strides(moved)),
             weight_starts = values_.offsets(wish.spot, values_.strides(other));
  const std::int64_t length = kind == Kind::scan ? 1 : values_.box(wish.spot).count[axis],
                     step = values_.strides(moved)[axis],
                     weight_step = values_.strides(other)[axis];
  std::vector<double>& wished = wishes_at(moved);
  for (std::size_t element = 0; element < results.size(); ++element) {
    const double y = wish.values[element], now = results[element];
    if (std::isnan(y) || !std::isfinite(now) || !std::isnan(wished[starts[element]])) continue;
    const auto weight = [&](std::int64_t i) {
      return kind == Kind::dot ? weights[weight_starts[element] + i * weight_step] : 1;
    };
    double squares = kind == Kind::max ? 1 : 0;
    for (std::int64_t i = 0; i < length && kind != Kind::max; ++i) squares += weight(i) * weight(i);
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t place = starts[element] + i * step;
      const double x = wish.scales || kind == Kind::scan
                           ? terms[place] * (y / now)
                           : terms[place] + (y - now) * weight(i) / squares;
      if (std::isfinite(x)) wished[place] = x;
    }
  }
}

}  // namespace ulpwise::engine
