// Launches a kernel and evaluates its formula on changed inputs, within an allowance of work.
#pragma once

#include "sweeps/probing/places.hpp"
#include "sweeps/probing/probing.hpp"
#include "sweeps/probing/work.hpp"

namespace ulpwise::probing {

using Numbers = std::vector<double>;

// One output in one launch. `exact` is NaN where kernels may differ.
struct Sight {
  Numbers got, exact;
};
using Sights = std::map<std::string, Sight>;

// What the kernel's and the formula's output do between two launches. NaN where that is unknown.
struct Movement {
  double got = 0, exact = 0;
  double noise = 0;  // What rounding may add to `got`.
};
using Response = std::vector<Movement>;

// The allowance is used up, or a launch was refused.
struct Stopped : std::exception {};

// Kernels and references may need their inputs' signs, ranges and zeros. So these take values from
// elsewhere in the tensor, and leave zeros, infinities, NaN and a mask's huge numbers alone.
bool is_changeable(double value);
// Each from the quarter of the values that lies furthest from it. A constant is halved.
Tensor far_from(const Tensor& tensor);
Tensor redrawn(const Tensor& tensor);
Tensor made_uniform(const Tensor& tensor);
// Each moves towards a far one, by up to that share of the way and two units in its last place.
Tensors nudged(const Tensors& inputs, double share);
constexpr double past_8_bits = 0.125;
// A row-major copy, with each changeable value replaced.
Tensor mapped(const Tensor& tensor, const std::function<double(double, std::int64_t)>& change);
// A copy, with the other's values in those places.
Tensor spliced(const Tensor& tensor, const Elements& places, const Tensor& other);

class Prober {
 public:
  // Throws Stopped, as all that launch do.
  Prober(const Probed& probed, Contract contract);

  // While it lasts, only that share of the remaining work may be done.
  class Share {
   public:
    Share(Prober& prober, double share) : prober_(prober), kept_((1 - share) * prober.left_) {
      prober_.left_ -= kept_;
    }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { prober_.left_ += kept_; }

   private:
    Prober& prober_;
    double kept_;
  };

  const Tensors& inputs() const { return probed_.inputs; }
  // Of the tensors, and then of the scalars.
  std::vector<std::string> names() const;
  const Sights& base() const { return base_; }
  const Contract& contract() const { return contract_; }
  const Shape& shape_of(const std::string& output) const {
    return base_problem_.tensor(output).shape();
  }
  std::string text_of(const Slab& slab) const;

  Problem launch(const Tensors& changed, const Keys& scalars = {});
  // Without the formula, `exact` is all NaN.
  Sights look(const Problem& problem, bool with_formula = true);
  // How far each element of a sound kernel's output may be off, with its final rounding.
  std::map<std::string, Numbers> limits(const Problem& problem, const Sights& sights);
  bool passes(const Tensors& changed);

  // Of the output to far values in the slab.
  Response response(const Slab& slab, const std::string& output, bool with_formula = true);
  Response response(const std::string& input, const Elements& places, const std::string& output);
  Response response_to(const Tensors& changed, const std::string& output);
  // The same, where all the inputs have first been redrawn.
  Response fresh_response(const Slab& slab, const std::string& output);
  // Of the first launch: its got and exact values, as if they had moved from zero.
  Response errors(const std::string& output);

 private:
  void spend(double work);
  const Tensor& far(const std::string& input);
  Sights sights_with(const Slab& slab, Tensors changed, bool with_formula);
  Response between(const Sight& before, const Sight& after, const std::string& output);

  const Probed& probed_;
  Contract contract_;
  Work work_;
  double left_ = 0;
  Problem base_problem_;
  std::vector<std::string> outputs_;
  Tensors far_;
  Sights base_, fresh_;
  std::map<std::string, Numbers> noise_;
  std::map<std::pair<Slab, bool>, Sights> seen_;
};

}  // namespace ulpwise::probing
