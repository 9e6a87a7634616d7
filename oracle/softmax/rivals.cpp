#include <numbers>

#include "oracle/numbers/load.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/softmax/rows.hpp"
#include "oracle/softmax/softmax.hpp"

namespace ulpwise {
namespace {

void add_narrow_kernels(std::vector<Rival>& rivals, const Problem& problem) {
  if (problem.tensor("x").type() != Type::fp32 || problem.tensor("y").type() != Type::fp32) return;
  for (const Type type : {Type::fp16, Type::bf16}) {
    rivals.push_back(
        {"element-type", fmt::format("the {} kernel run on these fp32 buffers", name_of(type)),
         [=](Problem& other) {
           for (const std::string name : {"x", "y"}) {
             const auto whole = std::make_shared<Tensor>(row_major(other.tensor(name)));
             other.set(name, Tensor::view(type, whole->shape(), whole->data(), {}, whole));
           }
         },
         Rival::Reach::wholly});
    rivals.push_back({"element-type", fmt::format("a softmax computed in {}", name_of(type)),
                      [=](Problem& other) {
                        const auto same = [](double x, std::int64_t) { return x; };
                        other.set("x", mapped(other.tensor("x"), type, same));
                        other.set("y", mapped(other.tensor("y"), type, same));
                      }});
  }
}

// The maximum is not subtracted, or the sum is rounded, or it ends at a whole tile: before the row
// does, or after it.
void add_tails(std::vector<Rival>& rivals, const Symptoms& symptoms, const SoftmaxRows& rows) {
  const Line line = rows.line_through(symptoms.index);
  const std::vector<double> x = rows.values(row_major(symptoms.problem.tensor("x")), line);
  const double got = symptoms.problem.tensor("y").at(symptoms.index);
  const double logit = x[(symptoms.index - line.first) / line.step], max = largest(x);
  if (std::abs(max) > std::log(rows.arithmetic.compute.max_finite) &&
      (got == 0 || !std::isfinite(got))) {
    rivals.push_back(
        {.cause = "max-not-subtracted",
         .story = fmt::format(
             "a row whose largest entry, {:g}, is outside the range of exp gives {}", max, got),
         .reach = Rival::Reach::observed});
  }
  if (rows.blends()) return;
  std::vector<double> whole = x;
  const double u = format_of(symptoms.problem.tensor("y").type()).unit_roundoff;
  const auto gives_it = [&](std::int64_t count) {
    std::vector<double> summed = x;
    summed.resize(count);
    const double top = largest(summed);
    const double log_y = logit - top - std::log(exponentiate(summed, top));
    const double y = rows.log ? log_y : std::exp(log_y);
    return std::abs(got - y) < (u + 0x1p-20) * std::abs(y);
  };
  // Rounding errors of an ulp or two would fit by chance.
  const double exact_log = logit - max - std::log(exponentiate(whole, max));
  const double exact = rows.log ? exact_log : std::exp(exact_log);
  if (!(std::abs(got - exact) > 4 * (u + 0x1p-20) * std::abs(exact))) return;
  for (const Type type : {Type::fp16, Type::bf16}) {
    const double sum = std::exp(logit - max - exact_log);
    const double factor = sum / round_to(type, sum);
    const double y = rows.log ? exact + std::log(factor) : exact * factor;
    if (u > 0x1p-24 || !(std::abs(got - y) < std::abs(got - exact) / 32)) continue;
    rivals.push_back(
        {.cause = "16-bit-sum",
         .story = fmt::format("the worst element fits a denominator rounded to {}", name_of(type)),
         .reach = Rival::Reach::observed});
  }
  for (std::int64_t tile = 2; tile <= 256; tile *= 2) {
    for (const std::int64_t count : {(line.count - 1) & -tile, (line.count + tile - 1) & -tile}) {
      if (count == 0 || count == line.count || !gives_it(count)) continue;
      rivals.push_back({.cause = count < line.count ? "dropped-tail" : "unmasked-padding",
                        .story = fmt::format(
                            "the worst element fits a sum over {} entries, where the row has {}",
                            count, line.count),
                        .reach = Rival::Reach::observed});
    }
  }
}

}  // namespace

std::vector<Rival> softmax_rivals(const Symptoms& symptoms) {
  const Problem& problem = symptoms.problem;
  const bool log = problem.flag("log");
  std::vector<Rival> rivals{
      with_key("softmax-form", log ? "a plain softmax" : "a log softmax", "log",
               log ? "false" : "true"),
      {"wrong-scale", "exp2 in place of exp", [](Problem& other) {
         other.set("x", mapped(other.tensor("x"), Type::fp32,
                               [](double x, std::int64_t) { return x * std::numbers::ln2; }));
       }}};
  add_narrow_kernels(rivals, problem);
  add_confused_types(rivals, problem, {"x", "y"});
  add_ignored(rivals, problem, {"alpha", "beta"});
  if (!symptoms.output.empty()) add_tails(rivals, symptoms, SoftmaxRows(problem, {}));
  return rivals;
}

}  // namespace ulpwise
