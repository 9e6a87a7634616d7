#include "kernels/faults/fault.hpp"
#include "kernels/moe/arguments.hpp"

namespace ulpwise {

Listing moe_listing() {
  return {{{"moe", "moe", "A layer of gated experts, in fp32"}},
          {
              {"moe+routing-weight-twice", "routing-weights-doubled",
               "Both kernels multiply by the routing weight",
               [](FaultyLaunch& l) { l.skip(device::weigh_once); }},
              {"moe+first-routing-weight", "routing-weights-index-fixed",
               "A token's first weight serves all its experts",
               [](FaultyLaunch& l) { l.defect = {.site = device::weight_choice, .times = 0}; }},
              {"moe+dropped-last-expert", "dropped-tail",
               "A token's last expert is left out of the sum",
               [](FaultyLaunch& l) { l.defect = {.site = device::summed_choices, .plus = -1}; }},
              {"moe+swapped-gate-and-up", "swapped-inputs",
               "The product with w_up is the one activated",
               [](FaultyLaunch& l) { l.swap("w_gate", "w_up"); }},
          }};
}

}  // namespace ulpwise
