#include "sweeps/search/proposer.hpp"

#include "cases/example/example.hpp"
#include "cases/inputs/aimed.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::size_t most_followed = 12;
constexpr std::int64_t first_ceiling = 259;

// Powers of two, at which kernels have paths of their own, come twice.
Sizes telling_sizes() {
  Sizes sizes{1,  1,   2,   3,   5,   6,   7,   12,  24,   40,   48,   80,
              96, 100, 160, 192, 200, 320, 384, 768, 1000, 1536, 3072, 5120};
  for (std::int64_t power = 4; power <= 8192; power *= 2) {
    sizes.insert(sizes.end(), {power, power + 1});
    if (power >= 16 && power <= 1024) sizes.insert(sizes.end(), {power, power - 1});
  }
  return sizes;
}

// The search draws these itself, or must not cross them.
bool is_drawn_apart(std::string_view key) {
  return std::ranges::count(split("op seed magnitude offset aim after inputs indices", " "), key) >
         0;
}

}  // namespace

Proposer::Proposer(std::vector<Job> starts, std::set<std::string> given, bool finite,
                   std::uint64_t seed)
    : starts_(std::move(starts)), given_(std::move(given)), aims_(aim_names()), draws_(seed) {
  if (finite) std::erase(aims_, non_finite_aim);
  if (!is_free("aim")) aims_.clear();
  for (const Job& job : starts_) {
    for (const auto& [key, value] : job.given) {
      // The exceptions in `inputs` mean something only beside the rest of their case.
      if (key != "inputs" || value.find(':') == value.npos || !is_free(key))
        seen_[key].insert(value);
    }
  }
  if (is_free("inputs")) {
    seen_["inputs"].insert(
        {"normal", "uniform", "positive", "heavy-tailed", "integers", "repeated"});
    if (starts_[0].test_case.recipe().example != nullptr) seen_["inputs"].emplace(example_name);
  }
}

std::int64_t Proposer::next_size(const SizeSlot& slot) {
  Sizes& deck = decks_[slot.key];
  if (deck.empty()) deck = telling_sizes();
  std::swap(deck[draws_.below(std::ssize(deck))], deck.back());
  const std::int64_t ceiling = ceilings_.try_emplace(slot.key, first_ceiling).first->second;
  const std::int64_t size = draws_.chance(0.1) ? 1 + draws_.below(300) : deck.back();
  if (size == deck.back() && (size <= ceiling || draws_.chance(0.5))) deck.pop_back();
  const auto [low, high] = bounds_of(starts_[0].test_case, slot.key);
  return std::llround(std::clamp(static_cast<double>(std::min(size, ceiling)), low, high));
}

// One size is sure to take its turn, and the others make room for it.
std::optional<Job> Proposer::resized(Job job) {
  std::vector<SizeSlot> slots = size_slots(job, given_);
  if (slots.empty()) return job;
  const double before = elements_in(job.test_case);
  const auto size_at = [&](const SizeSlot& slot) { return slot.in(job); };
  const auto set = [&](const SizeSlot& slot, std::int64_t size) {
    job = slot.set(job, size).value_or(job);
  };
  std::swap(slots[draws_.below(std::ssize(slots))], slots.back());
  for (const SizeSlot& slot : slots) {
    if (&slot == &slots.back() || draws_.chance(0.5)) set(slot, next_size(slot));
  }
  // Kernels take a square for its transpose, and have a path for a k that takes the whole row.
  if (std::vector<SizeSlot> numbers = slots; draws_.chance(0.15)) {
    for (const KeyEntry& entry : job.test_case.vocabulary().keys) {
      const std::string key(entry.name);
      if (entry.kind == KeyKind::integer && is_free(key) && job.test_case.has(key) &&
          job.test_case.integer(key) > 0)
        numbers.push_back({key});
    }
    set(draws_.one_of(numbers), size_at(slots.back()));
  }
  slots.pop_back();
  const double most = std::clamp(3 * largest_quick_, 2 * small_case,
                                 followed_ < 50    ? 2 * small_case
                                 : followed_ < 500 ? middling_case
                                                   : large_case);
  const double room = std::min(draws_.chance(0.8)   ? small_case
                               : draws_.chance(0.9) ? middling_case
                                                    : large_case,
                               most);
  for (int tries = 0; tries < 24 && !slots.empty() && elements_in(job.test_case) > room; ++tries) {
    const SizeSlot& slot = tries % 3 == 2 ? slots[draws_.below(std::ssize(slots))]
                                          : *std::ranges::max_element(slots, {}, size_at);
    const std::int64_t steps = size_at(slot) / slot.step;
    // One row shows too little.
    if (steps > 3) set(slot, std::max<std::int64_t>(steps / 2 + draws_.below(2), 2) * slot.step);
  }
  if (elements_in(job.test_case) > std::max(std::min(8 * room, most), before)) return std::nullopt;
  return job;
}

// A number keeps its sign, since the other may have no meaning. So may a decay of 1 or more.
std::string Proposer::other_value(const Job& job, const KeyEntry& entry) {
  if (entry.kind == KeyKind::flag) return job.test_case.flag(entry.name) ? "false" : "true";
  const double own = job.test_case.number(entry.name);
  const double other = entry.kind == KeyKind::integer
                           ? draws_.among({own - 1, own + 1, 2 * own, 2 * own, 4 * own, 16 * own,
                                           std::trunc(own / 2), 1, 1, 3})
                           : draws_.among({0, own < 0 ? -1.0 : 1.0, 0.5, 2, own / 1024, own / 8,
                                           own * 0.7, own * 3, own * 16, own + 0.25});
  const auto [low, high] = bounds_of(job.test_case, entry.name);
  const double usual =
      starts_[0].test_case.has(entry.name) ? starts_[0].test_case.number(entry.name) : own;
  if (usual > 0.5 && usual < 1 && other >= 1)
    return number_text(std::clamp((1 + usual) / 2, low, high));
  return number_text(std::clamp(other * own < 0 ? own : other, low, high));
}

std::string Proposer::other_layout(const Job& job) {
  const char* layout =
      draws_.one_of(std::array{"padded", "transposed", "misaligned", "interleaved"});
  if (draws_.chance(0.5)) return layout;
  const Tensors tensors = outline(job.test_case).problem.tensors();
  const std::string common = job.test_case.recipe().example != nullptr ? "example+" : "";
  return fmt::format("{}{}:{}", common, draws_.one_of(tensors).first, layout);
}

// Each change stands only if the rest of the case agrees with it.
Job Proposer::with_other_features(Job job) {
  const auto attempt = [&](const std::string& key, const std::string& value) {
    job = guess_from(job, {{key, value}}).value_or(job);
  };
  const std::vector<SizeSlot> slots = size_slots(job, given_);
  for (const auto& [key, values] : seen_) {
    if (!is_drawn_apart(key) && std::ranges::count(slots, key, &SizeSlot::key) == 0 &&
        draws_.chance(0.15))
      attempt(key, draws_.one_of(values));
  }
  for (const KeyEntry& entry : job.test_case.vocabulary().keys) {
    const std::string key(entry.name);
    const bool is_example = job.test_case.recipe().example != nullptr;
    const bool is_scalar = entry.kind == KeyKind::number || entry.kind == KeyKind::integer ||
                           (entry.kind == KeyKind::flag && is_example);
    if (is_scalar && is_free(key) && job.test_case.has(key) && draws_.chance(0.35))
      attempt(key, other_value(job, entry));
  }
  if (is_free("strides") && draws_.chance(0.25)) attempt("strides", other_layout(job));
  // Another type changes what every value does, so it comes most often.
  for (const auto& [key, values] : allowed_) {
    if (draws_.chance(key == "dtype" ? 0.4 : 0.12)) attempt(key, draws_.one_of(values));
  }
  return job;
}

std::string Proposer::next_aim() {
  return fmt::format("{}:{}", draws_.one_of(aims_), draws_.below(10000));
}

// That offset and magnitude for each input of an example, the first one first.
std::vector<Keys> Proposer::moves_of_inputs(const Keys& move) const {
  const Example* example = starts_[0].test_case.recipe().example;
  std::vector<Keys> moves;
  if (example == nullptr || !is_free("offset") || !is_free("magnitude") || !is_free("varied"))
    return moves;
  for (const ExampleTensor& tensor : example->tensors) {
    if (tensor.is_output || tensor.keeps_values) continue;
    const bool is_first = moves.empty();
    Keys& keys = moves.emplace_back(move);
    keys["varied"] = is_first ? "none" : tensor.name;
    // A scale or a variance keeps its sign. A positive offset leads away from 0.
    if (!is_first && keys["offset"].starts_with('-') && sign_of(tensor) != 0)
      keys["offset"].erase(0, 1);
  }
  return moves;
}

Keys Proposer::other_values() {
  Keys keys;
  const Example* example = starts_[0].test_case.recipe().example;
  const auto draw = [&](const std::string& key, double chance, const std::string& value) {
    if (!is_free(key) || !is_case_key(starts_[0].test_case.recipe(), key)) return;
    const bool is_drawn = draws_.chance(chance) && (example == nullptr || !is_idle(*example, key));
    keys[key] = is_drawn ? value : "none";
  };
  const std::int64_t seed = draws_.below(10000);
  keys["seed"] = std::to_string(seed);
  if (is_free("inputs"))
    draw("inputs", 1, draws_.chance(0.4) ? "normal" : draws_.one_of(seen_["inputs"]));
  draw("magnitude", 0.2, fmt::format("2^{}", draws_.below(19) - 12));
  // An example's is in units of its rms, and any other's is added to logits.
  const double far = example != nullptr ? 1000 : 2e5;
  draw("offset", 0.1, number_text(draws_.sign() * draws_.among({2, 8, 300, far})));
  draw("indices", 0.8, draws_.one_of(std::array{"random", "random", "clustered", "extreme"}));
  if (!aims_.empty())
    draw("aim", 0.7, draws_.chance(0.75) ? next_aim() : next_aim() + "+" + next_aim());
  const std::vector<Keys> moves = moves_of_inputs(keys);
  if (moves.empty()) return keys;
  // The first input has at least half of the turns.
  const bool is_moved = keys["offset"] != "none" || keys["magnitude"] != "none";
  const std::size_t turn = scrambled(seed) % (2 * moves.size());
  return moves[is_moved && turn < moves.size() ? turn : 0];
}

// One more aim, longer sums or other values, on a case that came close to its budget.
std::optional<Job> Proposer::nearby(const Job& job) {
  Keys keys = job.given;
  const std::vector<SizeSlot> slots = size_slots(job, given_);
  const double choice = draws_.fraction();
  if (choice < 0.4 && !aims_.empty() && aims_of(job.test_case).size() < 3) {
    keys["aim"] = (keys.contains("aim") ? keys["aim"] + "+" : "") + next_aim();
  } else if (choice < 0.7 && !slots.empty() && elements_in(job.test_case) < 2 * small_case) {
    const SizeSlot slot = draws_.one_of(slots);
    return slot.set(job, std::min(4 * slot.in(job),
                                  ceilings_.try_emplace(slot.key, first_ceiling).first->second));
  } else if (choice < 0.85 && is_free("magnitude")) {
    keys["magnitude"] = number_text(
        std::clamp(job.test_case.number("magnitude") * draws_.among({0.125, 8}), 0x1p-16, 0x1p8));
  } else {
    keys["seed"] = std::to_string(draws_.below(10000));
  }
  return guess_from(job, keys);
}

std::optional<Job> Proposer::next() {
  if (!closest_.empty() && draws_.chance(0.15)) return nearby(draws_.one_of(closest_).second);
  if (burst_-- <= 0 || !shape_) {
    shape_ = guess_from(with_other_features(draws_.one_of(starts_)), {});
    if (shape_ && (draws_.chance(0.85) || elements_in(shape_->test_case) > small_case))
      shape_ = resized(*shape_);
    if (!shape_) return std::nullopt;
    burst_ = elements_in(shape_->test_case) > middling_case ? 0 : draws_.below(5);
  }
  return guess_from(*shape_, other_values());
}

void Proposer::follow(const Job& job, double budget_used, bool is_quick) {
  ++followed_;
  for (const std::string& name : aims_of(job.test_case)) doubts_[name] = -1;
  if (!is_quick) return;
  largest_quick_ = std::max(largest_quick_, elements_in(job.test_case));
  for (const SizeSlot& slot : size_slots(job, given_)) {
    std::int64_t& ceiling = ceilings_.try_emplace(slot.key, first_ceiling).first->second;
    ceiling = std::max(ceiling, 2 * slot.in(job) + 1);
  }
  if (!(budget_used > 0)) return;
  closest_.emplace(budget_used, job);
  if (closest_.size() > most_followed) closest_.erase(closest_.begin());
}

void Proposer::doubt_aims(const Job& job) {
  constexpr int most_doubts = 3;
  const std::vector<std::string> names = aims_of(job.test_case);
  if (names.size() == 1 && doubts_[names[0]] >= 0 && ++doubts_[names[0]] == most_doubts)
    std::erase(aims_, names[0]);
}

std::vector<Job> Proposer::each_input_moved() const {
  std::vector<Job> jobs;
  for (const auto& [offset, magnitude] : {std::pair{"-8", "none"},
                                          {"300", "none"},
                                          {"-300", "none"},
                                          {"none", "2^4"},
                                          {"none", "2^-6"}}) {
    for (const Keys& keys : moves_of_inputs({{"offset", offset}, {"magnitude", magnitude}})) {
      if (auto job = guess_from(starts_.front(), keys)) jobs.push_back(*job);
    }
  }
  // A factor of 0 may mean that an input is not to be read.
  for (const KeyEntry& key : starts_.front().test_case.vocabulary().keys) {
    const std::string name(key.name), aim = fmt::format("{}:1", non_finite_aim);
    if (key.kind != KeyKind::number || !is_free(name) || !starts_.front().test_case.has(name) ||
        std::ranges::count(aims_, non_finite_aim) == 0)
      continue;
    if (auto job = guess_from(starts_.front(), {{name, "0"}, {"aim", aim}})) jobs.push_back(*job);
  }
  return jobs;
}

std::vector<Job> Proposer::far_apart() const {
  constexpr std::size_t most_tensors = 4;
  std::vector<Job> jobs;
  if (!is_free("strides")) return jobs;
  const Job& start = starts_.front();
  const std::string common = start.test_case.recipe().example != nullptr ? "example+" : "";
  for (const TensorPlan& plan : start.test_case.recipe().plan(start.test_case)) {
    const auto outer = std::ranges::find_if(plan.shape, [](std::int64_t size) { return size > 1; });
    if (plan.shape.end() - outer < 2 || jobs.size() == most_tensors) continue;
    if (auto job = guess_from(start, {{"strides", common + plan.name + ":past-2^31"}}))
      jobs.push_back(*job);
  }
  return jobs;
}

}  // namespace ulpwise
