// One list of fields serves both writing and reading.
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "reports/record.hpp"

namespace ulpwise {
namespace {

using Json = nlohmann::ordered_json;

void fields(auto& field, WorstElement& worst) {
  field("position", worst.position)("got", worst.got)("exact", worst.exact);
  field("error_ulps", worst.error_ulps)("budget", worst.budget)("budget_used", worst.budget_used);
  field("largest_term", worst.largest_term);
}

void fields(auto& field, ErrorMap& map) {
  field("rows", map.rows)("columns", map.columns)("cell_rows", map.cell_rows);
  field("cell_columns", map.cell_columns)("worst", map.worst);
}

void fields(auto& field, OutputFindings& output) {
  field("name", output.name)("type", output.type)("shape", output.shape)("elements",
                                                                         output.elements);
  field("elements_off", output.elements_off)("wrong_class", output.wrong_class);
  field("element_used", output.element_used)("aggregate_used", output.aggregate_used);
  field("gain_used", output.gain_used)("gain", output.gain)("max_error", output.max_error);
  field.when(output.direction_used > 0)("direction_used", output.direction_used);
  field.when(!output.direction.empty())("direction", output.direction)("direction_gain",
                                                                       output.direction_gain);
  field("rms_error", output.rms_error)("rms_exact", output.rms_exact)("rms_budget",
                                                                      output.rms_budget);
  field("justified_atol", output.justified_atol)("justified_rtol", output.justified_rtol);
  field.when(!std::isnan(output.held_share))("held_share", output.held_share);
  field.when(!std::isnan(output.held_to))("held_to", output.held_to);
  field("settled_by_mpfr", output.settled_by_mpfr)("worst", output.worst);
  field.when(output.elements_off > 0)("first_off", output.first_off)("last_off", output.last_off);
  field.when(!output.ulp_histogram.empty())("map", output.map)("ulp_histogram",
                                                               output.ulp_histogram);
}

void fields(auto& field, ToleranceFindings& plain) {
  field("atol", plain.atol)("rtol", plain.rtol)("reference", plain.reference);
  field("outcome", plain.outcome)("elements_off", plain.elements_off)("used", plain.used);
}

void fields(auto& field, RunStamp& run) {
  field("configuration", run.configuration)("shard", run.shard)("shards", run.shards)("planned",
                                                                                      run.planned);
  field.when(run.idle > 0)("idle", run.idle);
  field.when(!run.content.empty())("content", run.content);
  field.when(!run.date.empty())("date", run.date);
  field.when(run.repeat > 0)("repeat", run.repeat);
}

void fields(auto& field, SweepPoint& point) {
  field("key", point.key)("series", point.series)("value", point.value)("bisected", point.bisected);
}

void fields(auto& field, VariantResult& variant) {
  field("name", variant.name)("outcome", variant.outcome)("budget_used", variant.budget_used);
  field.when(!variant.cause.empty())("cause", variant.cause);
}

void fields(auto& field, Record& record) {
  Findings& findings = record.findings;
  std::vector<std::string> names, evidence;
  Keys edits;
  for (const Cause& cause : findings.causes) {
    if (!cause.edit.empty()) edits[cause.name] = cause.edit;
    names.push_back(cause.name);
    evidence.push_back(cause.evidence);
  }
  Outcome outcome = findings.outcome();
  std::string reason = findings.reason();
  field("id", record.id)("kernel", record.kernel)("name", record.name)("problem", record.problem);
  field("outcome", outcome)("budget_used", findings.budget_used)("causes", names);
  field("evidence", evidence)("reason", reason)("notes", findings.notes);
  field("contract", findings.contract)("outputs", findings.outputs)("coverage", findings.coverage);
  field("tolerance", findings.tolerance)("gate", record.gate)("replay", record.replay);
  field("target", record.target)("device", record.device)("versions", record.versions);
  field.when(!findings.passes_under.empty())("passes_under", findings.passes_under);
  field.when(!edits.empty())("edits", edits);
  field.when(!findings.screened_on.empty())("screened_on", findings.screened_on);
  field.when(!findings.gaps.empty())("gaps", findings.gaps);
  field.when(!record.warnings.empty())("warnings", record.warnings);
  field.when(findings.misbehaved)("misbehaved", findings.misbehaved);
  field.when(record.planted)("planted", record.planted);
  field.when(!record.test.empty())("test", record.test);
  field.when(!record.outputs_digest.empty())("outputs_digest", record.outputs_digest);
  field("named", record.named);
  field.when(!record.requests.empty())("requests", record.requests);
  field.when(!record.expect.empty())("expect", record.expect);
  bool must_decline = record.expect == "declined";  // All that older results say of it.
  field.when(must_decline)("must_decline", must_decline);
  if (must_decline) record.expect = "declined";
  field.when(record.strict)("strict", record.strict);
  field.when(!record.omissions.empty())("omissions", record.omissions);
  field.when(!record.known_failure.empty())("known_failure", record.known_failure);
  field.when(!record.variants.empty())("variants", record.variants);
  field.when(!record.run.configuration.empty())("run", record.run);
  field.when(!record.sweep.key.empty())("sweep", record.sweep);
  findings.conclusion = Conclusion(outcome, reason);
  evidence.resize(names.size());
  findings.causes.clear();
  for (std::size_t i = 0; i < names.size(); ++i)
    findings.causes.push_back({names[i], evidence[i], edits[names[i]]});
}

template <typename T>
concept Plain = std::is_integral_v<T> || std::is_same_v<T, std::string>;

struct Writer {
  Json* object;

  Writer when(bool wanted) const { return {wanted ? object : nullptr}; }
  Writer operator()(const char* name, auto& value) const {
    if (object == nullptr) return *this;
    if (Json json = of(value); !json.is_null()) (*object)[name] = std::move(json);
    return *this;
  }

  // JSON has no infinities and no NaN.
  static Json of(double& value) {
    return std::isfinite(value) ? Json(value) : Json(number_text(value));
  }
  static Json of(float& value) {
    double short_form = parse_number(fmt::format("{:.3g}", value), "a share");
    return value == 0 ? Json(0) : of(short_form);
  }
  static Json of(Type& type) { return name_of(type); }
  static Json of(Outcome& outcome) { return name_of(outcome); }
  static Json of(Contract& contract) {
    return {{"clauses", contract.clauses()}, {"arch", contract.arch()}};
  }
  static Json of(Keys& keys) {
    Json json = Json::object();
    for (const auto& [key, value] : keys) json[key] = typed(value);
    return json;
  }
  template <typename T>
  static Json of(std::optional<T>& value) {
    return value ? of(*value) : Json();
  }
  template <typename T>
  static Json of(std::vector<T>& values) {
    Json json = Json::array();
    for (T& value : values) json.push_back(of(value));
    return json;
  }
  template <typename T>
  static Json of(T& value) {
    if constexpr (Plain<T>) {
      return value;
    } else {
      Json json;
      const Writer writer{&json};
      fields(writer, value);
      return json;
    }
  }

  // A key's value as a number or a boolean, where that reads back as the same text.
  static Json typed(const std::string& text) {
    if (text == "true" || text == "false") return text == "true";
    const char* end = text.data() + text.size();
    std::int64_t whole = 0;
    std::from_chars(text.data(), end, whole);
    if (std::to_string(whole) == text) return whole;
    double real = 0;
    std::from_chars(text.data(), end, real);
    return std::isfinite(real) && number_text(real) == text ? Json(real) : Json(text);
  }
};

struct Reader {
  const Json& object;

  Reader when(bool /*wanted*/) const { return *this; }
  Reader operator()(const char* name, auto& value) const {
    if (const auto found = object.find(name); found != object.end() && !found->is_null())
      read(*found, value);
    return *this;
  }

  static void read(const Json& json, Type& type) { type = type_named(json.get<std::string>()); }
  static void read(const Json& json, Outcome& outcome) {
    using enum Outcome;
    for (const Outcome each : {pass, fail, inconclusive, declined, crashed}) {
      outcome = each;
      if (normalised(json.get<std::string>()) == name_of(each)) return;
    }
    refuse("unknown outcome {}", in_quotes(json.get<std::string>()));
  }
  static void read(const Json& json, Contract& contract) {
    contract = Contract("", json.value("arch", ""));
    for (const Json& clause : json.at("clauses"))
      contract = contract.with(Contract(clause.get<std::string>()));
  }
  static void read(const Json& json, Keys& keys) {
    for (const auto& [key, value] : json.items()) {
      keys[key] = value.is_string()         ? value.get<std::string>()
                  : value.is_number_float() ? number_text(value.get<double>())
                                            : value.dump();
    }
  }
  template <typename T>
  static void read(const Json& json, std::optional<T>& value) {
    read(json, value.emplace());
  }
  template <typename T>
  static void read(const Json& json, std::vector<T>& values) {
    for (const Json& item : json) read(item, values.emplace_back());
  }
  template <typename T>
  static void read(const Json& json, T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      value =
          json.is_string() ? parse_number(json.get<std::string>(), "a figure") : json.get<double>();
    } else if constexpr (Plain<T>) {
      if (json.is_number_float()) refuse("{} stands where no fraction belongs", json.dump());
      value = json.get<T>();
    } else {
      const Reader reader{json};
      fields(reader, value);
    }
  }
};

void require_drawable(const ErrorMap& map) {
  if (map.worst.empty()) return;
  const auto in_range = [](std::int64_t count) { return count >= 1 && count <= max_elements; };
  if (!in_range(map.rows) || !in_range(map.columns) || !in_range(map.cell_rows) ||
      !in_range(map.cell_columns) ||
      static_cast<double>(ceil_div(map.rows, map.cell_rows)) *
              ceil_div(map.columns, map.cell_columns) !=
          map.worst.size()) {
    refuse("its error map does not fit its own size");
  }
}

}  // namespace

std::string json_line(const Record& record) {
  Record copy = record;
  copy.versions.emplace("ulpwise", ulpwise_version());
  Json json{{"format", record_format}};
  const Writer writer{&json};
  fields(writer, copy);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool is_json(std::string_view line) { return Json::accept(line); }

Record parse_record(std::string_view line) {
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    return depth < 16;
  };
  const Json json = Json::parse(line, shallow, false);
  if (!json.is_object()) refuse("it is not a JSON object");
  for (const char* needed : {"format", "kernel", "problem", "outcome"}) {
    if (!json.contains(needed)) refuse("it has no '{}', so it is not a result record", needed);
  }
  if (json["format"] != record_format) {
    refuse("it has format {}, and this version reads format {}", printable(json["format"].dump()),
           record_format);
  }
  Record record{.findings = {Conclusion(Outcome::inconclusive)}};  // With no reason yet.
  try {
    Reader::read(json, record);
  } catch (const Json::exception& error) {
    refuse("a field has the wrong type: {}", error.what());
  }
  if (record.named != "case" && record.named != "kernel" && record.named != "nothing")
    refuse_unknown("named", record.named, {"case", "kernel", "nothing"});
  for (const OutputFindings& output : record.findings.outputs) {
    require_drawable(output.map);
    if (output.first_off.size() != output.last_off.size())
      refuse("first_off and last_off differ in length");
  }
  if (record.id.empty()) record.id = stable_id(record.problem);
  return record;
}

}  // namespace ulpwise
