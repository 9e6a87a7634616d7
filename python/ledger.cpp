// The ledger of a run that has no plan: an audit, or a pytest session.
#include <nanobind/stl/unique_ptr.h>

#include "python/exchange.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/judging_options.hpp"
#include "sweeps/runs/earlier_results.hpp"

namespace ulpwise::python {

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
  nb::class_<Ledger>(module, "Ledger")
      .def_static("opened",
                  [](const Keys& options) {
                    auto ledger = std::make_unique<Ledger>(ledger_options_in(options));
                    ledger->open({.configuration = option(options, "configuration"),
                                  .planned = not_yet_ended,
                                  .part = option(options, "part")},
                                 {});
                    return ledger;
                  })
      .def("add", [](Ledger& ledger,
                     const std::string& line) { return entry_of(ledger.add(parse_record(line))); })
      .def("close", &Ledger::close)
      .def("abandon", &Ledger::abandon)
      .def("outcomes",
           [](const Ledger& ledger) { return outcomes_of(ledger, ledger.summary("")); });
}

}  // namespace ulpwise::python
