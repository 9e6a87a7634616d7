#pragma once

#include "kernels/rows.hpp"

namespace ulpwise::device {

// Its axes are N,C,D,H,W, whatever the layout. A dimension that it lacks has size 1.
struct ConvTensor {
  View memory;
  Index size[5], stride[5];

  constexpr Index places() const { return size[2] * size[3] * size[4]; }
  constexpr Index count() const { return size[0] * size[1] * places(); }
};

// Place p of the features meets place p * stride + tap * dilation - padding of the image.
struct ConvArguments {
  ConvTensor image, features, filter;
  enum class Result { image, features, filter } result;  // The other two are read.
  View bias;
  Index stride[3], padding[3], dilation[3], groups;
};

constexpr Hook keep_taps_in_order = own_hook(0), zero_padding = own_hook(1),
               skip_between_strides = own_hook(2);

void launch_conv(const ConvArguments& arguments, const Queue& queue);
// The sum of each channel of `dy`.
void launch_channel_sums(const ConvTensor& dy, const View& sums, const Queue& queue);

}  // namespace ulpwise::device
