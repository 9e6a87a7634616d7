#include "reports/baseline.hpp"

#include <algorithm>

#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {
namespace {

void fail_for(const std::string& loss, Record& record) {
  record.findings.conclusion.add(Outcome::fail, "it is no longer judged");
  record.findings.causes = {{no_longer_judged, "it passed in the baseline, and now " + loss}};
  record.findings.misbehaved = true;
  record.known_failure.clear();
}

}  // namespace

std::optional<std::string> part_lost(const Record& before, const Record& after) {
  for (const OutputFindings& output : before.findings.outputs) {
    if (std::ranges::count(after.findings.outputs, output.name, &OutputFindings::name) == 0)
      return fmt::format("has no '{}'", output.name);
  }
  std::set<std::string_view> judged;
  for (const VariantResult& variant : after.variants) {
    if (variant.outcome == Outcome::pass || went_wrong(variant.outcome))
      judged.insert(variant.name);
  }
  for (const VariantResult& variant : before.variants) {
    if (variant.outcome == Outcome::pass && !judged.contains(variant.name))
      return fmt::format("has no verdict on {}", variant.title());
  }
  return std::nullopt;
}

BaselineResults::BaselineResults(const std::filesystem::path& path) {
  StoredResults stored = read_results(path);
  if (stored.records.empty()) refuse("{}: the baseline holds no result", printable(path.string()));
  files_ = std::move(stored.files);
  for (Record& record : stored.records) {
    if (record.sweep.bisected) continue;
    const auto [kept, is_new] = results_.try_emplace({record.kernel, record.id}, record);
    if (is_worse(record, kept->second)) kept->second = std::move(record);
  }
}

void BaselineResults::hold(Record& record) const {
  const auto found = results_.find({record.kernel, record.id});
  const Outcome outcome = gated_outcome(record);
  if (found == results_.end() || gated_outcome(found->second) != Outcome::pass ||
      went_wrong(outcome))
    return;
  if (outcome != Outcome::pass)
    return fail_for(fmt::format("is {}: {}", name_of(outcome), reason_of(record)), record);
  const std::string& device = found->second.device;
  if (!device.empty() && !device.starts_with("CPU") && record.device.starts_with("CPU"))
    return fail_for(fmt::format("runs on the CPU, not on {}", device), record);
  if (const auto loss = part_lost(found->second, record)) fail_for(*loss, record);
}

std::vector<Record> BaselineResults::missing_from(const std::set<CaseName>& planned,
                                                  std::span<const Record> done) const {
  std::set<CaseName> cases = planned;
  for (const Record& record : done) cases.emplace(record.kernel, record.id);
  std::vector<Record> missing;
  for (const auto& [name, was] : results_) {
    const auto first = planned.lower_bound({was.kernel, ""});
    const bool counts = planned.empty() || (first != planned.end() && first->first == was.kernel);
    if (!counts || cases.contains(name) || gated_outcome(was) != Outcome::pass) continue;
    Record& record = missing.emplace_back(Record{.id = was.id,
                                                 .kernel = was.kernel,
                                                 .name = was.name,
                                                 .test = was.test,
                                                 .problem = was.problem,
                                                 .replay = was.replay,
                                                 .target = was.target});
    fail_for("is not among the cases", record);
  }
  return missing;
}

bool BaselineResults::knows(const std::string& kernel, const std::set<CaseName>& cases) const {
  for (auto name = cases.lower_bound({kernel, ""}); name != cases.end() && name->first == kernel;
       ++name) {
    if (results_.contains(*name)) return true;
  }
  return false;
}

}  // namespace ulpwise
