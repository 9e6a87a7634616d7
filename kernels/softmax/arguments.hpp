#pragma once

#include "kernels/device/view.hpp"
#include "kernels/hooks.hpp"

namespace ulpwise::device {

constexpr int softmax_threads = 256;

struct SoftmaxArguments {
  // Three axes that count the rows, and then the one along a row.
  View x, y, prior;
  Index middle_rows, inner_rows, rows, length;
  float alpha, beta;
  bool log;

  constexpr Index offset(const View& view, Index row, Index column) const {
    return view.offset(row / inner_rows / middle_rows, row / inner_rows % middle_rows,
                       row % inner_rows, column);
  }
};

// For rows of up to 256 entries.
void launch_tile_softmax(const SoftmaxArguments& arguments, const Defect& defect, void* stream);
void launch_online_softmax(const SoftmaxArguments& arguments, int wave_size, const Defect& defect,
                           void* stream);

}  // namespace ulpwise::device
