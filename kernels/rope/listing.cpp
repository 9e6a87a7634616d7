#include "kernels/faults/fault.hpp"
#include "kernels/rope/arguments.hpp"

namespace ulpwise {
namespace {

void swap_pairing(FaultyLaunch& l) {
  l.problem.set("pairs", l.problem.text("pairs") == "halves" ? "adjacent" : "halves");
}

void round_angles(FaultyLaunch& l) { l.round_to_16_bits(device::pair_angle); }
void skip_the_rest(FaultyLaunch& l) { l.skip(device::copy_the_rest); }

void spread_frequencies_over_head(FaultyLaunch& l) {
  if (!l.problem.has("rotary_dim")) return;
  const device::Index rest = l.problem.tensor("x").shape().back() - l.problem.integer("rotary_dim");
  l.defect = {.site = device::frequency_steps, .plus = rest / 2};
}

}  // namespace

Listing rope_listing() {
  return {{{"rope", "rope", "From tables, or with angles in fp32"},
           {"rope-backward", "rope-backward", "The same"}},
          {
              {"rope+other-pairing", "wrong-pairs", "Adjacent pairs are served for halves, or back",
               swap_pairing},
              {"rope+16-bit-angles", "bf16-angle fp16-angle", "The angles are rounded to 16 bits",
               round_angles},
              {"rope+16-bit-frequencies", "bf16-frequency fp16-frequency",
               "The frequencies are rounded to 16 bits",
               [](FaultyLaunch& l) { l.round_to_16_bits(device::pair_frequency); }},
              {"rope+16-bit-tables", "bf16-sine bf16-cosine", "fp32 tables are rounded to 16 bits",
               [](FaultyLaunch& l) { l.round_to_16_bits(device::table_entry); }},
              {"rope+narrow-positions", "positions-index-wrapped index-wrapped",
               "A position wraps at 16 bits",
               [](FaultyLaunch& l) {
                 l.defect = {.site = device::token_position, .modulus = 1 << 16};
               }},
              {"rope+ignored-positions", "ignored-positions", "Tokens are counted from 0",
               [](FaultyLaunch& l) { l.problem.erase("positions"); }},
              {"rope+whole-head-frequencies", "wrong-pair-count",
               "A partial rotation takes its frequencies from the head's size",
               spread_frequencies_over_head},
              {"rope+unwritten-rest", "never-written", "A partial rotation does not copy the rest",
               skip_the_rest},
              {"rope-backward+forward-angle", "sine-sign", "The gradient is turned forward",
               [](FaultyLaunch& l) { l.skip(device::turn_back); }},
              {"rope-backward+other-pairing", "wrong-pairs",
               "Adjacent pairs are served for halves, or back", swap_pairing},
              {"rope-backward+16-bit-angles", "bf16-angle fp16-angle",
               "The angles are rounded to 16 bits", round_angles},
              {"rope-backward+unwritten-rest", "never-written",
               "A partial rotation does not copy the rest", skip_the_rest},
          }};
}

}  // namespace ulpwise
