#include <numbers>

#include "oracle/catalogue.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/softmax/rows.hpp"

namespace ulpwise {
namespace {

void add_narrow_kernels(std::vector<Rival>& rivals, const Problem& problem) {
  if (problem.tensor("x").type() != Type::fp32 || problem.tensor("y").type() != Type::fp32) return;
  for (const Type type : {Type::fp16, Type::bf16}) {
    rivals.push_back({"element-type", fmt::format("the {} kernel run on these fp32 buffers", name_of(type)),
                      [=](Problem& other) {
                        for (const std::string name : {"x", "y"}) {
                          const auto whole = std::make_shared<Tensor>(row_major(other.tensor(name)));
                          other.set(name, Tensor::view(type, whole->shape(), whole->data(), {}, whole));
                        }
                      }, Rival::Reach::wholly});
    rivals.push_back({"element-type", fmt::format("a softmax computed in {}", name_of(type)),
                      [=](Problem& other) {
                        const auto same = [](double x, std::int64_t) { return x; };
                        other.set("x", mapped(other.tensor("x"), type, same));
                        other.set("y", mapped(other.tensor("y"), type, same));
                      }});
  }
}

// Entries past the last whole tile are left out of the sum.
void add_tails(std::vector<Rival>& rivals, const Symptoms& symptoms, const SoftmaxRows& rows) {
  const Line line = rows.line_through(symptoms.index);
  const std::vector<double> x = rows.values(row_major(symptoms.problem.tensor("x")), line);
  const double got = symptoms.problem.tensor("y").at(symptoms.index);
  const double logit = x[(symptoms.index - line.first) / line.step], max = largest(x);
  if (max > std::log(rows.arithmetic.compute.max_finite) && (got == 0 || !std::isfinite(got))) {
    rivals.push_back({.cause = "max-not-subtracted",
                      .story = fmt::format("a row whose largest entry, {:g}, overflows exp gives {}", max, got),
                      .reach = Rival::Reach::observed});
  }
  if (rows.blends()) return;
  const double u = format_of(symptoms.problem.tensor("y").type()).unit_roundoff;
  for (std::int64_t tile = 2; tile <= 256; tile *= 2) {
    std::vector<double> kept(x.begin(), x.begin() + (line.count & -tile));
    const double log_y = logit - max - std::log(exponentiate(kept, max));
    const double y = rows.log ? log_y : std::exp(log_y);
    if (std::ssize(kept) == line.count || !(std::abs(got - y) < (u + 0x1p-20) * std::abs(y))) continue;
    rivals.push_back({.cause = "dropped-tail",
                      .story = fmt::format("the worst element fits a sum without the last {} of {} entries",
                                           line.count - std::ssize(kept), line.count),
                      .reach = Rival::Reach::observed});
  }
}

}  // namespace

std::vector<Rival> softmax_rivals(const Symptoms& symptoms) {
  const Problem& problem = symptoms.problem;
  const bool log = problem.flag("log");
  std::vector<Rival> rivals{
      with_key("softmax-form", log ? "a plain softmax" : "a log softmax", "log", log ? "false" : "true"),
      {"wrong-scale", "exp2 in place of exp", [](Problem& other) {
         other.set("x", mapped(other.tensor("x"), Type::fp32, [](double x, std::int64_t) { return x * std::numbers::ln2; }));
       }}};
  add_narrow_kernels(rivals, problem);
  add_confused_types(rivals, problem, {"x", "y"});
  add_ignored(rivals, problem, {"alpha", "beta"});
  if (!symptoms.output.empty()) add_tails(rivals, symptoms, SoftmaxRows(problem, "x", "y", {}));
  return rivals;
}

}  // namespace ulpwise
