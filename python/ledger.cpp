// The ledger of a run that Python drives: a traced suite, an audit, or a pytest session.
#include <nanobind/stl/function.h>

#include "python/exchange.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/judging_options.hpp"
#include "sweeps/runs/earlier_results.hpp"

namespace ulpwise::python {
namespace {

class DrivenLedger {
 public:
  // `rerun` takes a case's id, and gives the digest of its outputs.
  DrivenLedger(const Keys& options, const std::vector<CaseName>& planned,
               const std::function<std::string(const std::string&)>& rerun)
      : ledger_(ledger_options_in(options)) {
    RunFacts facts{.configuration = option(options, "configuration"),
                   .cases = std::make_shared<std::set<CaseName>>(planned.begin(), planned.end()),
                   .pieces = std::max<std::int64_t>(std::ssize(planned), 1),
                   .planned = not_yet_ended,
                   .part = option(options, "part")};
    const std::vector<bool> mine = ledger_.shard().share_of(std::vector<double>(planned.size(), 1));
    for (std::size_t i = 0; i < planned.size(); ++i) {
      facts.contents[planned[i].first] = option(options, "content");
      if (mine[i]) owed_.insert(planned[i].second);
    }
    ledger_.open(std::move(facts), [&](const Record& finished) {
      return owed_.contains(finished.id) ? rerun(finished.id) : "";
    });
    for (const Record& record : ledger_.records()) owed_.erase(record.id);
  }

  bool wants(const std::string& id) const { return owed_.contains(id); }
  void leave_out(const std::string& id) { owed_.erase(id); }

  Entry add(const std::string& line) {
    const Record& record = ledger_.add(parse_record(line));
    owed_.erase(record.id);
    return entry_of(record);
  }

  void close() { ledger_.close(std::ssize(owed_)); }
  void abandon() { ledger_.abandon(); }
  Outcomes outcomes() const { return outcomes_of(ledger_, ledger_.summary("")); }

 private:
  Ledger ledger_;
  std::set<std::string> owed_;  // The ids of this shard's cases that are still to come.
};

}  // namespace

Entry entry_of(const Record& record) {
  return {json_line(record), std::string(name_of(gated_outcome(record))), describe(record)};
}

Outcomes outcomes_of(const Ledger& ledger, const std::string& summary) {
  std::vector<Entry> entries;
  std::vector<bool> alarms;
  for (const Record& record : ledger.records()) {
    entries.push_back(entry_of(record));
    alarms.push_back(is_alarm(record));
  }
  return {ledger.standing().exit_status(), summary, entries, alarms};
}

void bind_ledger(nb::module_& module) {
  nb::class_<EarlierResults>(module, "EarlierResults")
      .def(nb::init<const Keys&>())
      .def("disown", [](const EarlierResults& earlier, const std::string& reason) {
        earlier.disown(reason);
      });
  nb::class_<DrivenLedger>(module, "Ledger")
      .def(nb::init<const Keys&, const std::vector<CaseName>&,
                    const std::function<std::string(const std::string&)>&>())
      .def("wants", &DrivenLedger::wants)
      .def("leave_out", &DrivenLedger::leave_out)
      .def("add", &DrivenLedger::add)
      .def("close", &DrivenLedger::close)
      .def("abandon", &DrivenLedger::abandon)
      .def("outcomes", &DrivenLedger::outcomes);
}

}  // namespace ulpwise::python
