// The cross-entropy of logits against labels, as PyTorch defines it.
#include "oracle/definition.hpp"
#include "oracle/formula/library.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

Value capped(const Problem& problem, const Value& x) {
  if (!problem.has("softcap")) return x;
  const auto narrow = [&](const Value& value) {
    return value.held_in(sixteen_bit(problem.tensor("x").type()), "16-bit-scores");
  };
  const Value cap = Value(size_from(problem, "softcap")).named("softcap");
  // Unfused, the slope is taken from the tanh as it was stored.
  const Value ratio = narrow(x / cap), bent = tanh(ratio);
  return narrow(narrow(bent.with_slope(ratio, 1 - square(narrow(bent)))) * cap)
      .named("capped logits");
}

Formula cross_entropy_formula(const Problem& problem) {
  Formula f(problem);
  const auto [rows, v] = f.rows_and_columns("x");
  const Type type = problem.tensor("x").type();
  const auto unfused = [&](const Value& value) {
    return value.held_in(type, "rounded-log-probabilities");
  };
  const Value x = f.input("x", {rows, v}), labels = f.input("labels", {rows});
  const Value counts = (1 - equal(labels, static_cast<double>(problem.integer("ignore_index"))))
                           .named("counted rows");
  const Value logits = capped(problem, x);

  // A backward pass takes each probability from the stored LSE.
  const Value log_sum = Exponentials(logits, v, type).log_sum().named("lse");
  const Value log_p = unfused(logits - log_sum).named("log probabilities");
  const Value lse = log_sum.with_slope(
      logits, exp(log_p).held_in(type, "rounded-exponentials").named("probabilities"));
  Value loss =
      unfused(lse - gather(logits, {{v, where(counts, labels, 0)}}).named("label's logit"));
  if (const double share = size_from(problem, "label_smoothing"); share > 0) {
    if (share > 1) refuse("label_smoothing must be at most 1, not {}", number_text(share));
    const Value smoothing = Value(share).named("label smoothing");
    // A kernel may scale both terms before it subtracts, the second by a rounded smoothing / V.
    const Value average = mean(logits, v);
    const Value excess = (lse - average).off_by_rounding(abs(lse) + 2 * abs(average));
    const Value uniform = unfused(unfused(excess)).named("uniform loss");
    loss = unfused((1 - smoothing) * loss) + unfused(smoothing * uniform);
  }

  // Rows' losses are stored in the type of the result before they are added.
  const Type stored = problem.has("loss") ? problem.tensor("loss").type() : Type::fp64;
  loss = where(counts, loss.held_in(stored), 0).named("row loss");
  const std::string& reduction = problem.text("loss_reduction");
  if (reduction != "none") loss = sum(loss, rows).named("total loss");
  if (reduction == "mean") loss = unfused(loss) / unfused(sum(counts, rows)).named("row count");
  const std::vector<Axis> loss_axes = reduction == "none" ? std::vector{rows} : std::vector<Axis>{};
  if (!problem.has("dloss"))
    return f.logarithm("loss", loss, loss_axes).logarithm("lse", lse, {rows});

  // Fused kernels store the gradient in the forward pass, and scale it if dloss is not 1.
  const Value dloss = f.input("dloss", loss_axes);
  const Value unscaled = gradient(loss, 1, x).named("gradient");
  const Value dx = where(equal(dloss, 1), unscaled, unscaled.held_in(type) * dloss);
  return f.output("dx", where(counts, dx, 0), {rows, v});
}

void expand_cross_entropy(Problem& problem, const Convention& /*convention*/) {
  if (problem.has("softcap") && problem.number("softcap") == 0) problem.erase("softcap");
}

}  // namespace

Definition define_cross_entropy() {
  using enum Role;
  return {
      {.name = "cross-entropy",
       .tensors = {{"x", input, "Logits: ...,V"},
                   {"loss", output, "A scalar; as labels where loss_reduction is none"},
                   {"labels", input, "As x, without V", Holds::indices},
                   {"lse", optional_output, "Log-sum-exp of each row, after the cap: as labels"}},
       .keys = {{"ignore_index", KeyKind::integer, "-100",
                 "Rows with this label have no loss and no gradient"},
                {"label_smoothing", KeyKind::number, "0", "The share that is spread over all V"},
                {"softcap", KeyKind::number, "", "Logits become softcap * tanh(x / softcap)"},
                {"loss_reduction", KeyKind::choice, "mean",
                 "The mean is over the rows that are not ignored", "mean sum none"}},
       .expand = expand_cross_entropy},
      cross_entropy_formula};
}

Definition define_cross_entropy_backward() {
  Definition backward = backward_of(define_cross_entropy(), {"x"});
  backward.formula = cross_entropy_formula;
  return backward;
}

}  // namespace ulpwise
