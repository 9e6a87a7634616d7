#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "oracle/problem/text.hpp"
#include "reports/record.hpp"

namespace ulpwise {
namespace {

using Json = nlohmann::ordered_json;

// JSON has no infinities and no NaN.
Json number(double value) { return std::isfinite(value) ? Json(value) : Json(number_text(value)); }

// A key's value as a number or a boolean, where that reads back as the same text.
Json typed(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  const char* end = text.data() + text.size();
  std::int64_t whole = 0;
  std::from_chars(text.data(), end, whole);
  if (std::to_string(whole) == text) return whole;
  double real = 0;
  std::from_chars(text.data(), end, real);
  return std::isfinite(real) && number_text(real) == text ? Json(real) : Json(text);
}

Json output_json(const OutputFindings& output) {
  Json json{{"name", output.name},
            {"type", name_of(output.type)},
            {"shape", output.shape},
            {"elements", output.elements},
            {"elements_off", output.elements_off},
            {"wrong_class", output.wrong_class},
            {"element_used", number(output.element_used)},
            {"aggregate_used", number(output.aggregate_used)},
            {"gain_used", number(output.gain_used)},
            {"gain", number(output.gain)},
            {"max_error", number(output.max_error)},
            {"rms_error", number(output.rms_error)},
            {"rms_exact", number(output.rms_exact)},
            {"rms_budget", number(output.rms_budget)},
            {"settled_by_mpfr", output.settled_by_mpfr}};
  if (output.elements_off > 0) {
    json["first_off"] = output.first_off;
    json["last_off"] = output.last_off;
  }
  if (const auto& worst = output.worst) {
    json["worst"] = {
        {"position", worst->position},        {"got", number(worst->got)},
        {"exact", number(worst->exact)},      {"error_ulps", number(worst->error_ulps)},
        {"budget", number(worst->budget)},    {"budget_used", number(worst->budget_used)},
        {"largest_term", worst->largest_term}};
  }
  return json;
}

}  // namespace

std::string json_line(const Record& record) {
  const Findings& findings = record.findings;
  Json json{
      {"format", record_format},
      {"id", record.id},
      {"kernel", record.kernel},
      {"problem", Json::object()},
      {"outcome", name_of(findings.outcome)},
      {"budget_used", number(findings.budget_used)},
      {"causes", Json::array()},
      {"evidence", Json::array()},
      {"reason", findings.reason},
      {"notes", findings.notes},
      {"contract", {{"clauses", findings.contract.clauses()}, {"arch", findings.contract.arch()}}},
      {"outputs", Json::array()},
      {"replay", record.replay},
      {"target", record.target},
      {"device", record.device},
      {"versions", {{"ulpwise", ULPWISE_VERSION}}}};
  for (const auto& [key, value] : record.problem) json["problem"][key] = typed(value);
  for (const auto& [name, version] : record.versions) json["versions"][name] = version;
  for (const Cause& cause : findings.causes) {
    json["causes"].push_back(cause.name);
    json["evidence"].push_back(cause.evidence);
  }
  for (const OutputFindings& output : findings.outputs)
    json["outputs"].push_back(output_json(output));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ulpwise
