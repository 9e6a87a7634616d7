#include "bringup/triage/triage.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bringup/triage/allocations.hpp"
#include "bringup/triage/driver_log.hpp"
#include "bringup/triage/launches.hpp"
#include "bringup/triage/library_errors.hpp"
#include "bringup/triage/log_entries.hpp"
#include "bringup/triage/meanings.hpp"
#include "bringup/triage/scanning.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_findings = 100, most_threads = 4096, most_unknown = 10;

class LogReader {
 public:
  void read(std::string_view entry) {
    if (const FatalMessage* fatal = fatal_message_at(entry)) {
      read_fatal(*fatal, entry);
    } else if (contains(entry, "faulting addr:") && !is_runtime_entry(entry)) {
      // A queue error's second line.
      read_fatal({.kind = "memory-fault"}, entry);
    } else if (entry.starts_with("MIOpen(")) {
      if (!libraries_.read(entry)) launches_.read_miopen(entry);
    } else if (is_runtime_entry(entry)) {
      const std::size_t bracket = entry.find(']');
      const bool has_thread = bracket != entry.npos && contains(entry.substr(0, bracket), "tid:");
      const std::uint64_t thread = has_thread ? number_after(entry, "tid:").value_or(0) : 0;
      const std::string_view message =
          has_thread ? entry.substr(bracket + 1) : after(entry, " us:");
      // Levels 0 and 1 are those of errors.
      if (entry[1] <= '1') note_unknown(has_thread || contains(entry, " us:") ? message : entry);
      if (entry[1] > '1') read_runtime(message, thread);
    } else if (!driver_.read(entry) && !libraries_.read(entry)) {
      if (sounds_like_an_error(entry)) note_unknown(entry);
      if (!contains(entry, "amdgpu: ")) return;
    }
    recognised_ = true;
  }

  std::vector<TriageFinding> findings() {
    if (!recognised_)
      refuse(
          "it has no line of the HIP runtime, MIOpen or the amdgpu driver, and no framework's "
          "error; record a log with AMD_LOG_LEVEL=4 or MIOPEN_LOG_LEVEL=6");
    for (TriageFinding& finding : driver_.findings(allocations_)) add(std::move(finding));
    for (const TriageFinding& finding : libraries_.findings()) add(finding);
    for (const auto& [what, count] : errors_) {
      findings_.push_back(
          {"hip-error",
           {fmt::format("{}{}", what, count > 1 ? fmt::format(", {} times", count) : "")}});
    }
    if (unknown_count_ > unknown_.seen.size())
      unknown_.seen.push_back(fmt::format("and {} more", unknown_count_ - unknown_.seen.size()));
    if (unknown_count_ > 0) findings_.push_back(unknown_);
    return findings_;
  }

 private:
  void add(TriageFinding finding) {
    if (findings_.size() < most_findings) findings_.push_back(std::move(finding));
  }

  void note_unknown(std::string_view line) {
    const std::string quote = quote_of(line);
    if (quote.empty() || std::ranges::count(unknown_.seen, quote) > 0) return;
    if (++unknown_count_ <= most_unknown) unknown_.seen.push_back(quote);
  }

  void read_fatal(const FatalMessage& message, std::string_view entry) {
    TriageFinding finding{std::string(message.kind)};
    if (message.kind == "memory-fault") {
      read_address(entry, finding);
    } else {
      finding.seen.push_back(quote_of(entry));
      if (std::string meaning = meaning_of(entry); !meaning.empty())
        finding.inferred.push_back(std::move(meaning));
    }
    const std::string kernel = kernel_name_in(after(entry, "kernel: "));
    if (!kernel.empty()) finding.seen.push_back("the runtime names the kernel " + kernel);
    launches_.list_unfinished(finding, !kernel.empty());
    add(std::move(finding));
  }

  void read_address(std::string_view entry, TriageFinding& finding) const {
    const std::string_view rest =
        after(entry, contains(entry, "faulting addr:") ? "faulting addr:" : "on address ");
    // Without what follows it, the address may have been cut short.
    if (rest.find_first_of(".,]") == rest.npos) {
      finding.seen.emplace_back("a memory access fault, whose address is cut short");
      return;
    }
    const std::uint64_t address = number_after(rest, "").value_or(0);  // Or "(nil)".
    const std::string_view reason = up_to(after(entry, "Reason: "), ".");
    finding.seen.push_back(fmt::format("a memory access fault at {:#x}{}{}", address,
                                       reason.empty() ? "" : ": ", reason));
    allocations_.explain(address, finding);
  }

  void read_runtime(std::string_view message, std::uint64_t thread) {
    message.remove_prefix(std::min(message.find_first_not_of(' '), message.size()));
    if (!message.starts_with("Arg") && !message.starts_with("ShaderName") &&
        sounds_like_an_error(message))
      note_unknown(message);
    if (message.starts_with("hip")) return read_call(message, thread);
    if (message.starts_with("Allocate hsa")) {
      const auto start = number_after(message, "memory "), bytes = number_after(message, "size ");
      if (start && bytes) allocations_.add(*start, *bytes);
    } else if (message.starts_with("Free hsa")) {
      allocations_.release(number_after(message, "memory ").value_or(0));
    } else if (std::optional<TriageFinding> finding =
                   launches_.read_runtime(message, thread, allocations_)) {
      add(std::move(*finding));
    }
  }

  void read_call(std::string_view message, std::uint64_t thread) {
    const std::string_view name = up_to(message, " :(");
    if (calls_.size() > most_threads) calls_.clear();
    std::string& arguments = calls_[thread];
    if (!contains(message, ": Returned ")) {
      arguments = up_to(after(message, "( "), ")");
      return launches_.note_call(thread, number_after(arguments, "stream:"));
    }
    const std::string_view status = up_to(after(message, ": Returned "), " :");
    if (status.starts_with("hipError") && status != "hipErrorNotReady" &&
        errors_.size() < most_findings) {
      ++errors_[fmt::format("{} returned {}", name, status)];
    }
    if (status != "hipSuccess") return;
    if (name == "hipStreamSynchronize") launches_.finish(number_after(arguments, "stream:"));
    if (name == "hipDeviceSynchronize" || name == "hipCtxSynchronize")
      launches_.finish(std::nullopt);
    if (name == "hipFree" || name == "hipHostFree" || name == "hipFreeAsync")
      allocations_.release(number_after(arguments, "").value_or(0));
    const auto start = number_after(message, "hipSuccess : "),
               bytes = number_after(arguments, ", ");
    if (contains(name, "Malloc") && start && bytes) allocations_.add(*start, *bytes);
  }

  bool recognised_ = false;
  Allocations allocations_;
  Launches launches_;
  DriverLog driver_;
  LibraryErrors libraries_;
  std::map<std::uint64_t, std::string> calls_;  // The arguments of each thread's open call.
  std::map<std::string, std::int64_t> errors_;
  std::vector<TriageFinding> findings_;
  TriageFinding unknown_{.kind = "unknown-error"};
  std::size_t unknown_count_ = 0;
};

}  // namespace

std::vector<TriageFinding> triage(std::FILE* log) {
  LogReader reader;
  for_each_entry(log, [&](std::string_view entry) { reader.read(entry); });
  return reader.findings();
}

std::string describe(const std::vector<TriageFinding>& findings) {
  std::string text = findings.empty()
                         ? "no fault, error line, failed call or mismatched launch in this log\n"
                         : "";
  for (const TriageFinding& finding : findings) {
    text += finding.kind + "\n";
    for (const std::string& line : finding.seen)
      text += fmt::format("  seen      {}\n", printable(line));
    for (const std::string& line : finding.inferred)
      text += fmt::format("  inferred  {}\n", printable(line));
  }
  return text;
}

std::string triage_json(const std::vector<TriageFinding>& findings) {
  using Json = nlohmann::ordered_json;
  Json all = Json::array();
  for (const TriageFinding& finding : findings)
    all.push_back({{"kind", finding.kind}, {"seen", finding.seen}, {"inferred", finding.inferred}});
  return Json{{"findings", all}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ulpwise
