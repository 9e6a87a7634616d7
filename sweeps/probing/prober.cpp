#include "sweeps/probing/prober.hpp"

#include "oracle/aiming/draws.hpp"
#include "oracle/judge/reference.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::probing {
namespace {

// The allowance, and what a long reference gets instead: so many of its verdicts.
constexpr double least_allowance = 2, verdicts_allowed = 2;
// Past this, too few probes would fit in either.
constexpr double most_work_on_elements = 0.15;

constexpr double least_masking = 1e4;

Numbers numbers_in(const Tensor& tensor) {
  Numbers numbers(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) numbers[i] = tensor.at(i);
  return numbers;
}

// Of a few thousand of its elements.
Numbers sorted_values(const Tensor& tensor) {
  Numbers values;
  for (std::int64_t i = 0; i < tensor.size(); i += tensor.size() / 4096 | 1) {
    if (is_changeable(tensor.at(i))) values.push_back(tensor.at(i));
  }
  std::ranges::sort(values);
  return values;
}

Problem launched(const Probed& probed, const Tensors& changed, const Keys& scalars) {
  stop_if_asked();
  const std::optional<Problem> problem = probed.launch(changed, scalars);
  if (!problem) throw Stopped();
  return *problem;
}

}  // namespace

bool is_changeable(double value) {
  return value != 0 && std::isfinite(value) && value > -least_masking;
}

Tensor mapped(const Tensor& tensor, const std::function<double(double, std::int64_t)>& change) {
  Tensor copy = tensor.clone();
  for (std::int64_t i = 0; i < copy.size(); ++i) {
    if (const double value = copy.at(i); is_changeable(value))
      copy.set(i, change(value, i), {.saturate = true});
  }
  return copy;
}

Tensor far_from(const Tensor& tensor) {
  const Numbers values = sorted_values(tensor);
  return mapped(tensor, [&](double value, std::int64_t i) {
    if (values.empty() || values.front() == values.back()) return value / 2;
    const std::int64_t count = std::ssize(values), rank = Draws(i).below(ceil_div(count, 4));
    const double low = values[rank], high = values[count - 1 - rank];
    return value < values[count / 2] || value == low ? high : low;
  });
}

Tensor redrawn(const Tensor& tensor) {
  const Numbers values = sorted_values(tensor);
  Draws draws(values.empty() ? 0 : std::bit_cast<std::uint64_t>(values.back() - values.front()));
  return mapped(tensor, [&](double value, std::int64_t) {
    return values.empty() ? value : draws.one_of(values);
  });
}

Tensor made_uniform(const Tensor& tensor) {
  const Numbers values = sorted_values(tensor);
  return mapped(tensor, [&](double value, std::int64_t) {
    return values.empty() ? value : values[values.size() * 3 / 4];
  });
}

Tensors nudged(const Tensors& inputs, double share) {
  Tensors changed;
  Draws draws(0);
  for (const auto& [name, tensor] : inputs) {
    const Tensor far = far_from(tensor);
    const Format& format = format_of(tensor.type());
    changed.emplace(name, mapped(tensor, [&](double value, std::int64_t i) {
                      const double way = far.at(i) - value;
                      const double most =
                          std::min(std::abs(way), share * std::abs(way) + 2 * format.ulp(value));
                      return value + std::copysign(most, way) * draws.fraction();
                    }));
  }
  return changed;
}

Tensor spliced(const Tensor& tensor, const Elements& places, const Tensor& other) {
  Tensor copy = tensor.clone();
  for (const std::int64_t i : places) copy.set_code(i, other.code_at(i));
  return copy;
}

Prober::Prober(const Probed& probed, Contract contract)
    : probed_(probed),
      contract_(std::move(contract)),
      base_problem_(resolve(launched(probed, {}, {}))) {
  work_ = work_of(Question(base_problem_).formula());
  if (work_.launch > most_work_on_elements) throw Stopped();
  left_ = std::max(least_allowance, verdicts_allowed * work_.verdict());
  outputs_ = Question(base_problem_).outputs();
  base_ = look(base_problem_);
}

void Prober::spend(double work) {
  if ((left_ -= work) < 0) throw Stopped();
}

std::vector<std::string> Prober::names() const {
  std::vector<std::string> all;
  for (const auto& [name, tensor] : probed_.inputs) all.push_back(name);
  for (const auto& [name, value] : probed_.scalars) all.push_back(name);
  return all;
}

std::string Prober::text_of(const Slab& slab) const {
  return slab.axis < 0 ? slab.tensor
                       : Subarray(inputs().at(slab.tensor).shape(), slab).text(slab.tensor);
}

Problem Prober::launch(const Tensors& changed, const Keys& scalars) {
  spend(work_.launch + (probed_.traces_each_launch || !scalars.empty() ? work_.trace : 0));
  return launched(probed_, changed, scalars);
}

Sights Prober::look(const Problem& problem, bool with_formula) {
  spend(with_formula ? work_.formula : 0);
  const PlainReference reference =
      with_formula ? plain_reference(resolve(problem)) : PlainReference{};
  Sights sights;
  for (const std::string& name : outputs_) {
    Sight& sight = sights[name];
    sight.got = numbers_in(problem.tensor(name));
    sight.exact.resize(sight.got.size(), not_a_number);
    if (base_.contains(name) && base_.at(name).got.size() != sight.got.size()) throw Stopped();
    if (!with_formula) continue;
    const Tensor &values = reference.values.at(name), &specified = reference.specified.at(name);
    for (std::int64_t i = 0; i < values.size(); ++i) {
      if (specified.at(i) != 0) sight.exact[i] = values.at(i);
    }
  }
  return sights;
}

std::map<std::string, Numbers> Prober::limits(const Problem& problem, const Sights& sights) {
  spend(work_.budgets);
  std::map<std::string, Numbers> all = limits_of(resolve(problem), contract_);
  for (auto& [name, own] : all) {
    const Format& format = format_of(problem.tensor(name).type());
    for (std::size_t i = 0; i < own.size(); ++i) own[i] += format.ulp(sights.at(name).exact[i]);
  }
  return all;
}

bool Prober::passes(const Tensors& changed) {
  spend(work_.budgets);
  return check(launch(changed), contract_, {.diagnose = false}).outcome() == Outcome::pass;
}

const Tensor& Prober::far(const std::string& input) {
  if (!far_.contains(input)) far_.emplace(input, far_from(inputs().at(input)));
  return far_.at(input);
}

Sights Prober::sights_with(const Slab& slab, Tensors changed, bool with_formula) {
  if (const auto scalar = probed_.scalars.find(slab.tensor); scalar != probed_.scalars.end()) {
    const double half = parse_number(scalar->second, slab.tensor) / 2;
    return look(launch(changed, {{slab.tensor, number_text(half)}}), with_formula);
  }
  const Tensor& own = inputs().at(slab.tensor);
  const Elements places = Subarray(own.shape(), slab).elements();
  const Tensor probe =
      changed.empty() ? spliced(own, places, far(slab.tensor))
                      : spliced(changed.at(slab.tensor), places, far_from(changed.at(slab.tensor)));
  changed.insert_or_assign(slab.tensor, probe);
  return look(launch(changed), with_formula);
}

Response Prober::between(const Sight& before, const Sight& after, const std::string& output) {
  if (noise_.empty()) {
    noise_ = limits(base_problem_, base_);
    // An element's budget may be small only because its terms happen to be.
    for (auto& [name, own] : noise_) {
      Numbers sorted = own;
      std::erase_if(sorted, [](double limit) { return !std::isfinite(limit); });
      std::ranges::sort(sorted);
      for (double& limit : own)
        limit = std::max(limit, sorted.empty() ? 0 : sorted[sorted.size() / 2]);
    }
  }
  const Format& format = format_of(base_problem_.tensor(output).type());
  const Numbers& noise = noise_.at(output);
  const auto finite = [](double value) { return std::isfinite(value) ? value : not_a_number; };
  Response response(noise.size());
  for (std::size_t i = 0; i < noise.size(); ++i) {
    const double rounding = format.ulp(std::fmax(std::abs(before.got[i]), std::abs(after.got[i])));
    response[i] = {.got = finite(after.got[i] - before.got[i]),
                   .exact = finite(after.exact[i] - before.exact[i]),
                   .noise = std::max(noise[i], rounding)};
  }
  return response;
}

Response Prober::response(const Slab& slab, const std::string& output, bool with_formula) {
  const std::pair key(slab, with_formula || seen_.contains({slab, true}));
  if (!seen_.contains(key)) seen_.emplace(key, sights_with(slab, {}, with_formula));
  return between(base_.at(output), seen_.at(key).at(output), output);
}

Response Prober::response(const std::string& input, const Elements& places,
                          const std::string& output) {
  return response_to({{input, spliced(inputs().at(input), places, far(input))}}, output);
}

Response Prober::response_to(const Tensors& changed, const std::string& output) {
  return between(base_.at(output), look(launch(changed)).at(output), output);
}

Response Prober::fresh_response(const Slab& slab, const std::string& output) {
  Tensors others;
  for (const auto& [name, tensor] : inputs()) others.emplace(name, redrawn(tensor));
  if (fresh_.empty()) fresh_ = look(launch(others));
  return between(fresh_.at(output), sights_with(slab, others, true).at(output), output);
}

Response Prober::errors(const std::string& output) {
  const Numbers zeros(base_.at(output).got.size());
  return between({zeros, zeros}, base_.at(output), output);
}

}  // namespace ulpwise::probing
