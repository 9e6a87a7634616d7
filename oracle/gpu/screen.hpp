// Computes every element's value and floor on a GPU, and sums up each line's element tests. The
// lines are those that the CPU judges by.
#pragma once

#include <optional>

#include "oracle/formula/result_groups.hpp"
#include "oracle/gpu/tile.hpp"

namespace ulpwise::gpu {

// How one output's lines are numbered.
class Lines {
 public:
  Lines(const engine::Program& program, const engine::ResultGroup& group,
        const engine::Result& result, std::int64_t width);

  std::string_view output() const { return result_.name; }
  bool is_logarithm() const { return result_.is_logarithm; }
  std::int64_t count() const { return count_; }
  std::int64_t length_of(std::int64_t number) const {
    return std::min(width_, columns_ - number % parts_ * width_);
  }
  // With its key, and no care.
  Line line(std::int64_t number) const;
  std::int64_t number_of(std::int64_t first) const;

 private:
  friend class ScreenOnGpu;

  const engine::Program& program_;
  const engine::Result &result_, &keyed_;  // The second is the first of its group.
  Order rows_;
  int column_ = -1;
  std::int64_t columns_ = 1, width_ = 1, parts_ = 1, count_ = 1;
  PerAxis strides_{};  // Of the rows' axes, in lines.
};

// One kernel's outputs, as a GPU found them: for each of lines(), a LineSummary of each line.
using Summaries = std::vector<Tensor>;
LineSummary summary_in(const Tensor& summaries, std::int64_t number);

class ScreenOnGpu {
 public:
  // With `keeps`, values and floors stay for later runs, if there is room. Throws Unfit.
  ScreenOnGpu(std::shared_ptr<Gpu> gpu, const Formula& formula, const Contract& contract,
              bool keeps);

  const std::vector<Lines>& lines() const { return lines_; }
  // They may then exceed a budget by chance.
  bool has_sampled_floors() const { return program_.samples(); }
  Gpu& gpu() const { return *whole_.gpu; }
  // `tell` is called between tiles, with those done and planned, and may throw. Throws Unfit.
  using Tell = std::function<void(std::int64_t, std::int64_t)>;
  std::vector<Summaries> run(std::span<const Tensors> answers, const Tell& tell);

 private:
  struct Estimates {
    std::size_t output;
    Box box;
    Strided value, floor;
  };
  using Use = std::function<void(const Estimates&)>;

  void keep_what_is_summed_across(const engine::Plan& plan, const Tell& tell);
  void for_each_tile(const engine::Plan& plan, const Tell& tell,
                     const std::function<void(Tile&, const Box&)>& visit);
  void estimate(const Tell& tell, const Use& use);
  void screen(const Estimates& estimates, const Tensor& got, std::byte* summaries) const;

  engine::Program program_;
  Whole whole_;
  PerAxis grain_{};
  std::vector<engine::ResultGroup> groups_;
  std::vector<Lines> lines_;
  bool keeps_;
  double tile_bytes_ = 0;
  std::vector<Estimates> kept_;
};

}  // namespace ulpwise::gpu
