#include "oracle/gemm/stretches.hpp"

#include <fmt/ranges.h>

#include "oracle/gemm/arguments.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t tile = 16, sampled_rows = 4;
constexpr std::size_t most_stretches = 12;
constexpr std::int64_t deepest = 1 << 17;

struct Guess {
  std::vector<Range> stretches;
  int times = 0;
  double miss = infinity;
};

class Neighbours {
 public:
  explicit Neighbours(const Symptoms& symptoms)
      : arguments_(symptoms.problem), is_e_(symptoms.output == "e") {
    const Cell worst = arguments_.cell_of(symptoms.index);
    if (arguments_.k > deepest) return;
    const Range rows = Range::piece(worst.row / sampled_rows, sampled_rows, arguments_.m);
    const Range columns = Range::piece(worst.column / tile, tile, arguments_.n);
    for (Cell at{worst.batch, rows.first}; at.row < rows.end(); ++at.row) {
      const std::vector<double> a = arguments_.a(at.batch).whole_line(at.row);
      for (at.column = columns.first; at.column < columns.end(); ++at.column) {
        const std::vector<double> b = arguments_.b(at.batch).whole_line(at.column);
        const double factor = arguments_.alpha * load_cell(arguments_.a_scale, at, 1) *
                              load_cell(arguments_.b_scale, at, 1);
        Element element{.got = symptoms.problem.tensor(symptoms.output).at(arguments_.index_of(at)),
                        .e = load_cell(arguments_.e, at, 0)};
        for (std::size_t k = 0; k < a.size(); ++k)
          element.running.push_back(element.running.back() + factor * a[k] * b[k]);
        element.t = element.running.back() + load_cell(arguments_.bias, at, 0) +
                    arguments_.beta * arguments_.c_scale * load_cell(arguments_.c, at, 0);
        elements_.push_back(std::move(element));
      }
    }
  }

  std::int64_t depth() const {
    return elements_.empty() ? 0 : std::ssize(elements_[0].running) - 1;
  }

  Guess tried(std::vector<Range> stretches, int times) const {
    double miss = 0;
    for (const Element& element : elements_) {
      double t = element.t;
      for (const Range& stretch : stretches)
        t += (times - 1) * (element.running[stretch.end()] - element.running[stretch.first]);
      const double output =
          is_e_ ? t * arguments_.e_scale
                : arguments_.activation.value({t}, element.e).value * arguments_.d_scale;
      miss += (output - element.got) * (output - element.got);
    }
    return {std::move(stretches), times, std::isnan(miss) ? infinity : miss};
  }

  // Adds the stretch that helps most, for as long as one helps.
  Guess greedy(std::int64_t length, int times) const {
    Guess best = tried({}, times);
    for (std::size_t count = 0; count < most_stretches && best.stretches.size() == count; ++count) {
      const std::vector<Range> chosen = best.stretches;
      for (std::int64_t index = 0; index * length < depth(); ++index) {
        if (std::any_of(chosen.begin(), chosen.end(),
                        [&](Range each) { return each.first == index * length; }))
          continue;
        std::vector<Range> more = chosen;
        more.push_back(Range::piece(index, length, depth()));
        if (Guess guess = tried(std::move(more), times); guess.miss < best.miss)
          best = std::move(guess);
      }
    }
    return best;
  }

 private:
  struct Element {
    double got = 0, e = 0, t = 0;
    std::vector<double> running{0};
  };

  GemmArguments arguments_;
  bool is_e_;
  std::vector<Element> elements_;
};

void scale_stretches(Problem& problem, const Guess& guess) {
  const Tensor a = problem.tensor("a").clone();
  const std::int64_t inner = problem.flag("trans_a") ? a.shape().back() : 1;
  const std::int64_t depth = a.shape().end()[problem.flag("trans_a") ? -2 : -1];
  for (std::int64_t first = 0; first < a.size(); first += depth * inner) {
    for (const Range& stretch : guess.stretches) {
      for (std::int64_t i = first + stretch.first * inner; i < first + stretch.end() * inner; ++i)
        a.set(i, a.at(i) * guess.times);
    }
  }
  problem.set("a", a);
}

}  // namespace

void add_stretches_of_k(std::vector<Rival>& rivals, const Symptoms& symptoms) {
  const Neighbours neighbours(symptoms);
  const std::int64_t depth = neighbours.depth();
  if (depth == 0) return;
  Guess best = neighbours.tried({{depth - 1, 1}}, 0);
  const auto consider = [&](Guess guess) {
    if (guess.miss < best.miss && !guess.stretches.empty()) best = std::move(guess);
  };
  for (std::int64_t length = 256; length >= 8; length /= 2) {
    consider(neighbours.tried({Range::between(depth & -length, depth)}, 0));
    for (const int times : {0, 2}) {
      if (depth / length <= 256) consider(neighbours.greedy(length, times));
    }
  }
  if (!(best.miss < neighbours.tried({}, 0).miss / 4)) return;

  std::sort(best.stretches.begin(), best.stretches.end(),
            [](Range left, Range right) { return left.first < right.first; });
  std::vector<std::string> places;
  for (const Range& stretch : best.stretches)
    places.push_back(fmt::format("{} to {}", stretch.first, stretch.end() - 1));
  const bool tail =
      places.size() == 1 && best.stretches[0].end() == depth && best.stretches[0].count % 16 != 0;
  rivals.push_back({best.times == 2 ? "doubled-iteration"
                    : tail          ? "dropped-tail"
                                    : "dropped-iteration",
                    fmt::format("k = {} being {}", fmt::join(places, " and "),
                                best.times == 2 ? "added twice" : "left out"),
                    [best](Problem& other) { scale_stretches(other, best); },
                    Rival::Reach::nearby});
}

}  // namespace ulpwise
