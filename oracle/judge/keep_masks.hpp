// Whether the masks that a kernel's dropout draws are fair and independent.
#pragma once

#include <string>
#include <ulpwise/tensor.hpp>
#include <vector>

namespace ulpwise {

struct MaskFindings {
  double share_kept = 0;
  std::vector<std::string> faults, notes;
};

// The masks of two calls in a row, and the keys that are visible without dropout: B,Hq,Sq,Skv.
MaskFindings judge_keep_masks(const Tensor& keep, const Tensor& keep_later, const Tensor& visible,
                              double dropout);

}  // namespace ulpwise
