#include <cmath>
#include <future>
#include <set>

#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise {
namespace {

constexpr int bisection_steps = 5;

// The jobs that differ only in the swept key, by rising value.
struct Series {
  std::string label;
  std::map<double, const Job*> points;
};

std::vector<Series> series_of(const RunPlan& plan) {
  const std::string& key = plan.suite.swept_key;
  std::map<Keys, Series> by_keys;
  std::map<std::string, std::set<std::string>> values_by_key;
  for (const Job& job : plan.jobs) {
    if (!job.given.contains(key)) {
      refuse("the sweep is over '{}', to which {} gives no values", key,
             job.terms.name.empty() ? "the command" : in_quotes(job.terms.name));
    }
    if (job.test_case.wants_every_variant())
      refuse("a sweep cannot take variant=all; name the variants");
    Keys rest = job.given;
    rest.erase(key);
    rest["name"] = job.terms.name;
    for (const auto& [name, value] : rest) values_by_key[name].insert(value);
    const double value = parse_number(job.given.at(key), fmt::format("{}, as the swept key,", key));
    if (!std::isfinite(value)) refuse("the values of {} must be finite in a sweep", key);
    by_keys[rest].points[value] = &job;
  }
  std::vector<Series> all;
  for (auto& [keys, series] : by_keys) {
    Keys telling{{"dtype", series.points.begin()->second->test_case.text("dtype")}};
    for (const auto& [name, value] : keys) {
      if (values_by_key[name].size() > 1 && name != "name") telling.emplace(name, value);
    }
    series.label =
        (values_by_key["name"].size() > 1 ? keys.at("name") + ", " : "") + keys_text(telling);
    all.push_back(std::move(series));
  }
  return all;
}

class SweepRun {
 public:
  SweepRun(const RunPlan& plan, Runner& runner, Ledger& ledger)
      : plan_(plan), key_(plan.suite.swept_key), runner_(runner), ledger_(ledger) {}

  // While one point is judged, the next is launched.
  void run(const Series& series) {
    if (device_is_gone_) return;
    std::future<Point> judging;
    for (const auto& [value, job] : series.points) {
      std::vector<const Subject*> subjects;
      for (const Subject& subject : plan_.subjects) {
        const Record* done = record_of(subject, *job);
        if (subject.takes(*job) && (done == nullptr || done->sweep.bisected))
          subjects.push_back(&subject);
      }
      Point next = launch(subjects, *job, {key_, series.label, value});
      if (judging.valid()) keep(judging.get());
      if (device_is_gone_) return keep(judged(std::move(next)));
      judging = std::async(std::launch::async, &SweepRun::judged, this, std::move(next));
    }
    if (judging.valid()) keep(judging.get());
    for (const Subject& subject : plan_.subjects) {
      for (auto low = series.points.begin(), high = std::next(low); high != series.points.end();
           low = high++) {
        if (subject.takes(*low->second)) bisect(subject, *low->second, *high->second, series.label);
      }
    }
  }

 private:
  // One job, with a trial for each kernel.
  struct Point {
    std::vector<const Subject*> subjects;
    const Job* job;
    SweepPoint place;
    std::vector<Trial> trials;
  };

  Point launch(const std::vector<const Subject*>& subjects, const Job& job,
               const SweepPoint& place) {
    Point point{subjects, &job, place};
    try {
      for (const Subject* subject : subjects) point.trials.push_back(runner_.launch(*subject, job));
    } catch (const NoDevice& error) {
      ledger_.add_not_run(
          runner_.record_of(*subjects[point.trials.size()], job, lost_device(error)));
      device_is_gone_ = true;
    }
    return point;
  }

  Point judged(Point point) const {
    runner_.judge_together(point.trials, *point.job);
    return point;
  }

  void keep(Point point) {
    for (std::size_t i = 0; i < point.trials.size(); ++i) {
      const Subject& subject = *point.subjects[i];
      Record record = runner_.conclude(subject, *point.job, std::move(point.trials[i]));
      record.sweep = point.place;
      if (point.place.bisected) record.named = "kernel";
      plan_.mark_if_known({&subject, point.job}, record);
      ledger_.add(std::move(record));
    }
  }

  const Record* record_of(const Subject& subject, const Job& job) const {
    return ledger_.find(subject.name, id_of(job));
  }

  std::optional<Job> between(const Job& low, const Job& high) const {
    const double from = parse_number(low.given.at(key_), key_),
                 to = parse_number(high.given.at(key_), key_);
    const double middle = from > 0 ? std::sqrt(from) * std::sqrt(to) : from / 2 + to / 2;
    for (const double value :
         {parse_number(fmt::format("{:.6g}", middle), key_), std::round(middle)}) {
      try {
        const Keys given = overlay(low.given, {{key_, number_text(value)}});
        if (from < value && value < to)
          return Job{low.test_case.with_keys(given), low.terms, given};
      } catch (const BadInput&) {
        continue;  // The key takes whole numbers, or only some.
      }
    }
    return std::nullopt;
  }

  void bisect(const Subject& subject, Job low, Job high, const std::string& label) {
    const auto passes = [&](const Job& job) {
      return gated_outcome(*record_of(subject, job)) == Outcome::pass;
    };
    const bool low_passes = passes(low);
    if (low_passes == passes(high)) return;
    for (int step = 0; step < bisection_steps && !device_is_gone_; ++step) {
      const std::optional<Job> middle = between(low, high);
      if (!middle) return;
      if (record_of(subject, *middle) == nullptr) {
        keep(judged(launch({&subject}, *middle,
                           {key_, label, parse_number(middle->given.at(key_), key_), true})));
      }
      if (device_is_gone_) return;
      (passes(*middle) == low_passes ? low : high) = *middle;
    }
  }

  const RunPlan& plan_;
  std::string key_;
  Runner& runner_;
  Ledger& ledger_;
  bool device_is_gone_ = false;
};

}  // namespace

void run_sweep(const RunPlan& plan, Runner& runner, Ledger& ledger) {
  plan.require_work();
  plan.require_tolerance(runner.options());
  RunPlan::require_no_search(runner.options(), "a sweep");
  if (!runner.options().invariant.empty() || runner.options().trial.repeats > 0)
    refuse("a sweep launches each case once, so leave out invariant and repeat");
  // A bisection needs its neighbours, so a shard takes whole series.
  std::vector<Series> all;
  std::vector<double> costs;
  std::vector<std::int64_t> counts;
  std::set<std::pair<std::string, std::string>> seen;  // Two groups may give the same case.
  for (const Series& series : series_of(plan)) {
    double cost = 0;
    std::int64_t count = 0;
    for (const auto& [value, job] : series.points) {
      cost += cost_of(*job);
      for (const Subject& subject : plan.subjects) {
        if (subject.takes(*job) && seen.emplace(subject.name, id_of(*job)).second) ++count;
      }
    }
    if (count == 0) continue;
    all.push_back(series);
    costs.push_back(cost);
    counts.push_back(count);
  }
  const std::vector<bool> mine = ledger.shard().share_of(costs);
  runner.open();
  RunFacts facts = plan.facts(runner);
  facts.pieces = std::ssize(all);
  for (std::size_t i = 0; i < all.size(); ++i) facts.planned += mine[i] ? counts[i] : 0;
  ledger.open(std::move(facts), plan.rerun_with(runner));
  SweepRun sweep(plan, runner, ledger);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (mine[i]) sweep.run(all[i]);
  }
  ledger.close();
}

}  // namespace ulpwise
