// A kernel with a PyTorch reference, as a subject of the runner. The cases and their tensors are
// made here, and Python traces the reference, calls the kernel and has the two judged.
#include <cstring>

#include "cases/example/example.hpp"
#include "cases/example/variations.hpp"
#include "cases/inputs/generate.hpp"
#include "python/exchange.hpp"

namespace ulpwise::python {
namespace {

// With its strides in the kernel's memory, and whether it starts one element off alignment.
using PlacedMemory = std::tuple<Memory, Shape, bool>;

// Those that are not the example's own, which Python has.
std::map<std::string, PlacedMemory> changed_tensors(const Case& test_case, const Inputs& inputs) {
  std::map<std::string, PlacedMemory> changed;
  for (const TensorPlan& plan : test_case.recipe().plan(test_case)) {
    const Tensor& tensor = inputs.problem.tensor(plan.name);
    const Placement& placement = inputs.placements.at(plan.name);
    const bool is_same = plan.kept && plan.kept->shape() == tensor.shape() &&
                         placement.strides == plan.place(example_name).strides &&
                         !placement.misaligned &&
                         std::memcmp(plan.kept->data(), tensor.data(),
                                     tensor.size() * bytes_per_element(tensor.type())) == 0;
    if (!is_same) changed[plan.name] = {memory_of(tensor), placement.strides, placement.misaligned};
  }
  return changed;
}

// It clears `may_decline_values` where the kernel has stopped on values that it should take.
Trial judged_in_python(nb::handle traced, const Case& test_case, TrialOptions& options) {
  const Inputs inputs =
      options.shared_inputs != nullptr ? *options.shared_inputs : generate(test_case);
  const auto tensors = changed_tensors(test_case, inputs);
  const nb::gil_scoped_acquire acquire;
  const auto [line, is_undefined, must_take] =
      nb::cast<std::tuple<std::string, bool, bool>>(traced.attr("examine")(
          test_case.keys(), tensors, nb::arg("is_named") = options.is_named,
          nb::arg("is_speculative") = options.is_speculative,
          nb::arg("launches_once") = options.scrutiny == Scrutiny::one_launch,
          nb::arg("repeats") = options.repeats, nb::arg("diagnoses") = options.check.diagnose,
          nb::arg("saves") = options.saves, nb::arg("probes") = options.probes));
  if (must_take) options.may_decline_values = false;
  const Record record = parse_record(line);
  return {.findings = record.findings,
          .is_judged = true,
          .omissions = record.omissions,
          .is_undefined = is_undefined,
          .outputs_digest = record.outputs_digest,
          .replay = record.replay};
}

std::optional<Tensors> outputs_in_python(nb::handle traced, const Case& test_case,
                                         const Inputs& inputs) {
  const auto tensors = changed_tensors(test_case, inputs);
  const nb::gil_scoped_acquire acquire;
  const nb::object loan = traced.attr("outputs")(test_case.keys(), tensors);
  return loan.is_none() ? std::nullopt : std::optional(copies_of(loan));
}

std::optional<Problem> traced_in_python(nb::handle traced, const Case& test_case,
                                        const Inputs& inputs) {
  const auto changed = changed_tensors(test_case, inputs);
  const nb::gil_scoped_acquire acquire;
  const nb::object made = traced.attr("formula")(test_case.keys(), changed);
  if (made.is_none()) return std::nullopt;
  Tensors tensors = copies_of(made[1]);
  // The trace has copies of the inputs, under their own names but for an output's.
  for (const auto& [name, input] : inputs.problem.tensors()) {
    const auto copy = tensors.find(tensors.contains(name + "_given") ? name + "_given" : name);
    if (copy != tensors.end() && copy->second.type() == input.type() &&
        copy->second.size() == input.size() &&
        std::memcmp(copy->second.data(), input.data(),
                    input.size() * bytes_per_element(input.type())) == 0)
      copy->second = input.restrided(copy->second.shape(), copy->second.strides());
  }
  return Problem("formula", std::move(tensors), {{"formula", nb::cast<std::string>(made[0])}});
}

// A kernel's range is one of shapes, strides and types, and not of values.
bool takes_own_values(nb::handle traced, const Case& test_case) {
  Keys keys = test_case.problem_keys();
  keys["op"] = test_case.op();
  for (const std::string& key : departures_in(test_case)) keys[key] = test_case.text(key);
  for (const FreeSize& size : test_case.recipe().example->sizes)
    keys[size.name] = test_case.text(size.name);
  const Case plain = test_case.with_keys(keys);
  if (plain.keys() == test_case.keys()) return false;
  TrialOptions options{.scrutiny = Scrutiny::one_launch, .check = {.diagnose = false}};
  const Findings findings = judged_in_python(traced, plain, options).findings;
  return !findings.outputs.empty() || findings.outcome() == Outcome::fail;
}

Trial examine_traced(nb::handle traced, const Case& test_case, TrialOptions options) {
  Trial trial = judged_in_python(traced, test_case, options);
  Findings& findings = trial.findings;
  if (findings.outcome() != Outcome::declined) {
    if (options.must_decline && (!findings.outputs.empty() || findings.outcome() == Outcome::fail))
      add_faults({{cause::not_declined, "the kernel accepted a case that it must decline"}},
                 findings);
  } else if (options.must_run) {
    add_faults({{cause::wrongly_declined, "it must run, but: " + findings.reason()}}, findings);
  } else if (!options.must_decline && !options.may_decline_values &&
             takes_own_values(traced, test_case)) {
    add_faults(
        {{cause::wrongly_declined,
          fmt::format("it takes other values of the same shapes, strides and types ({}); if an "
                      "input has a range, give it as within",
                      findings.reason())}},
        findings);
  }
  return trial;
}

Example example_of(nb::handle traced, const std::string& reference) {
  // A name, row-major elements, their strides, their dims, whether they keep their values,
  // whether they are indices that may vary, and whether their type is the case's dtype.
  using Given = std::tuple<std::string, Memory, Shape, std::vector<std::string>, bool, bool, bool>;
  using Sizes = std::vector<std::pair<std::string, std::int64_t>>;
  Example example{.op = "formula", .reference = reference, .id = [traced](const Case& test_case) {
                    const nb::gil_scoped_acquire acquire;
                    return nb::cast<std::string>(traced.attr("id_of")(test_case.keys()));
                  }};
  const nb::gil_scoped_acquire acquire;
  for (const auto& [name, memory, strides, dims, is_fixed, holds_indices, follows] :
       nb::cast<std::vector<Given>>(traced.attr("tensors"))) {
    const Tensor given = tensor_in(memory);
    example.tensors.push_back({name, given.type(), dims, false, is_fixed, given, strides});
    example.tensors.back().holds_indices = holds_indices;
    if (follows) example.tensors.back().type.reset();
  }
  example.trace = std::bind_front(traced_in_python, traced);
  example.departures = [traced] {
    const nb::gil_scoped_acquire held;
    std::vector<Departure> all;
    for (const nb::handle each : traced.attr("departures")())
      all.push_back({nb::cast<std::string>(each[0]), nb::cast<std::string>(each[1]),
                     nb::cast<bool>(each[2])});
    return all;
  };
  example.indices_may_repeat = nb::cast<bool>(traced.attr("indices_may_repeat"));
  for (const auto& [name, extent] : nb::cast<Sizes>(traced.attr("sizes")))
    example.sizes.push_back({name, extent});
  const ExampleTensor* first = first_varied(example);
  example.types = {(first != nullptr ? *first : example.tensors.at(0)).given.value().type()};

  // An argument whose name a key of the case has stays as it is.
  const OwnRecipe plain = recipe_from(example);
  const nb::object scalars = traced.attr("scalars");
  for (const auto& [name, value] : nb::cast<nb::dict>(scalars.attr("copy")())) {
    const auto key = nb::cast<std::string>(name);
    if (key != normalised(key) || is_case_key(*plain, key)) {
      scalars.attr("pop")(name);
    } else if (nb::isinstance<nb::bool_>(value)) {
      example.scalars[key] = nb::cast<bool>(value) ? "true" : "false";
      example.scalar_kinds[key] = KeyKind::flag;
    } else if (nb::isinstance<nb::int_>(value)) {
      example.scalars[key] = std::to_string(nb::cast<std::int64_t>(value));
      example.scalar_kinds[key] = KeyKind::integer;
    } else {
      example.scalars[key] = number_text(nb::cast<double>(value));
    }
  }
  return example;
}

}  // namespace

void plan_against_reference(nb::handle traced, const Keys& options, RunPlan& plan) {
  const OwnRecipe own = recipe_from(example_of(traced, options.at("reference")));
  plan.subjects[0].examine = std::bind_front(examine_traced, traced);
  plan.subjects[0].outputs_of = std::bind_front(outputs_in_python, traced);
  std::vector<Group>& groups = plan.suite.groups;
  if (const std::string& key = plan.suite.swept_key; !key.empty()) {
    groups = variations_over(key, own);
    if (groups.empty())
      refuse("over must be magnitude, offset or a free size, not {}", in_quotes(key));
    return;
  }
  groups = variations_in("smoke", own);
  const std::vector<Group> others = variations_in("standard", own);
  groups.insert(groups.begin() + 1, others.begin(), others.end());
}

}  // namespace ulpwise::python
