// What the GEMM kernel supports, and how a call becomes its arguments and its plan.
#include <algorithm>

#include "kernels/builtin.hpp"
#include "kernels/gemm/arguments.hpp"
#include "kernels/settings.hpp"
#include "kernels/support.hpp"
#include "kernels/views.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using device::GemmArguments;
using device::Index;
using device::Reduction;
using device::steps_in;
using device::WorkPlan;

// In the order of the enumerations.
constexpr std::string_view activations =
    "none relu gelu-tanh gelu-erf silu drelu dgelu-tanh dgelu-erf";
constexpr std::string_view reductions = "linear tree atomic parallel";

template <typename Enumeration>
std::optional<Enumeration> place_among(std::string_view words, const std::string& word) {
  const auto all = split(words, " ");
  const auto found = std::find(all.begin(), all.end(), word);
  return found == all.end() ? std::nullopt
                            : std::optional(static_cast<Enumeration>(found - all.begin()));
}

// Static Stream-K cuts all the work into one range for each workgroup. From a queue, the items are
// fixed parts of tiles. Hybrid queues whole tiles for the full rounds, and streams the remainder.
WorkPlan plan_work(Index tiles, Index k, const Keys& settings, Index compute_units) {
  const std::string schedule = chosen(settings, "schedule"),
                    assignment = chosen(settings, "assignment");
  const Index depth = count_or(64, settings, "depth_u");
  WorkPlan plan{
      .tiles = tiles,
      .iterations = std::max<Index>(steps_in(k, depth), 1),
      .depth = depth,
      .whole_tiles = tiles,
      .ranges = 0,
      .workgroups = count_or(compute_units, settings, "workgroups"),
      .from_queue = assignment != "static",
      .reduction = place_among<Reduction>(reductions, chosen(settings, "reduction")).value()};
  if (schedule == "data-parallel") {
    plan.workgroups = tiles;
    plan.from_queue = false;
  } else if (schedule == "split-k" || (schedule == "stream-k" && assignment == "work-queue")) {
    const Index usual =
        schedule == "split-k" ? 4 : steps_in(2 * plan.workgroups, std::max<Index>(tiles, 1));
    plan.whole_tiles = 0;
    plan.ranges = tiles * std::min(count_or(usual, settings, "splits"), plan.iterations);
    if (schedule == "split-k") {
      plan.workgroups = count_or(plan.ranges, settings, "workgroups");
      plan.from_queue = plan.workgroups < plan.ranges;
    }
  } else if (schedule == "stream-k") {
    plan.whole_tiles = assignment == "hybrid" ? tiles - tiles % plan.workgroups : 0;
    plan.ranges = std::min(plan.workgroups, plan.cut_tiles() * plan.iterations);
  }
  return plan;
}

// The ticket and the flags, in whole lines of the cache.
std::size_t counter_bytes(const WorkPlan& plan) {
  return steps_in(1 + std::max(plan.ranges, plan.cut_tiles()), 32) * 32 * sizeof(unsigned);
}

class GemmKernel final : public Builtin {
 public:
  explicit GemmKernel(const device::Machine& machine) : machine_(machine) {}

  std::optional<std::string> declines(const Call& call) const override {
    validate_settings(call.settings);
    const Problem& problem = call.problem;
    Support support(problem, "gemm");
    if (problem.op() != "gemm") return support.objection();
    const Type a = problem.tensor("a").type(), b = problem.tensor("b").type();
    support.tensors({"a", "b", "c", "d", "e"}, real_types)
        .tensors({"bias", "a_scale", "b_scale", "c_scale", "d_scale", "e_scale"}, wide_types)
        .keys({"trans_a", "trans_b", "bias_axis", "activation", "activation_nan", "saturate"})
        .fp32_keys({"alpha", "beta"})
        .require(a == b || bytes_per_element(a) + bytes_per_element(b) == 2,
                 "a and b must have one type, or both be fp8")
        .require(
            place_among<device::Activation>(activations, problem.text("activation")).has_value(),
            "activation=" + problem.text("activation") + " is not implemented");
    for (const std::string_view name : {"a_scale", "b_scale"}) {
      support.require(!problem.has(name) || problem.tensor(name).rank() < 2,
                      "block scales are not implemented");
    }
    return support.objection();
  }

  Promises promises(const Call& call) const override {
    const WorkPlan plan = arguments(call).plan;
    return {.deterministic = plan.ranges == 0 || plan.reduction != Reduction::atomic};
  }

  Workspace workspace(const Call& call) const override {
    const WorkPlan plan = arguments(call).plan;
    if (plan.ranges == 0 && !plan.from_queue) return {};
    const bool atomic = plan.reduction == Reduction::atomic;
    const std::size_t bytes = counter_bytes(plan) + (atomic ? plan.cut_tiles() : 2 * plan.ranges) *
                                                        device::tile_elements * sizeof(float);
    return {.bytes = bytes, .zeroed_bytes = atomic ? bytes : counter_bytes(plan)};
  }

  void launch_with(const Call& call, void* workspace, void* stream,
                   const Defect& defect) const override {
    GemmArguments a = arguments(call);
    if (a.plan.tiles == 0) return;
    a.ticket = static_cast<unsigned*>(workspace);
    a.flags = a.ticket + 1;
    a.partials = static_cast<float*>(workspace) + counter_bytes(a.plan) / sizeof(float);
    a.stalled = machine_.stalled;
    device::launch_gemm(a, machine_, defect, stream);
  }

 private:
  GemmArguments arguments(const Call& call) const {
    const Problem& problem = call.problem;
    const int a_depth = problem.flag("trans_a") ? -2 : -1,
              b_depth = problem.flag("trans_b") ? -1 : -2;
    const bool on_m = problem.text("bias_axis") == "m";
    GemmArguments a{};
    a.a = view_of(problem, "a", {-3, -3 - a_depth, a_depth});
    a.b = view_of(problem, "b", {-3, -3 - b_depth, b_depth});
    a.c = view_of(problem, "c", {-3, -2, -1});
    a.d = view_of(problem, "d", {-3, -2, -1});
    a.e = view_of(problem, "e", {-3, -2, -1});
    a.bias = view_of(problem, "bias", {-2, on_m ? -1 : no_axis, on_m ? no_axis : -1});
    a.a_scale = view_of(problem, "a_scale", {no_axis, -1});
    a.b_scale = view_of(problem, "b_scale", {no_axis, no_axis, -1});
    a.c_scale = view_of(problem, "c_scale", {});
    a.d_scale = view_of(problem, "d_scale", {});
    a.e_scale = view_of(problem, "e_scale", {});
    const Tensor& d = problem.tensor("d");
    a.m = extent_of(d, -2);
    a.n = extent_of(d, -1);
    a.alpha = problem.number("alpha");
    a.beta = problem.number("beta");
    a.k = a.alpha == 0 ? 0 : extent_of(problem.tensor("a"), a_depth);
    a.activation = place_among<device::Activation>(activations, problem.text("activation")).value();
    a.drops_nan = problem.text("activation_nan") == "drop";
    a.saturates = problem.flag("saturate");
    const Index tiles =
        extent_of(d, -3) * steps_in(a.m, device::gemm_tile) * steps_in(a.n, device::gemm_tile);
    a.plan = plan_work(tiles, a.k, call.settings, machine_.compute_units);
    return a;
  }

  device::Machine machine_;
};

}  // namespace

std::unique_ptr<Builtin> make_gemm(std::string_view /*name*/, const device::Machine& machine) {
  return std::make_unique<GemmKernel>(machine);
}

}  // namespace ulpwise
