#include "sweeps/search/sizes.hpp"

#include "cases/example/example.hpp"
#include "cases/inputs/aimed.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t first_reach = 320, growth = 4;
constexpr std::int64_t roomy_other = 16;  // Such as a top-k of 8 needs.

constexpr std::size_t most_starts = 5;

// The likeliest come first, since on a GPU each may cost a compilation. Powers of two alternate
// with sizes a quarter above every second one, which a kernel that needs multiples takes too.
constexpr std::array first_sizes{128, 80, 64, 320, 256, 1280, 32, 5120};
constexpr std::array sizes_of_other_starts{128, 256, 64, 129, 1280};
// Past one tile of 256, and one of 128.
constexpr std::int64_t corner_size = 261, corner_partner = 135;

std::vector<int> later_sizes() {
  std::vector<int> sizes{512,  20480, 1024, 81920, 32769, 16,    327680, 2048, 1310720,
                         4096, 8,     8192, 4,     2,     16384, 32768,  65536};
  for (int power = 4; power <= 16384; power *= 2) sizes.push_back(power + 1);
  sizes.push_back(65537);
  for (int power = 4; power <= 4096; power *= 2) sizes.push_back(power - 1);
  return sizes;
}

bool takes_other_path(const Case& one, const Case& other) {
  return std::ranges::any_of(one.vocabulary().keys, [&](const KeyEntry& key) {
    return (key.kind == KeyKind::flag || key.kind == KeyKind::integer) && one.has(key.name) &&
           other.has(key.name) && one.text(key.name) != other.text(key.name);
  });
}

}  // namespace

// An example states no work, and may have outputs that it does not list: the product of its sizes
// stands for both.
double elements_in(const Case& test_case) {
  double work = test_case.recipe().work(test_case), elements = 0;
  if (const Example* example = test_case.recipe().example) {
    work = 1;
    for (const FreeSize& size : example->sizes) work *= test_case.number(size.name);
  }
  for (const auto& [name, tensor] : Tensors(outline(test_case).problem.tensors()))
    elements += static_cast<double>(tensor.size());
  return elements + work / 50;
}

std::optional<Job> guess_from(const Job& job, const Keys& changes) try {
  const Keys keys = overlay(job.given, changes);
  Job guess{job.test_case.with_keys(keys), job.terms, keys};
  guess.terms.name = "search";
  guess.terms.is_named = false;
  guess.terms.is_speculative = true;
  guess.terms.expect = "anything";
  return is_within_bounds(guess.test_case) ? std::optional(guess) : std::nullopt;
} catch (const BadInput&) {
  return std::nullopt;
}

std::int64_t SizeSlot::in(const Job& job) const {
  return parse_sizes(job.test_case.text(key), key)[place];
}

std::optional<Job> SizeSlot::set(const Job& job, std::int64_t size) const {
  std::vector<std::int64_t> sizes = parse_sizes(job.test_case.text(key), key);
  sizes[place] = std::max<std::int64_t>(size / step, 1) * step;
  return guess_from(job, {{key, sizes_text(sizes)}});
}

std::vector<SizeSlot> size_slots(const Job& job, const std::set<std::string>& given) {
  std::vector<SizeSlot> slots;
  const Recipe& recipe = job.test_case.recipe();
  for (const CaseKey& key : recipe.keys) {
    const std::string name(key.name);
    if (given.contains(name) || !job.test_case.has(name)) continue;
    if (is_size(key)) {
      const Example* example = recipe.example;
      slots.push_back(
          {name, 0, example ? std::ranges::find(example->sizes, name, &FreeSize::name)->step : 1});
    } else if ((name == "shape" || name == "image") && job.given.contains(name)) {
      for (std::size_t place = parse_sizes(job.test_case.text(name), name).size(); place-- > 0;)
        slots.push_back({name, place});
    }
  }
  return slots;
}

SizeLadder::SizeLadder(const std::vector<Job>& starts, const std::set<std::string>& given,
                       double case_seconds)
    : varies_inputs_(!given.contains("inputs")), case_seconds_(case_seconds) {
  for (const SizeSlot& slot : size_slots(starts[0], given)) climbs_.push_back({slot, first_reach});
  for (Job start : starts) {
    const auto differs = [&](const Job& job) {
      return takes_other_path(job.test_case, start.test_case);
    };
    if (starts_.size() == most_starts || !std::ranges::all_of(starts_, differs) ||
        size_slots(start, given) != size_slots(starts[0], given))
      continue;
    // An example's own values would repeat, and hide a wrong offset.
    for (const auto& [key, value] : Keys{{"inputs", "normal"}, {"indices", "random"}}) {
      if (!given.contains(key)) start = guess_from(start, {{key, value}}).value_or(start);
    }
    starts_.push_back(std::move(start));
  }
  const auto add = [&](std::size_t start, std::span<const int> sizes) {
    for (const int size : sizes) {
      for (std::size_t i = 0; i < climbs_.size(); ++i) rungs_.push_back({start, i, size});
    }
  };
  add(0, first_sizes);
  for (std::size_t i = 0; i < climbs_.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j)
      rungs_.push_back({.start = 0, .climb = i, .size = corner_size, .partner = j});
  }
  for (std::size_t start = 1; start < starts_.size(); ++start) add(start, sizes_of_other_starts);
  add(0, later_sizes());
  // A path for a long, ragged size is often taken only where the other sizes fill a tile.
  for (Rung& rung : rungs_) {
    if (rung.size > 1024 && rung.size % 4 == 1) rung.least_other = roomy_other;
  }
}

std::optional<Job> SizeLadder::job_at(const Rung& rung) const {
  std::optional<Job> job = climbs_[rung.climb].slot.set(starts_[rung.start], rung.size);
  if (job && rung.partner) job = climbs_[*rung.partner].slot.set(*job, corner_partner);
  if (job && rung.is_retried && varies_inputs_)
    job = guess_from(*job, {{"inputs", "positive"}}).value_or(*job);
  for (bool has_shrunk = job.has_value(); has_shrunk;) {
    has_shrunk = false;
    for (std::size_t i = 0; i < climbs_.size(); ++i) {
      const Climb& other = climbs_[i];
      const std::int64_t size = other.slot.in(*job);
      if (i == rung.climb || i == rung.partner || size < 2 * rung.least_other ||
          elements_in(job->test_case) <= small_case)
        continue;
      job = other.slot.set(*job, size / 2).value_or(*job);
      has_shrunk = has_shrunk || other.slot.in(*job) < size;
    }
  }
  return job && elements_in(job->test_case) <= 3 * large_case ? job : std::nullopt;
}

std::optional<Job> SizeLadder::next() {
  for (; !rungs_.empty(); rungs_.pop_front()) {
    const Rung& rung = rungs_.front();
    std::int64_t& reach = climbs_[rung.climb].reach;
    if (rung.size > reach) continue;
    if (auto job = job_at(rung)) return job;
    if (rung.size == reach && reach < climbs_[rung.climb].slot.in(starts_[0])) reach *= growth;
  }
  return std::nullopt;
}

void SizeLadder::follow(const Trial& trial, double seconds) {
  Rung& rung = rungs_.front();
  Climb& climb = climbs_[rung.climb];
  const Outcome outcome = trial.findings.outcome();
  if ((trial.is_undefined || outcome == Outcome::declined) && rung.least_other < roomy_other) {
    rung.least_other = roomy_other;
    return;
  }
  // A long sum of both signs is small beside its budget, and one of positive terms is not.
  const bool shows_little = outcome == Outcome::inconclusive && !trial.findings.outputs.empty();
  if (shows_little && varies_inputs_ && !std::exchange(rung.is_retried, true)) return;
  if (rung.size == climb.reach && rung.start == 0) {
    // Time grows with the size, or with its square as in attention.
    const double factor = std::clamp<double>(climb.seconds > 0 ? seconds / climb.seconds : 0,
                                             growth, growth * growth);
    if (seconds * factor < case_seconds_) {
      climb = {climb.slot, growth * rung.size, seconds};
    } else if (seconds < case_seconds_ && !std::exchange(rung.is_retried, true)) {
      return;  // It may have waited for a compiler.
    }
  }
  rungs_.pop_front();
}

}  // namespace ulpwise
