#include "kernels/faults/fault.hpp"
#include "kernels/merge/arguments.hpp"

namespace ulpwise {

Listing merge_listing() {
  return {{{"sdpa-merge", "sdpa-merge", "A wave for each row"}},
          {
              {"sdpa-merge+ignored-base", "lse-base", "Base-2 LSEs are taken for natural ones",
               [](FaultyLaunch& l) { l.problem.set("lse_base", "e"); }},
              {"sdpa-merge+reads-empty-parts", "zero-times-nan",
               "An empty part's output is multiplied by its weight of 0",
               [](FaultyLaunch& l) { l.skip(device::skip_empty_parts); }},
              {"sdpa-merge+empty-row-nan", "empty-rows",
               "A row whose parts are all empty divides 0 by 0",
               [](FaultyLaunch& l) { l.skip(Hook::guard_empty); }},
              {"sdpa-merge+no-max", "max-not-subtracted",
               "exp is taken without subtracting the largest LSE",
               [](FaultyLaunch& l) { l.skip(Hook::subtract_max); }},
              {"sdpa-merge+16-bit-weights", "bf16-probabilities fp16-probabilities",
               "The parts' weights are rounded to 16 bits",
               [](FaultyLaunch& l) { l.round_to_16_bits(Hook::probability); }},
              {"sdpa-merge+16-bit-accumulator", "bf16-accumulator fp16-accumulator",
               "The output is summed in 16 bits",
               [](FaultyLaunch& l) { l.round_to_16_bits(Hook::accumulator); }},
              {"sdpa-merge+32-parts-at-most", "dropped-tail",
               "Parts beyond one for each of 32 lanes are left out",
               [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .most = 32}; }},
          }};
}

}  // namespace ulpwise
