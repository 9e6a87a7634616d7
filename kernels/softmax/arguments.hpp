#pragma once

#include "kernels/rows.hpp"

namespace ulpwise::device {

constexpr int softmax_threads = 256;

struct SoftmaxArguments {
  Rows rows;
  View x, y, dy, dx, prior;
  float alpha, beta;
  bool log;
};

// For rows of up to 256 entries.
void launch_tile_softmax(const SoftmaxArguments& arguments, const Defect& defect, void* stream);
void launch_online_softmax(const SoftmaxArguments& arguments, int wave_size, const Defect& defect,
                           void* stream);
void launch_softmax_backward(const SoftmaxArguments& arguments, const Queue& queue);

}  // namespace ulpwise::device
