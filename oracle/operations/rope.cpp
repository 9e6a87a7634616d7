// Rotary position embedding (Su and others, 2021): pairs of a head's elements are rotated by an
// angle that depends on the token's position and on the pair.
#include "oracle/definition.hpp"
#include "oracle/formula/library.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

class Rotation {
 public:
  // `input` is x, or dy.
  Rotation(const Problem& problem, const std::string& input)
      : problem_(problem),
        f_(problem),
        shape_(problem.tensor(input).shape()),
        axes_(axes_of(input)),
        x_(f_.input(input, axes_)),
        pairs_(pair_count()),
        stored_(widest_type(problem, {input, "cos"})),
        type_(problem.tensor(input).type()) {}

  // A direction of -1 turns back, which is the transpose, and so the gradient.
  Formula into(std::string output, double direction) {
    if (pairs_ == 0) return f_.output(std::move(output), x_, axes_);
    const auto count = static_cast<double>(pairs_);
    const Value turns = position(axes_.back()) < 2 * count;
    const Value d = where(turns, position(axes_.back()), 0);
    const bool halves = problem_.text("pairs") == "halves";
    const Value is_second = halves ? quotient(d, count) : d - 2 * quotient(d, 2);
    const Value pair = (halves ? d - is_second * count : quotient(d, 2)).named("pair");
    const Value partner = (d + (1 - 2 * is_second) * (halves ? count : 1)).named("partner");

    const auto [cosine, sine] = problem_.has("base") ? computed(pair) : looked_up(pair);
    const Value own = narrow(x_ * narrow(cosine).named("cosine"));
    const Value other = narrow(gather(x_, {{axes_.back(), partner}}) * narrow(sine).named("sine"));
    const Value turned = own + where(equal(is_second, direction > 0 ? 1 : 0), other, -other);
    return f_.output(std::move(output), where(turns, turned, x_), axes_);
  }

 private:
  // Unfused kernels work in the type that x and the tables promote to.
  Value narrow(const Value& value) const {
    const Value usual = bytes_per_element(stored_) > 1 ? value.held_in(stored_) : value;
    return type_ == stored_ ? usual : usual.held_in(type_, "rounded-products");
  }

  std::vector<Axis> axes_of(const std::string& input) {
    if (shape_.size() < 2 || shape_.size() > 4) {
      refuse("tensor '{}' has shape {}, but must be B,H,S,D, with or without B and H", input,
             shape_text(shape_));
    }
    const bool heads_last = problem_.text("layout") == "bshd" && shape_.size() > 2;
    tokens_ = shape_.size() - (heads_last ? 3 : 2);
    std::vector<Axis> axes;
    for (std::size_t i = 0; i < shape_.size(); ++i) {
      const bool is_batch = i == 0 && shape_.size() == 4;
      const char* name = i + 1 == shape_.size() ? "D" : i == tokens_ ? "S" : is_batch ? "B" : "H";
      axes.push_back(f_.axis(name, {shape_[i]}));
    }
    return axes;
  }

  std::int64_t pair_count() const {
    if (problem_.has("base")) {
      const std::int64_t size =
          problem_.has("rotary_dim") ? problem_.integer("rotary_dim") : shape_.back();
      if (size < 0 || size > shape_.back() || size % 2 != 0)
        refuse("rotary_dim is {}, but must be even and at most D = {}", size, shape_.back());
      return size / 2;
    }
    const Shape& table = problem_.tensor("cos").shape();
    require_shape(problem_, "sin", table, "as cos");
    if (table.size() < 2 || 2 * table.back() > shape_.back()) {
      refuse(
          "tensor 'cos' has shape {}, but must have a row for each position and one entry for "
          "each pair: at most {}",
          shape_text(table), shape_.back() / 2);
    }
    if (problem_.has("rotary_dim") && problem_.integer("rotary_dim") != 2 * table.back())
      refuse("rotary_dim is {}, but 'cos' has {} pairs", problem_.text("rotary_dim"), table.back());
    return table.back();
  }

  // A tensor with one entry for each token, in all sequences or in each, and then `more` axes.
  Value by_token(const std::string& name, const std::vector<Axis>& more) {
    const Shape& shape = problem_.tensor(name).shape();
    std::vector<Axis> axes{axes_[tokens_]};
    if (shape.size() == 2 + more.size() && shape_.size() == 4 && shape[0] != 1)
      axes.insert(axes.begin(), axes_[0]);
    if (!more.empty() && shape.size() == shape_.size()) {
      axes.clear();
      for (std::size_t i = 0; i + 1 < shape.size(); ++i) {
        if (shape[i] != 1) axes.push_back(axes_[i]);
      }
    }
    axes.insert(axes.end(), more.begin(), more.end());
    return f_.input(name, axes);
  }

  Value positions() {
    return problem_.has("positions") ? by_token("positions", {})
                                     : position(axes_[tokens_]).named("positions");
  }

  std::pair<Value, Value> computed(const Value& pair) {
    const double base = finite_number(problem_, "base");
    if (base <= 0) refuse("base must be above 0, not {}", number_text(base));
    const Value decay =
        -log(Value(base).named("base")) / Value(static_cast<double>(pairs_)).named("pair count");
    // pow(base, -2 i / D) rounds its exponent, and then takes a reciprocal.
    const Value exponent = pair * decay;
    const Value frequency = exp(exponent.off_by_rounding(2 * exponent)).named("frequency");
    const Value angle = (positions() * frequency).named("angle");
    return {cos(angle), sin(angle)};
  }

  std::pair<Value, Value> looked_up(const Value& pair) {
    const Shape& shape = problem_.tensor("cos").shape();
    if (shape.size() > 2) {
      if (problem_.has("positions")) refuse("with 'positions', 'cos' must be a table of two axes");
      const Axis pairs = f_.axis("pairs", {pairs_});
      return {gather(by_token("cos", {pairs}), {{pairs, pair}}),
              gather(by_token("sin", {pairs}), {{pairs, pair}})};
    }
    const Axis rows = f_.axis("rows", {shape[0]}), pairs = f_.axis("pairs", {pairs_});
    if (!problem_.has("positions") && shape[0] < shape_[tokens_]) {
      refuse("tensor 'cos' has {} rows for {} tokens; the layout is {}", shape[0], shape_[tokens_],
             problem_.text("layout"));
    }
    const std::vector<std::pair<Axis, Value>> place{{rows, positions()}, {pairs, pair}};
    return {gather(f_.input("cos", {rows, pairs}), place),
            gather(f_.input("sin", {rows, pairs}), place)};
  }

  const Problem& problem_;
  Formula f_;
  Shape shape_;
  std::size_t tokens_ = 0;  // Which axis counts them.
  std::vector<Axis> axes_;
  Value x_;
  std::int64_t pairs_;
  Type stored_, type_;
};

// Three axes are as often T,H,D as H,S,D, so the number of tokens decides.
void settle_layout(Problem& problem, const Shape& shape) {
  if (problem.has("layout") || shape.size() != 3) return;
  std::int64_t tokens = -1;
  if (problem.has("positions")) {
    tokens = problem.tensor("positions").size();
  } else if (problem.has("cos")) {
    const Shape& table = problem.tensor("cos").shape();
    if (table.size() != 2) return;
    tokens = table[0];
  }
  if (shape[0] == 1 && shape[1] == 1) return;
  if ((tokens == shape[0]) == (tokens == shape[1]))
    refuse("shape {} is ambiguous; say layout=bshd for S,H,D, or bhsd for H,S,D",
           shape_text(shape));
  problem.set("layout", tokens == shape[0] ? "bshd" : "bhsd");
}

void expand_rope(Problem& problem, const Convention& /*convention*/) {
  if (problem.has("base") == (problem.has("cos") || problem.has("sin")))
    refuse("give either the tensors 'cos' and 'sin', or the key 'base'");
  settle_layout(problem, problem.tensor(problem.has("dy") ? "dy" : "x").shape());
}

}  // namespace

Definition define_rope() {
  using enum Role;
  return {{.name = "rope",
           .tensors = {{"x", input, "B,H,S,D, with or without B and H"},
                       {"y", output, "As x"},
                       {"cos", optional_input,
                        "One entry for each pair: positions,pairs or B,S,pairs. The rest of D "
                        "passes through"},
                       {"sin", optional_input, "As cos"},
                       {"positions", optional_input,
                        "Of each token: S or B,S; 0, 1, 2... if absent", Holds::indices}},
           .keys = {{"pairs", KeyKind::choice, "halves",
                     "Whether i pairs with i + pairs, or 2 i with 2 i + 1", "halves adjacent"},
                    {"base", KeyKind::number, "",
                     "In place of cos and sin: pair i turns by position * base^(-i / pairs)"},
                    {"rotary_dim", KeyKind::integer, "", "Twice the pairs; D or by cos if unset"},
                    {"layout", KeyKind::choice, "bhsd", "Axis order of x", "bhsd bshd"}},
           .expand = expand_rope},
          [](const Problem& problem) { return Rotation(problem, "x").into("y", 1); }};
}

Definition define_rope_backward() {
  Definition backward = backward_of(define_rope(), {"x"});
  backward.vocabulary.tensors.front() = {"x", Role::optional_input, "Not read"};
  backward.formula = [](const Problem& problem) { return Rotation(problem, "dy").into("dx", -1); };
  return backward;
}

}  // namespace ulpwise
