// Direct convolution: a lane sums the products of one element. Contract: the default; everything is
// fp32.
#include "kernels/conv/arguments.hpp"
#include "kernels/row_wave.hpp"

namespace ulpwise::device {
namespace {

constexpr Index elements_per_wave = 256;

// Indexed by offset.
ULPWISE_DEVICE Row flat(const View& view) { return {{1, 1, 1, 0}, view, 0}; }

struct Voxel {
  Index at[3];

  ULPWISE_DEVICE Voxel(const ConvTensor& t, Index serial)
      : at{serial / t.size[4] / t.size[3], serial / t.size[4] % t.size[3], serial % t.size[4]} {}

  ULPWISE_DEVICE Index offset(const ConvTensor& t, Index first, Index channel) const {
    return first * t.stride[0] + channel * t.stride[1] + at[0] * t.stride[2] + at[1] * t.stride[3] +
           at[2] * t.stride[4];
  }
};

// These two move `place` to the one that it meets through `tap`, and say whether there is one.
template <typename Hooks>
ULPWISE_DEVICE bool to_image(const ConvArguments& a, const Hooks& hooks, const Voxel& tap,
                             Voxel& place) {
  for (int i = 0; i < 3; ++i) {
    const Index last = a.image.size[2 + i] - 1;
    const Index step =
        hooks.does(keep_taps_in_order) ? tap.at[i] : a.filter.size[2 + i] - 1 - tap.at[i];
    const Index at = place.at[i] * a.stride[i] + step * a.dilation[i] - a.padding[i];
    place.at[i] = at < 0 ? 0 : at > last ? last : at;
    if (place.at[i] != at && hooks.does(zero_padding)) return false;
  }
  return true;
}

template <typename Hooks>
ULPWISE_DEVICE bool to_features(const ConvArguments& a, const Hooks& hooks, const Voxel& tap,
                                Voxel& place) {
  for (int i = 0; i < 3; ++i) {
    const Index start = place.at[i] + a.padding[i] - tap.at[i] * a.dilation[i];
    place.at[i] = start / a.stride[i];
    if (start < 0 || place.at[i] >= a.features.size[2 + i]) return false;
    if (start % a.stride[i] != 0 && hooks.does(skip_between_strides)) return false;
  }
  return true;
}

constexpr const ConvTensor& result_of(const ConvArguments& a) {
  if (a.result == ConvArguments::Result::filter) return a.filter;
  return a.result == ConvArguments::Result::image ? a.image : a.features;
}

struct Conv {
  template <typename Hooks>
  static ULPWISE_DEVICE float element(const ConvArguments& a, const Hooks& hooks, Index first,
                                      Index channel, const Voxel& own) {
    const Row image = flat(a.image.memory), features = flat(a.features.memory);
    const Row w = flat(a.filter.memory);
    const Index filters = a.filter.size[0] / a.groups, channels = a.filter.size[1];  // Of a group.
    float sum = 0;
    const auto add = [&](float x, float y) {
      sum = hooks.value(Hook::accumulator, fmaf(x, y, sum));
    };
    if (a.result == ConvArguments::Result::filter) {
      const Index c = first / filters * channels + channel;
      for (Index p = 0; p < hooks.index(Hook::length, a.features.places()); ++p) {
        const Voxel place(a.features, p);
        Voxel met = place;
        if (!to_image(a, hooks, own, met)) continue;
        for (Index n = 0; n < a.image.size[0]; ++n)
          add(image[met.offset(a.image, n, c)], features[place.offset(a.features, n, first)]);
      }
      return sum;
    }
    for (Index t = 0; t < a.filter.places(); ++t) {
      const Voxel tap(a.filter, t);
      Voxel met = own;
      if (a.result == ConvArguments::Result::features && to_image(a, hooks, tap, met)) {
        for (Index c = 0, start = channel / filters * channels; c < channels; ++c)
          add(image[met.offset(a.image, first, start + c)], w[tap.offset(a.filter, channel, c)]);
      } else if (a.result == ConvArguments::Result::image && to_features(a, hooks, tap, met)) {
        for (Index start = channel / channels * filters, k = start; k < start + filters; ++k) {
          add(features[met.offset(a.features, first, k)],
              w[tap.offset(a.filter, k, channel % channels)]);
        }
      }
    }
    return sum + flat(a.bias)[channel];
  }

  template <typename Hooks>
  static ULPWISE_DEVICE void run(const ConvArguments& a, const Hooks& hooks, Index row) {
    const ConvTensor& out = result_of(a);
    for_each_column(elements_per_wave, [&](Index j) {
      const Index serial = row * elements_per_wave + j, plane = serial / out.places();
      if (serial >= out.count()) return;
      const Index first = plane / out.size[1], channel = plane % out.size[1];
      const Voxel own(out, serial % out.places());
      const float value = hooks.value(Hook::output, element(a, hooks, first, channel, own));
      flat(out.memory).put(own.offset(out, first, channel), value);
    });
  }
};

struct ChannelSums {
  ConvTensor dy;
  View sums;

  template <typename Hooks>
  static ULPWISE_DEVICE void run(const ChannelSums& a, const Hooks& hooks, Index channel) {
    const Index places = a.dy.places();
    const float sum = sum_along(a.dy.size[0] * places, hooks, [&](Index j) {
      return flat(a.dy.memory)[Voxel(a.dy, j % places).offset(a.dy, j / places, channel)];
    });
    if (lane_index() == 0) flat(a.sums).put(channel, sum);
  }
};

}  // namespace

void launch_conv(const ConvArguments& arguments, const Queue& queue) {
  launch_rows<Conv>(arguments, steps_in(result_of(arguments).count(), elements_per_wave), queue);
}

void launch_channel_sums(const ConvTensor& dy, const View& sums, const Queue& queue) {
  launch_rows<ChannelSums>(ChannelSums{dy, sums}, dy.size[1], queue);
}

}  // namespace ulpwise::device
