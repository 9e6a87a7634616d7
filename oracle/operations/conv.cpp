// Convolution, which in deep learning does not flip its filter. A filter joins an image to its
// features: place p of those meets place p * stride + tap * dilation - padding of the image. So
// there are three sums of products, each over two of the three tensors, and they serve both passes.
// In a plain convolution x is the image and y the features; in a transposed one, the reverse.
#include "oracle/definition.hpp"
#include "oracle/formula/library.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// Each has a key for each dimension, as in stride_h.
constexpr std::array window_keys{"stride", "padding", "dilation", "output_padding"};
constexpr std::string_view dimension_letters = "dhw";
// With extents of up to 2^40, no size then overflows.
constexpr std::int64_t widest_window_key = 1 << 20;

std::string key_along(std::string_view key, std::size_t letter) {
  return fmt::format("{}_{}", key, dimension_letters[letter]);
}

int spatial_rank(const Problem& problem) {
  const Shape &x = problem.tensor("x").shape(), &w = problem.tensor("w").shape();
  if (x.size() < 3 || x.size() > 5 || w.size() != x.size() ||
      element_count(x) * std::min<std::int64_t>(element_count(w), 1) == 0) {
    refuse("'x' has shape {} and 'w' {}, but both must have 3, 4 or 5 axes, none of them empty",
           shape_text(x), shape_text(w));
  }
  return static_cast<int>(x.size()) - 2;
}

class ConvFormula {
 public:
  explicit ConvFormula(const Problem& problem)
      : problem_(problem),
        f_(problem),
        rank_(spatial_rank(problem)),
        channel_(problem.text("layout") == "nhwc" ? rank_ + 1 : 1),
        groups_(problem.integer("groups")),
        transposed_(problem.flag("transposed")) {
    const Shape &x = problem.tensor("x").shape(), &w = problem.tensor("w").shape();
    const Shape y = result_shape(x, w);
    for (const char* name : {"y", "dy"}) {
      if (problem.has(name)) require_shape(problem, name, y, "by x, w and the keys");
    }
    const Axis batch = f_.axis("N", {x[0]});
    image_ = axes_of(batch, transposed_ ? y : x, transposed_ ? "output" : "input");
    features_ = axes_of(batch, transposed_ ? x : y, transposed_ ? "input" : "output");
    filter_ = axes_of(features_[channel_], w, "filter");
  }

  Formula forward() {
    const Value x = f_.input("x", of_x()), w = f_.input("w", filter_);
    Value y = (transposed_ ? image_from(x, w) : features_from(x, w)).named("product");
    if (problem_.has("bias")) {
      // cuDNN and MIOpen store the sum, and a second kernel adds the bias.
      const Type stored = widest_type(problem_, {"x", "y"});
      if (bytes_per_element(stored) > 1) y = y.held_in(stored);
      y = y + f_.input("bias", {of_y()[channel_]});
    }
    return f_.output("y", y, of_y());
  }

  Formula backward() {
    const Value x = f_.input("x", of_x()), w = f_.input("w", filter_), dy = f_.input("dy", of_y());
    f_.output("dx", transposed_ ? features_from(dy, w) : image_from(dy, w), of_x());
    f_.output("dw", transposed_ ? filter_from(dy, x) : filter_from(x, dy), filter_);
    const auto [terms, place] = run_over("places of dy", of_y(), channel_);
    return f_.output("dbias", sum(at(dy, of_y(), place, channel_), terms), {of_y()[channel_]});
  }

 private:
  // One entry for each axis of a tensor, in the layout's order.
  using Axes = std::vector<Axis>;
  using Place = std::vector<Value>;

  struct Dimension {
    int axis;
    double stride, padding, dilation;
  };

  Value features_from(const Value& image, const Value& w) {
    const auto [terms, tap] = run_over("channels and taps", filter_, 0);
    return dot(window_of(image, whole(features_), tap), at(w, filter_, tap, 0), terms);
  }

  Value filter_from(const Value& image, const Value& features) {
    const auto [terms, place] = run_over("batch and places", features_, channel_);
    return dot(window_of(image, place, whole(filter_)), at(features, features_, place, channel_),
               terms);
  }

  Value image_from(const Value& features, const Value& w) {
    const std::int64_t per_group = filter_[0].extent() / groups_;
    Shape extents = extents_of(filter_);
    extents[0] = per_group;
    extents[channel_] = 1;
    const Axis terms = f_.axis("filters and taps", {element_count(extents)});
    Place tap = split_up(position(terms), extents), place = whole(image_);
    const Value group = group_of(place[channel_], filter_[channel_].extent());
    tap[0] = tap[0] + group * static_cast<double>(per_group);
    tap[channel_] = place[channel_] - group * length(filter_[channel_]);
    place[channel_] = tap[0];
    Value is_met = 1;
    for (const auto& [i, stride, padding, dilation] : dimensions_) {
      const Value start = place[i] + padding - tap[i] * dilation, p = quotient(start, stride);
      place[i] = clamped(p, features_[i]);
      is_met = where(equal(p * stride, start).named("stride test"), is_met, 0);
      is_met = where(equal(place[i], p).named("edge test"), is_met, 0);
    }
    return dot(where(is_met, at(features, features_, place), 0), at(w, filter_, tap), terms);
  }

  // What that tap of the filter meets, for that place of the features.
  Value window_of(const Value& image, Place place, const Place& tap) const {
    const Value group = group_of(place[channel_], filter_[0].extent() / groups_);
    place[channel_] = group * length(filter_[channel_]) + tap[channel_];
    std::optional<Value> is_inside;
    for (const auto& [i, stride, padding, dilation] : dimensions_) {
      place[i] = place[i] * stride + tap[i] * dilation - padding;
      if (padding == 0) continue;
      const Value nearest = clamped(place[i], image_[i]);
      is_inside = where(equal(nearest, place[i]).named("padding"), is_inside.value_or(1), 0);
      place[i] = nearest;
    }
    const Value window = at(image, image_, place);
    return is_inside ? where(*is_inside, window, 0) : window;
  }

  // A constant for one group, so that all filters share their windows, as in a matrix product.
  Value group_of(const Value& channel, std::int64_t per_group) const {
    return groups_ == 1 ? 0 : quotient(channel, static_cast<double>(per_group));
  }

  static double length(const Axis& axis) { return static_cast<double>(axis.extent()); }
  static Value clamped(const Value& index, const Axis& axis) {
    return -maximum(-maximum(index, 0), 1 - length(axis));
  }

  static Shape extents_of(const Axes& axes) {
    Shape extents(axes.size());
    std::ranges::transform(axes, extents.begin(), &Axis::extent);
    return extents;
  }

  static Place whole(const Axes& axes) {
    Place place;
    for (const Axis& axis : axes) place.push_back(position(axis));
    return place;
  }

  static Place split_up(Value serial, const Shape& extents) {
    Place place(extents.size(), 0);
    for (std::size_t i = extents.size(); i-- > 0;) {
      if (extents[i] == 1) continue;
      const Value rest = quotient(serial, static_cast<double>(extents[i]));
      place[i] = serial - rest * static_cast<double>(extents[i]);
      serial = rest;
    }
    return place;
  }

  // One axis that runs over all of `axes` but the one that is kept.
  std::pair<Axis, Place> run_over(std::string name, const Axes& axes, int kept) {
    Shape extents = extents_of(axes);
    extents[kept] = 1;
    const Axis terms = f_.axis(std::move(name), {element_count(extents)});
    Place place = split_up(position(terms), extents);
    place[kept] = position(axes[kept]);
    return {terms, place};
  }

  static Value at(const Value& x, const Axes& axes, const Place& place, int kept = -1) {
    std::vector<std::pair<Axis, Value>> indices;
    for (int i = 0; i < std::ssize(axes); ++i) {
      if (i != kept) indices.emplace_back(axes[i], place[i]);
    }
    return gather(x, indices);
  }

  const Axes& of_x() const { return transposed_ ? features_ : image_; }
  const Axes& of_y() const { return transposed_ ? image_ : features_; }

  Axes axes_of(const Axis& first, const Shape& shape, std::string_view owner) {
    Axes axes{first};
    for (int i = 1, letter = 3 - rank_; i < std::ssize(shape); ++i) {
      const char name = i == channel_ ? 'C' : "DHW"[letter++];
      axes.push_back(f_.axis(fmt::format("{} {}", owner, name), {shape[i]}));
    }
    return axes;
  }

  std::int64_t window_key(std::string_view stem, int letter, std::int64_t least) const {
    const std::string key = key_along(stem, letter);
    const std::int64_t value = problem_.integer(key);
    if (value < least || value > widest_window_key)
      refuse("{} is {}, but must be from {} to 2^20", key, value, least);
    if (letter < 3 - rank_ && value != least)
      refuse("{} is {}, but 'x' has no such dimension", key, value);
    return value;
  }

  Shape result_shape(const Shape& x, const Shape& w) {
    if (groups_ < 1 || w[0] % groups_ != 0 ||
        (transposed_ ? x[channel_] != w[0] : x[channel_] != w[channel_] * groups_)) {
      refuse(
          "'w' has shape {}, which does not fit {} input channels in {} groups; the layout is {}",
          shape_text(w), x[channel_], groups_, problem_.text("layout"));
    }
    Shape y = x;
    y[channel_] = transposed_ ? w[channel_] * groups_ : w[0];
    for (int letter = 0; letter < 3; ++letter) {
      const std::int64_t stride = window_key("stride", letter, 1);
      const std::int64_t padding = window_key("padding", letter, 0);
      const std::int64_t dilation = window_key("dilation", letter, 1);
      const std::int64_t extra = window_key("output_padding", letter, 0);
      if (extra > 0 && !transposed_) refuse("output_padding needs transposed=true");
      if (letter < 3 - rank_) continue;
      const int i = letter - (3 - rank_) + (channel_ == 1 ? 2 : 1);
      const std::int64_t reach = dilation * (w[i] - 1) + 1 - 2 * padding;
      y[i] = transposed_ ? (x[i] - 1) * stride + reach + extra : (x[i] - reach + stride) / stride;
      if (y[i] < 1) refuse("the filter and the padding leave no output along axis {} of 'x'", i);
      dimensions_.push_back({.axis = i,
                             .stride = static_cast<double>(stride),
                             .padding = static_cast<double>(padding),
                             .dilation = static_cast<double>(dilation)});
    }
    return y;
  }

  const Problem& problem_;
  Formula f_;
  int rank_, channel_;  // How many dimensions there are, and which axis counts channels.
  std::int64_t groups_;
  bool transposed_;
  std::vector<Dimension> dimensions_;
  Axes image_, features_, filter_;
};

// A key for one dimension stands above the shorthand for all.
void expand_conv(Problem& problem, const Convention& /*convention*/) {
  const auto rank = static_cast<std::size_t>(spatial_rank(problem));
  for (const char* key : window_keys) {
    if (!problem.has(key)) continue;
    std::vector<std::string> values = split(problem.text(key), "xX,");
    if (values.size() == 1) values.assign(rank, std::string(values[0]));
    if (values.size() != rank)
      refuse("{} is {}, but must be one number, or {}", key, in_quotes(problem.text(key)), rank);
    for (std::size_t i = 0; i < rank; ++i) {
      const std::string own = key_along(key, 3 - rank + i);
      if (!problem.has(own)) problem.set(own, std::to_string(parse_integer(values[i], key)));
    }
    problem.erase(key);
  }
}

}  // namespace

Definition define_conv() {
  using enum Role;
  using enum KeyKind;
  return {{.name = "conv",
           .tensors = {{"x", input, "N,C and one to three dimensions, as in N,C,H,W"},
                       {"y", output, "N,K and as many dimensions"},
                       {"w", input, "K,C/groups and the filter's sizes; C,K/groups if transposed"},
                       {"bias", optional_input, "K"}},
           .keys = {{"stride", shorthand, "", "For all dimensions, or for each: 2x1"},
                    {"padding", shorthand, "", "Zeros on both sides; likewise"},
                    {"dilation", shorthand, "", "The step between taps; likewise"},
                    {"output_padding", shorthand, "", "Lengthens a transposed y; likewise"},
                    {"stride_d", integer, "1", "Along the depth"},
                    {"stride_h", integer, "1", "Along the height"},
                    {"stride_w", integer, "1", "Along the width, which is the last dimension"},
                    {"padding_d", integer, "0", "Along the depth"},
                    {"padding_h", integer, "0", "Along the height"},
                    {"padding_w", integer, "0", "Along the width"},
                    {"dilation_d", integer, "1", "Along the depth"},
                    {"dilation_h", integer, "1", "Along the height"},
                    {"dilation_w", integer, "1", "Along the width"},
                    {"output_padding_d", integer, "0", "Along the depth"},
                    {"output_padding_h", integer, "0", "Along the height"},
                    {"output_padding_w", integer, "0", "Along the width"},
                    {"groups", integer, "1", "Each has its own channels of x and of y"},
                    {"transposed", flag, "false", "y is what a convolution's dx would be"},
                    {"layout", choice, "nchw", "With nhwc, the second axis of x, w and y goes last",
                     "nchw nhwc"}},
           .expand = expand_conv},
          [](const Problem& problem) { return ConvFormula(problem).forward(); }};
}

Definition define_conv_backward() {
  Definition backward = backward_of(define_conv(), {"x", "w", "bias"});
  backward.formula = [](const Problem& problem) { return ConvFormula(problem).backward(); };
  return backward;
}

}  // namespace ulpwise
