// What the GEMM kernel supports, and how a call becomes its arguments and its plan.
#include <algorithm>

#include "kernels/builtin.hpp"
#include "kernels/gemm/views.hpp"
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

// The ticket, the flags and the partial sums.
Workspace workspace_for(const WorkPlan& plan) {
  if (plan.ranges == 0 && !plan.from_queue) return {};
  const bool atomic = plan.reduction == Reduction::atomic;
  const std::size_t bytes = counter_bytes(plan) + (atomic ? plan.cut_tiles() : 2 * plan.ranges) *
                                                      device::tile_elements * sizeof(float);
  return {.bytes = bytes, .zeroed_bytes = atomic ? bytes : counter_bytes(plan)};
}

class GemmKernel final : public Builtin {
 public:
  explicit GemmKernel(const device::Machine& machine) : machine_(machine) {}

  std::optional<std::string> declines(const Call& call) const override {
    validate_settings(call.settings);
    const Problem& problem = call.problem;
    Support support(problem, "gemm");
    if (problem.op() != "gemm") return support.objection();
    constexpr Type types[] = {Type::fp32, Type::fp16,     Type::bf16,     Type::e4m3,
                              Type::e5m2, Type::e4m3fnuz, Type::e5m2fnuz, Type::e2m3,
                              Type::e3m2, Type::e2m1,     Type::int8,     Type::uint8,
                              Type::int4, Type::uint4,    Type::int32,    Type::e8m0};
    const std::span<const Type> all(types);
    support.tensors({"a", "b"}, all.first(all.size() - 2))
        .tensors({"c", "d", "e", "bias", "a_zero", "b_zero"}, all.first(all.size() - 1))
        .tensors({"a_scale", "b_scale", "a_global_scale", "b_global_scale", "c_scale", "d_scale",
                  "e_scale", "d_block_scale"},
                 all)
        .tensors({"m_offsets", "k_offsets"}, index_types)
        .keys({"trans_a", "trans_b", "bias_axis", "activation", "activation_nan", "saturate"})
        .keys({"scale_block", "scale_block_m", "scale_block_n", "d_block", "d_block_rounding"})
        .fp32_keys({"alpha", "beta", "d_block_floor"})
        .require(problem.has("d_block") == problem.has("d_block_scale"),
                 "d_block needs d_block_scale")
        .require(
            place_among<device::Activation>(activations, problem.text("activation")).has_value(),
            "activation=" + problem.text("activation") + " is not implemented");
    return support.objection();
  }

  Promises promises(const Call& call) const override {
    const WorkPlan plan = arguments(call).plan;
    return {.deterministic = plan.ranges == 0 || plan.reduction != Reduction::atomic};
  }

  Workspace workspace(const Call& call) const override {
    Workspace room = workspace_for(arguments(call).plan);
    if (call.problem.has("d_block")) room.bytes += call.problem.tensor("d").size() * sizeof(float);
    return room;
  }

  void launch_with(const Call& call, void* workspace, void* stream,
                   const Defect& defect) const override {
    GemmArguments a = arguments(call);
    if (a.plan.tiles == 0) return;
    a.ticket = static_cast<unsigned*>(workspace);
    a.flags = a.ticket + 1;
    a.partials = static_cast<float*>(workspace) + counter_bytes(a.plan) / sizeof(float);
    a.stalled = machine_.stalled;
    if (!call.problem.has("d_block")) return device::launch_gemm(a, machine_, defect, stream);

    float* unquantised =
        static_cast<float*>(workspace) + workspace_for(a.plan).bytes / sizeof(float);
    const device::QuantiseArguments second = quantise_arguments(call.problem, unquantised);
    a.d = {unquantised, Type::fp32, {a.m_offsets ? 0 : a.m * a.n, a.n, 1}};
    device::launch_gemm(a, machine_, defect, stream);
    device::launch_quantise(second, machine_, defect, stream);
  }

 private:
  GemmArguments arguments(const Call& call) const {
    const Problem& problem = call.problem;
    GemmArguments a = views_of_gemm(problem);
    a.activation = place_among<device::Activation>(activations, problem.text("activation")).value();
    a.integer_epilogue = a.integer_epilogue && a.activation <= device::Activation::relu;
    const Index bands = problem.has("m_offsets")
                            ? (a.m == 0 ? 0 : a.m / device::gemm_tile + a.groups)
                            : extent_of(problem.tensor("d"), -3) * steps_in(a.m, device::gemm_tile);
    const Index tiles = bands * steps_in(a.n, device::gemm_tile);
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
