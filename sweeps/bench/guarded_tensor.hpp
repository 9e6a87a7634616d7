#pragma once

#include "sweeps/bench/guarded_span.hpp"
#include "sweeps/bench/pieces.hpp"

namespace ulpwise {

// A tensor in the target's memory, with poison in its gaps.
class GuardedTensor {
 public:
  // `model` gives the type and the shape. poison() or put() must follow. Throws NoRoom.
  GuardedTensor(Target& target, const std::string& name, const Tensor& model,
                const Placement& placement, Guarding guarding, bool is_output);

  void poison();
  // Generates the values on the target if there is a generator and a way to launch it.
  void put(const Tensor& values, const std::optional<Generator>& generator,
           const std::function<LaunchGenerator>& launch);

  bool is_output() const { return is_output_; }
  Tensor on_target() const { return placed_; }
  Region region() const { return span_.region(); }
  // Adds the writes that were not to an output's elements.
  void inspect(std::vector<Cause>& trespasses);
  // As they are now, row-major.
  Tensor elements() const;

 private:
  using Image = std::vector<std::byte>;

  void generate_on_target();
  bool differs_from_generated() const;
  void draw(const Piece& piece, Image& image) const;
  void download(const Piece& piece, Image& image) const;
  Tensor view_of(const Image& image, const Piece& piece) const;

  Target* target_;
  bool is_output_;
  std::uint8_t poison_;
  GuardedSpan span_;
  Tensor placed_;
  // What was put there: `generator_` if it is set, or else `values_`.
  std::optional<Tensor> values_;
  std::optional<Generator> generator_;
  std::function<LaunchGenerator> launch_;
};

}  // namespace ulpwise
