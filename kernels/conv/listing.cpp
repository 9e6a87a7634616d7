#include "kernels/conv/arguments.hpp"
#include "kernels/faults/fault.hpp"

namespace ulpwise {

Listing conv_listing() {
  return {{{"conv", "conv", "Direct, a lane for each element, in fp32"},
           {"conv-backward", "conv-backward", "The same"}},
          {
              {"conv+flipped-filter", "w-index-order", "The filter is flipped, as in a textbook",
               [](FaultyLaunch& l) { l.skip(device::keep_taps_in_order); }},
              {"conv+clamped-padding", "padding-missing", "The padding repeats the image's edge",
               [](FaultyLaunch& l) { l.skip(device::zero_padding); }},
              {"conv+bf16-accumulator", "bf16-accumulator", "The running sum is held in bf16",
               [](FaultyLaunch& l) { l.round(Hook::accumulator, Type::bf16); }},
              {"conv+truncated-output", "truncated-output", "y is rounded toward zero",
               [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("y")); }},
              {"conv-backward+between-strides", "stride-test-missing",
               "dx takes taps that fall between two strides",
               [](FaultyLaunch& l) { l.skip(device::skip_between_strides); }},
              {"conv-backward+dropped-tail", "dropped-tail dy-missing",
               "dw lacks the places past the last whole 8",
               [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .step = 8}; }},
          }};
}

}  // namespace ulpwise
