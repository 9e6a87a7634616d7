#include "oracle/diagnosis/search.hpp"

#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t most_confirmed = 16, most_partners = 16, most_gross_partners = 64,
                      most_combined = 3;
// In elements computed. It is counted, and not timed, so that a diagnosis can be repeated.
constexpr double least_allowance = 1.2e8;
constexpr double fits_for_each_value = 2 * 4 * 8;  // Predictions, rounds and slices of implied().
// Of the formula's work on all outputs. It keeps a search to a few times a tiled verdict.
constexpr double share_of_whole_work = 1.0 / 32;

// All in units of deviance; see docs/how-it-works/diagnosis.md.
constexpr double least_evidence = 12, least_local_evidence = 40, tie = 4.5;
constexpr double least_explained_of_few = 0.99;
// An edit that may choose its elements gets much of any garbage right, but not all of it.
constexpr double least_explained_of_part = 0.98;
// What is left of a gross error after the right edit is rounding.
constexpr double least_explained_of_gross = 0.93;
constexpr double most_remainder = 0.15;  // Of the deviance beyond a sound kernel's.
constexpr double nothing_left = 0.02, likely = 2;
constexpr double most_left_by_shape = 0.05;

double gain_of(const Fitted& fitted) { return fitted.score.before - fitted.total(); }

double sound_part(const Score& score) { return std::min(score.sound, 0.45 * score.before); }

double remainder_of(const Score& score) {
  return (score.after - sound_part(score)) / (score.before - sound_part(score));
}

// The best on the first slice. Beside one that fits it, those that plainly do not are left out.
std::span<const Fitted> promising(std::span<const Fitted> ranked) {
  ranked = ranked.first(std::min(ranked.size(), most_confirmed));
  const auto is_poor = [](const Fitted& each) { return remainder_of(each.score) > 0.6; };
  while (ranked.size() > 3 && is_poor(ranked.back())) ranked = ranked.first(ranked.size() - 1);
  return ranked;
}

template <typename Try>
std::vector<Fitted> ranked(std::size_t count, Try attempt) {
  std::vector<std::optional<Fitted>> results(count);
  parallel_for(std::ssize(results), [&](std::int64_t i) { results[i] = attempt(i); });
  std::vector<Fitted> better;
  for (const std::optional<Fitted>& result : results) {
    // Deviance levels off, so a gross error may shrink a good deal and deviance no less.
    if (result &&
        (result->score.after < 0.98 * result->score.before ||
         (result->score.after < 1.02 * result->score.before && result->score.explained() > 0.3)))
      better.push_back(*result);
  }
  std::ranges::stable_sort(better, {}, &Fitted::total);
  return better;
}

// Edits with fitted numbers would absorb a little of any error.
bool can_be_combined(const Fitted& fitted) {
  const Edit& edit = *fitted.edit;
  return !edit.changes.empty() && fitted.score.spared == 0 && fitted.free_numbers() == 0;
}

// What is said of two steps in the same words is said once.
std::string joined_stories(const std::string& first, const std::string& second) {
  if (first == second) return first + ", in two places";
  constexpr std::string_view likewise = ", and likewise for '";
  // Names, which are in quotes, are the odd parts.
  const std::vector<std::string> one = split("." + first.substr(0, first.find(likewise)), "'"),
                                 two = split("." + second, "'");
  std::vector<std::size_t> differing;
  for (std::size_t i = 0; one.size() == two.size() && i < one.size(); ++i) {
    if (one[i] != two[i]) differing.push_back(i);
  }
  const bool is_alike = differing.size() == 1 && differing[0] == 1 && two.size() > 2 &&
                        std::ranges::count(second, '\'') % 2 == 0;
  return is_alike ? fmt::format("{}{}{}'", first, likewise, two[1]) : first + ", and " + second;
}

}  // namespace

Edit both(const Fitted& first, const Fitted& second) {
  const auto is_admitted = [](const Fitted& part) { return part.edit->nature == Nature::admitted; };
  if (is_admitted(first) && !is_admitted(second)) return both(second, first);
  const Edit &one = *first.edit, &two = *second.edit;
  Edit edit{
      .cause = one.cause,
      .story = joined_stories(story_of(one, first.parameters), story_of(two, second.parameters)),
      .prior_cost = first.price + second.price + unusual,
      .nature = is_admitted(first)                                   ? Nature::admitted
                : one.explains_specials() || two.explains_specials() ? Nature::range
                                                                     : Nature::plain,
      .clauses = one.admitted_by() + (is_admitted(second) ? "" : "," + two.admitted_by()),
      .parts = text_of(one, first.parameters) + text_of(two, second.parameters)};
  for (const Fitted* part : {&first, &second}) {
    for (Change change : part->edit->changes) {
      if (change.parameters.empty()) change.parameters = part->parameters;
      edit.changes.push_back(std::move(change));
    }
  }
  return edit;
}

bool leaves_little(const Edit& edit, Score score, double leeway) {
  score.before -= std::max(score.special, 0.0);
  return remainder_of(score) < leeway * most_remainder ||
         (edit.nature == Nature::approximation &&
          1 - score.explained() < leeway * most_left_by_shape);
}

Search::Search(const FailedOutput& failed, double share)
    : failed_(failed),
      edits_(edits_of(failed, false)),
      allowance_(share * (least_allowance + share_of_whole_work * failed.whole_work())) {
  tried_ = affordable(edits_, allowance_);
  find_suspects();
  std::vector<Fitted> candidates;
  // The likely edits go first. If one leaves nothing to explain, a far less likely one cannot match
  // it.
  std::vector<const Edit*> open = tried_;
  for (double dearest = likely; !open.empty(); dearest = infinity) {
    const auto later = std::stable_partition(
        open.begin(), open.end(), [&](const Edit* edit) { return least_price(*edit) <= dearest; });
    try_edits({open.begin(), later}, candidates);
    open.erase(open.begin(), later);
    if (leaves_nothing())
      std::erase_if(open,
                    [&](const Edit* edit) { return least_price(*edit) > nearest_[0].price + tie; });
  }
  if (!leaves_nothing() && failed.is_gross()) {
    rare_edits_ = edits_of(failed, true);
    try_edits(affordable(rare_edits_, allowance_ / 2), candidates);
  }
  std::ranges::stable_sort(candidates, {}, &Fitted::total);
  combine(candidates);

  // A cause must say more than "each row is off by something".
  double everywhere = infinity, around_worst = infinity;
  for (const SuspectStep& suspect : suspects_) {
    everywhere = std::min(everywhere, suspect.price());
    around_worst = std::min(around_worst, suspect.by_sample[0].price);
  }
  keep_ties(nearest_, everywhere, false);
  if (!explanations_.empty()) return;
  std::erase_if(candidates, [](const Fitted& each) {
    return !each.edit->may_be_local() || each.edit->fit == Fit::real;
  });
  keep_ties(candidates, around_worst, true);
}

// Where not all can be tried, those are that cost least for how likely they are.
std::vector<const Edit*> Search::affordable(const Edits& edits, double left) {
  std::vector<std::pair<double, const Edit*>> by_worth;
  for (const Edit& edit : edits) {
    if (!edit.starts.empty()) by_worth.emplace_back(work_to_fit(edit, failed_.first()), &edit);
  }
  std::ranges::stable_sort(by_worth, {}, [](const auto& each) {
    return std::log(each.first) + each.second->prior_cost;
  });
  std::vector<const Edit*> chosen;
  for (const auto& [work, edit] : by_worth) {
    if (work > left) continue;
    left -= work;
    chosen.push_back(edit);
  }
  untried_ += by_worth.size() - chosen.size();
  std::ranges::sort(chosen);
  return chosen;
}

void Search::try_edits(std::span<const Edit* const> edits, std::vector<Fitted>& candidates) {
  const std::vector<Fitted> fresh = ranked(edits.size(), [&](std::size_t i) {
    return fitted(*edits[i], {&failed_.first(), 1}, edits[i]->starts);
  });
  candidates.insert(candidates.end(), fresh.begin(), fresh.end());
  for (const Fitted& each : confirmed(promising(fresh))) nearest_.push_back(each);
  std::ranges::stable_sort(nearest_, {}, &Fitted::total);
}

bool Search::leaves_nothing() const {
  return !nearest_.empty() && remainder_of(nearest_[0].score) < nothing_left &&
         gain_of(nearest_[0]) > least_local_evidence;
}

bool Search::enters_by_row() const {
  return !suspects_.empty() && suspects_[0].score.explained() > 0.95;
}

void Search::find_suspects() {
  const Slice& slice = failed_.first().slice;
  for (const int step : failed_.steps()) {
    const Step& at = failed_.program()[step];
    if ((!at.is_named && !is_sum(at)) || !is_real(at) || at.node->constant ||
        at.node->kind == Kind::max ||
        4 * slice.box().size(at.axes) > slice.box().size(slice.plan().axes))
      continue;
    if (!affords(fits_for_each_value *
                 work_of(slice.program(), slice.following(step), slice.box())))
      continue;
    if (auto suspect = suspected(failed_, step)) suspects_.push_back(std::move(*suspect));
  }
  std::ranges::stable_sort(suspects_, {},
                           [](const SuspectStep& suspect) { return suspect.score.after; });
}

bool Search::affords(double work) {
  if (work > left_to_confirm_) return false;
  left_to_confirm_ -= work;
  return true;
}

std::vector<Fitted> Search::confirmed(std::span<const Fitted> candidates) {
  const std::span<const Sample> own = failed_.own_samples();
  std::size_t count = std::min<std::size_t>(candidates.size(), 1);
  while (count < candidates.size() &&
         affords(work_to_fit(*candidates[count].edit, own[0]) * static_cast<double>(own.size())))
    ++count;
  return ranked(count, [&](std::size_t i) -> std::optional<Fitted> {
    const Edit& edit = *candidates[i].edit;
    // One slice may not tell the starts apart.
    std::vector<Parameters> starts{candidates[i].parameters};
    if ((i < 3 || (i < 10 && remainder_of(candidates[i].score) < 2 * most_remainder)) &&
        edit.starts.size() > 1)
      starts.insert(starts.begin(), edit.starts.begin(), edit.starts.end());
    std::optional<Fitted> result = fitted(edit, own, starts);
    if (!result) return result;
    try {
      // Another output may come from other code, so it speaks for an edit more than against it.
      const Score others =
          score_of(edit, std::span(failed_.samples()).subspan(own.size()), result->parameters);
      result->price += std::clamp(others.after - others.before, -2 * tie, tie + 1);
    } catch (const BadInput&) {
      if (edit.problem) return std::nullopt;  // Another problem must have all the outputs.
    }
    return result;
  });
}

// Roundings seldom come alone, and each by itself explains only its share.
void Search::combine(std::span<const Fitted> candidates) {
  std::vector<Fitted> partners;
  for (const Fitted& candidate : candidates) {
    if (partners.size() < most_partners && can_be_combined(candidate))
      partners.push_back(candidate);
  }
  const std::span<const Sample> first(&failed_.first(), 1);
  std::vector<Fitted> leaders(partners.begin(),
                              partners.begin() + std::min<std::ptrdiff_t>(3, std::ssize(partners)));
  // Of two gross faults, the lesser shows no gain until the greater is in place.
  for (const Edit* edit : tried_) {
    const bool is_plain = edit->prior_cost <= 1 && edit->starts == std::vector<Parameters>{{}} &&
                          !edit->changes.empty();
    if (is_plain && failed_.is_gross() && partners.size() < most_gross_partners &&
        edit->may_be_local() && std::ranges::count(partners, edit, &Fitted::edit) == 0)
      partners.push_back({edit, {}, {}, least_price(*edit)});
  }
  for (std::size_t size = 2; size <= most_combined; ++size) {
    if (!nearest_.empty() && remainder_of(nearest_[0].score) < nothing_left) return;
    const std::size_t start = combined_.size();
    for (const Fitted& leader : leaders) {
      for (const Fitted& partner : partners) {
        // Three changes of the algebra can be bent into a fourth, and then name none of it.
        if (size > 2 && !partner.edit->is_rounding()) continue;
        Edit pair = both(leader, partner);
        if (partner.edit != leader.edit && affords(work_to_fit(pair, first[0])))
          combined_.push_back(std::move(pair));
      }
    }
    std::vector<Fitted> pairs = ranked(combined_.size() - start, [&](std::size_t i) {
      return fitted(combined_[start + i], first, {{}});
    });
    if (pairs.empty() || pairs[0].total() > leaders[0].total() - least_evidence) return;
    pairs.resize(std::min<std::size_t>(pairs.size(), 2));
    for (const Fitted& pair : confirmed(pairs)) nearest_.push_back(pair);
    std::ranges::stable_sort(nearest_, {}, &Fitted::total);
    leaders = pairs;
  }
}

bool Search::accounts_for_errors(const Fitted& fitted, double without_a_cause) const {
  // Each fitted number can give any one element.
  const double worth = fitted.score.evidence - std::max(fitted.edit->prior_cost, 0.0) -
                       fitted.free_numbers() * failed_.first().most_deviance;
  const Nature nature = fitted.edit->nature;
  const double least_explained =
      nature == Nature::order   ? 0
      : fitted.score.spared > 0 ? least_explained_of_part
      : failed_.is_gross() && !fitted.edit->is_rounding() && !fitted.edit->explains_specials()
          ? least_explained_of_gross
          : 0;
  return nature != Nature::admitted && fitted.score.explained() > least_explained &&
         leaves_little(*fitted.edit, fitted.score) &&
         worth > (fitted.score.explained() < least_explained_of_few ? ample_worth : least_worth) &&
         gain_of(fitted) > least_evidence && without_a_cause - fitted.total() > least_evidence / 2;
}

void Search::keep_ties(std::span<const Fitted> ranked, double without_a_cause, bool is_local) {
  // Slices are computed in the kernel's arithmetic, so every edit inherits the formula's overflows.
  const double unchanged =
      score_of({}, failed_.own_samples().first(is_local ? 1 : failed_.own_samples().size()), {})
          .after;
  for (const Fitted& each : ranked) {
    const bool changes_nothing = each.edit->changes.empty() && !each.edit->problem;
    if (!changes_nothing && each.total() > unchanged - least_evidence / 2) continue;
    if (!explanations_.empty()) {
      // Deviance is a sum of many noisy terms, so a large one is known only to a part of itself.
      const Fitted& best = explanations_[0].fitted;
      if (each.total() > best.total() + tie + 0.02 * best.score.after) break;
    }
    if (accounts_for_errors(each, without_a_cause) &&
        (!is_local || gain_of(each) > least_local_evidence))
      explanations_.push_back({each, is_local});
  }
  // Such as a step that is moved to where it does nothing, beside one that is left out.
  std::erase_if(explanations_, [all = explanations_](const Explanation& each) {
    return std::ranges::any_of(all, [&](const Explanation& other) {
      return each.fitted.price > other.fitted.price &&
             each.fitted.edit->changes.size() >
                 std::max<std::size_t>(other.fitted.edit->changes.size(), 1);
    });
  });
}

}  // namespace ulpwise::engine
