#include "sweeps/probing/probing.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "oracle/diagnosis/diagnosis.hpp"
#include "sweeps/probing/dependences.hpp"
#include "sweeps/probing/loads.hpp"
#include "sweeps/probing/needed_values.hpp"
#include "sweeps/probing/stores.hpp"
#include "sweeps/runner/trial.hpp"

namespace ulpwise {
namespace {

using namespace probing;

// Errors of under so much of their values may be those of 16 bits.
constexpr double sixteen_bit_error = 0x1p-6;
// It makes a hidden key's score the largest by far, and overflows nothing that 16 bits would hold.
constexpr double amplification = 64;
constexpr std::string_view unset_memory = "uninitialised-read";

// A nudge draws all rounding errors anew, and hardly changes the error of a wrong dependence. Their
// correlation is then 0 for rounding to nearest, and 3/4 for truncation.
bool outlasts_a_nudge(const Sight& before, const Sight& after, const Elements& off) {
  double both = 0, first = 0, second = 0, size = 0;
  for (const std::int64_t i : off) {
    const double a = before.got[i] - before.exact[i], b = after.got[i] - after.exact[i];
    if (!std::isfinite(b)) continue;
    both += a * b;
    first += a * a;
    second += b * b;
    size += before.exact[i] * before.exact[i];
  }
  const bool is_small = std::sqrt(first) < sixteen_bit_error * std::sqrt(size);
  // Elements that were chosen for being off are off by less, if that was chance.
  return both > 0.5 * first && both > (is_small ? 0.9 : 0.6) * std::sqrt(first * second);
}

bool is_unexplained(const Findings& findings) {
  return std::ranges::all_of(findings.causes, [](const Cause& cause) {
    return cause.only_describes() || cause.name == "never-written";
  });
}

// An edit that gives the kernel's own errors, in all of the output.
bool is_certain(const Cause& cause) { return cause.explained >= 0.99; }

bool starts_with_cause(const Findings& findings, std::string_view name) {
  return !findings.causes.empty() && findings.causes[0].name == name;
}

// What is missing in one place has often been written to another.
void trace_unwritten(Prober& prober, Findings& findings) {
  for (const auto& [name, sight] : prober.base()) {
    if (const std::optional<Cause> misplaced = misplaced_output(prober, name)) {
      findings.causes[0].evidence.insert(0, misplaced->evidence + ", and ");
      return;
    }
  }
}

void say_where_not_finite(Prober& prober, Cause& cause) {
  for (const auto& [name, sight] : prober.base()) {
    const Numbers &got = sight.got, &exact = sight.exact;
    Elements lost = indices_between(0, std::ssize(got));
    std::erase_if(
        lost, [&](std::int64_t i) { return std::isfinite(got[i]) || !std::isfinite(exact[i]); });
    if (lost.empty()) continue;
    cause.evidence = fmt::format("{} is {} where it should be finite",
                                 elements_text(name, prober.shape_of(name), lost),
                                 std::isnan(got[lost[0]]) ? "NaN" : "infinite");
    return;
  }
}

void find_in_any_output(Prober& prober, const Findings& findings, Dependences& found) {
  std::optional<Sights> after_nudge;
  for (const OutputFindings& output : findings.outputs) {
    if (!output.failed() || !prober.base().contains(output.name)) continue;
    found.cause = wrong_stores(prober, output.name);
    if (found.cause) return;
    const Response errors = prober.errors(output.name);
    Elements off = indices_between(0, std::ssize(errors));
    std::erase_if(off, [&](std::int64_t i) {
      return !(std::abs(errors[i].got - errors[i].exact) > errors[i].noise);
    });
    if (off.empty()) continue;
    if (!after_nudge)
      after_nudge = prober.look(prober.launch(nudged(prober.inputs(), past_8_bits)));
    if (!outlasts_a_nudge(prober.base().at(output.name), after_nudge->at(output.name), off))
      continue;
    found.cause = wrong_loads(prober, output.name, off);
    if (!found.cause) found.cause = misplaced_output(prober, output.name, 0.75);
    // Only a rule for a whole tensor says more than an edit that fits in part.
    if (!found.cause && (is_unexplained(findings) || findings.misbehaved))
      find_dependences(prober, output.name, off, found);
    if (found.cause || found.partial || found.is_late) return;
  }
}

// Only an element that is past its budget on these very inputs counts, so no sound kernel fails.
std::optional<Cause> leak_from(Prober& prober, const Slab& slab, const Tensor& large,
                               std::int64_t& still) {
  const Problem problem =
      prober.launch({{slab.tensor, spliced(prober.inputs().at(slab.tensor),
                                           Subarray(large.shape(), slab).elements(), large)}});
  const Sights sights = prober.look(problem);
  for (const auto& [name, sight] : prober.base()) {
    const Sight &before = sight, &after = sights.at(name);
    Elements moved = indices_between(0, std::ssize(after.got));
    still += std::ssize(moved);
    still -= static_cast<std::int64_t>(
        std::erase_if(moved, [&](std::int64_t i) { return after.exact[i] != before.exact[i]; }));
    std::erase_if(moved, [&](std::int64_t i) {
      return after.got[i] == before.got[i] || !std::isfinite(after.got[i]);
    });
    if (moved.empty()) continue;
    const Numbers limits = prober.limits(problem, sights).at(name);
    std::erase_if(moved, [&](std::int64_t i) {
      return !(std::abs(after.got[i] - after.exact[i]) > 2 * limits[i]);
    });
    if (moved.empty() ||
        check(problem, prober.contract(), {.diagnose = false}).outcome() != Outcome::fail)
      continue;
    const probing::Subarray region(prober.shape_of(name), moved);
    return Cause{"leaked-" + slab.tensor,
                 fmt::format("{} elements of {} depend on {}, and should not: they are off once "
                             "that is {} times as large",
                             moved.size(), region.is_regular() ? region.text(name) : name,
                             prober.text_of(slab), amplification)};
  }
  return std::nullopt;
}

// One of one sign may be a gate or a probability, which must keep its range.
Tensor amplified(const Tensor& tensor) {
  bool is_negative = false, is_positive = false;
  const Tensor large = mapped(far_from(tensor), [&](double value, std::int64_t) {
    (value < 0 ? is_negative : is_positive) = true;
    return amplification * value;
  });
  return is_negative && is_positive ? large : far_from(tensor);
}

}  // namespace

bool needs_probing(const Findings& findings) {
  if (findings.outcome() != Outcome::fail || findings.outputs.empty()) return false;
  // A kernel that writes where it must not is launched no more often than need be.
  if (findings.misbehaved)
    return starts_with_cause(findings, "never-written") ||
           starts_with_cause(findings, unset_memory);
  if (starts_with_cause(findings, "constant-output")) return false;  // It depends on nothing.
  // Many edits fit a few elements.
  const auto is_small = [](const OutputFindings& output) {
    return output.failed() && output.elements < std::int64_t{least_telling};
  };
  return findings.causes.empty() || !is_certain(findings.causes[0]) ||
         std::ranges::any_of(findings.outputs, is_small);
}

bool was_probed(const Findings& findings) {
  const std::string first = findings.causes.empty() ? "" : findings.causes[0].name;
  return !findings.misbehaved && first != "misweighted-parts" &&
         std::ranges::any_of(
             std::array{"leaked-", "unread-", "misread-", "misindexed-", "misplaced-",
                        "overwritten-", "misweighted-", "onset", "unchanged-", "needs-contiguous-"},
             [&](const char* kind) { return first.starts_with(kind); });
}

bool is_far_off(const Findings& findings) { return findings.budget_used >= 4; }

void probe_failure(const Probed& probed, Findings& findings) {
  Dependences found;
  std::vector<std::string> needs;
  try {
    Prober prober(probed, findings.contract);
    if (findings.misbehaved && !starts_with_cause(findings, unset_memory))
      return trace_unwritten(prober, findings);
    const bool is_nan = starts_with_cause(findings, "unexpected-nan");
    if (is_nan) say_where_not_finite(prober, findings.causes[0]);
    find_in_any_output(prober, findings, found);
    if (is_far_off(findings) && is_unexplained(findings)) find_needed_values(prober, needs);
    if (is_nan && !needs.empty()) findings.causes[0].evidence += "; " + std::exchange(needs, {})[0];
  } catch (const Stopped&) {
    if (!found.cause && !found.is_late && is_unexplained(findings))
      findings.notes.emplace_back(
          "the search for a cause was cut short; a smaller case lets it finish");
  } catch (const BadInput& refusal) {
    findings.notes.push_back(
        fmt::format("the search for a cause was cut short: {}", refusal.what()));
  }
  // An edit that holds everywhere says which step leaves the input as it was.
  const std::string edit = findings.causes.empty() ? "" : findings.causes[0].edit;
  const bool says_less =
      found.cause && found.cause->name.starts_with("unchanged-") && !edit.empty();
  if (says_less && edit.starts_with("all of ")) found.cause.reset();
  const bool yields = says_less || (!found.cause && starts_with_cause(findings, "faulty-step"));
  if (!found.cause) found.cause = found.partial;
  if (!found.cause && found.is_late) std::swap(found.cause, found.onset);
  if (!found.cause && !needs.empty()) found.cause = {"special-values", std::exchange(needs, {})[0]};
  if (found.onset && (!found.cause || found.cause->name.starts_with("misweighted-")))
    needs.insert(needs.begin(), found.onset->evidence);
  findings.notes.insert(findings.notes.begin(), needs.begin(), needs.end());
  if (!found.cause) return;
  findings.causes.insert(findings.causes.begin() + (yields ? 1 : 0), *found.cause);
  std::erase(findings.notes, no_cause_found);
  findings.passes_under.clear();
}

void probe_for_leaks(const Probed& probed, Findings& findings) {
  std::vector<Slab> slabs;
  for (const auto& [name, tensor] : probed.inputs) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      // An odd place is no tile's edge.
      const std::int64_t extent = tensor.shape()[axis], cut = extent / 2 | 1;
      if (cut < extent)
        slabs.insert(slabs.end(), {{name, axis, cut, extent}, {name, axis, 0, cut}});
    }
  }
  std::int64_t done = 0, still = 0;
  try {
    Prober prober(probed, findings.contract);
    Tensors large;
    for (const Slab& slab : slabs) {
      if (!large.contains(slab.tensor))
        large.emplace(slab.tensor, amplified(probed.inputs.at(slab.tensor)));
      if (const auto leak = leak_from(prober, slab, large.at(slab.tensor), still))
        return add_faults({*leak}, findings);
      ++done;
    }
  } catch (const Stopped&) {
    findings.gaps.push_back(fmt::format(
        "the test for leaks made only {} of its {} launches; a smaller case lets it finish", done,
        slabs.size()));
  } catch (const BadInput& refusal) {
    findings.gaps.push_back(fmt::format("the test for leaks was cut short: {}", refusal.what()));
  }
  if (done > 0)
    findings.notes.push_back(
        fmt::format("no leak was found: in {} launches with a part of an input enlarged, all {} "
                    "outputs that must not depend on it stayed within budget",
                    done, still));
}

}  // namespace ulpwise
