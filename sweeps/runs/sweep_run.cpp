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
    if (!job.given.contains(key))
      refuse("the sweep is over '{}', to which {} gives no values", key, in_quotes(job.terms.name));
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
    std::future<void> judging;
    for (const auto& [value, job] : series.points) {
      std::vector<const Subject*> subjects;
      for (const Subject& subject : plan_.subjects) {
        if (subject.takes(*job) && !resumed_.contains({subject.name, stable_id(job->identity())}))
          subjects.push_back(&subject);
      }
      std::vector<Trial> trials = launch(subjects, *job);
      if (judging.valid()) judging.get();
      judging =
          std::async(std::launch::async, [this, subjects, trials, job = job,
                                          point = SweepPoint{key_, series.label, value}]() mutable {
            finish(subjects, trials, *job, point);
          });
    }
    if (judging.valid()) judging.get();
    for (const Subject& subject : plan_.subjects) {
      for (auto low = series.points.begin(), high = std::next(low); high != series.points.end();
           low = high++) {
        if (subject.takes(*low->second)) bisect(subject, *low->second, *high->second, series.label);
      }
    }
  }

 private:
  std::vector<Trial> launch(const std::vector<const Subject*>& subjects, const Job& job) {
    std::vector<Trial> trials;
    trials.reserve(subjects.size());
    for (const Subject* subject : subjects) trials.push_back(runner_.launch(*subject, job));
    return trials;
  }

  void finish(const std::vector<const Subject*>& subjects, std::vector<Trial>& trials,
              const Job& job, const SweepPoint& point) {
    runner_.judge_together(trials, job);
    for (std::size_t i = 0; i < subjects.size(); ++i) {
      Record record = runner_.record_of(*subjects[i], job, trials[i]);
      record.sweep = point;
      record.known_failure = known_failure(plan_.suite, job, subjects[i]->full_name()).value_or("");
      ledger_.add(std::move(record));
    }
  }

  const Record* record_of(const Subject& subject, const Job& job) const {
    return ledger_.find(subject.name, stable_id(job.identity()));
  }

  std::optional<Job> between(const Job& low, const Job& high) const {
    const double from = parse_number(low.given.at(key_), key_),
                 to = parse_number(high.given.at(key_), key_);
    const double middle = from > 0 ? std::sqrt(from) * std::sqrt(to) : from / 2 + to / 2;
    for (const double value :
         {parse_number(fmt::format("{:.6g}", middle), key_), std::round(middle)}) {
      try {
        const Keys given = overlay(low.given, {{key_, number_text(value)}});
        if (from < value && value < to) return Job{Case(given), low.terms, given};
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
    for (int step = 0; step < bisection_steps; ++step) {
      const std::optional<Job> middle = between(low, high);
      if (!middle) return;
      if (record_of(subject, *middle) == nullptr) {
        std::vector<Trial> trials = launch({&subject}, *middle);
        finish({&subject}, trials, *middle,
               {key_, label, parse_number(middle->given.at(key_), key_), true});
      }
      (passes(*middle) == low_passes ? low : high) = *middle;
    }
  }

  const RunPlan& plan_;
  std::string key_;
  Runner& runner_;
  Ledger& ledger_;
  // A copy, since the ledger grows on another thread.
  const std::set<std::pair<std::string, std::string>> resumed_ = [&] {
    std::set<std::pair<std::string, std::string>> done;
    for (const Record& record : ledger_.records()) done.emplace(record.kernel, record.id);
    return done;
  }();
};

}  // namespace

void run_sweep(const RunPlan& plan, Runner& runner, Ledger& ledger) {
  plan.require_work();
  // A bisection needs its neighbours, so a shard takes whole series.
  const std::vector<Series> all = series_of(plan);
  std::vector<double> costs, counts;
  for (const Series& series : all) {
    costs.push_back(0);
    counts.push_back(0);
    for (const auto& [value, job] : series.points) {
      costs.back() += cost_of(*job);
      for (const Subject& subject : plan.subjects) counts.back() += subject.takes(*job) ? 1 : 0;
    }
  }
  const std::vector<bool> mine = ledger.shard().share_of(costs);
  double planned = 0;
  for (std::size_t i = 0; i < all.size(); ++i) planned += mine[i] ? counts[i] : 0;
  runner.open();
  ledger.open(plan.configuration(runner), static_cast<std::int64_t>(planned));
  SweepRun sweep(plan, runner, ledger);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (mine[i]) sweep.run(all[i]);
  }
}

}  // namespace ulpwise
