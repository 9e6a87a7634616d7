#include "bringup/triage/launches.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "bringup/triage/scanning.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_unfinished = 32, most_arguments = 64, most_keys = 1 << 14;

// A softmax key spells its input as n_x1c_x5h_x1w_x1. 0 for other keys.
std::uint64_t elements_in(std::string_view key) {
  std::uint64_t count = 1;
  for (const char* mark : {"n_x", "c_x", "h_x", "w_x"})
    count *= number_after(key, mark).value_or(0);
  return count;
}

std::uint64_t element_bytes(std::string_view argument) {
  return argument.starts_with("half*") || argument.starts_with("ushort*") ? 2
         : argument.starts_with("float*")                                 ? 4
                                                                          : 0;
}

}  // namespace

void Launches::read_miopen(std::string_view entry) {
  if (contains(entry, "invoker for problem "))
    key_ = up_to(after(entry, "invoker for problem "), " ");
}

void Launches::note_call(std::uint64_t thread, std::optional<std::uint64_t> stream) {
  if (building_.size() > most_keys) building_.clear();
  building_[thread] = {.stream = stream, .thread = thread};
}

std::optional<TriageFinding> Launches::read_runtime(std::string_view message, std::uint64_t thread,
                                                    Allocations& allocations) {
  if (message.starts_with("Arg")) {
    if (building_.size() > most_keys) building_.clear();
    const std::string_view rest = after(message, ": "), name = up_to(rest, "=");
    const auto pointer = number_after(rest, "ptr:"), start = number_after(rest, "obj:["),
               end = number_after(after(rest, "obj:["), "-");
    const std::uint64_t bytes =
        start && end && *end > *start && contains(rest, "]") ? *end - *start : 0;
    if (bytes > 0) allocations.add_if_unknown(*start, bytes);
    std::string text =
        fmt::format("{}= {}", name.substr(0, 80),
                    pointer ? fmt::format("{:#x}", *pointer) : up_to(after(rest, "val:"), " "));
    if (bytes > 0) text += fmt::format(" ({} bytes)", bytes);
    std::vector<Argument>& arguments = building_[thread].arguments;
    if (arguments.size() < most_arguments)
      arguments.push_back({text, pointer == start ? bytes : 0});
  } else if (message.starts_with("ShaderName")) {
    Logged& next = building_[thread];
    unfinished_.push_back(
        {kernel_name_in(after(message, ": ")), "", std::move(next.arguments), next.stream, thread});
    next.arguments.clear();
    if (unfinished_.size() > most_unfinished) {
      unfinished_.pop_front();
      ++dropped_;
    }
    return match_cache_key(unfinished_.back());
  } else if (const auto scratch = number_after(message, "private_seg_size=")) {
    const auto own = std::find_if(unfinished_.rbegin(), unfinished_.rend(),
                                  [&](const Logged& each) { return each.thread == thread; });
    if (own != unfinished_.rend())
      own->scratch = fmt::format(", with {} bytes of scratch for each thread", *scratch);
  }
  return std::nullopt;
}

std::optional<TriageFinding> Launches::match_cache_key(const Logged& launch) {
  if (key_.empty() || launch.name.starts_with("__amd_rocclr")) return std::nullopt;
  if (launches_by_key_.size() > most_keys) launches_by_key_.clear();
  const std::string key = std::exchange(key_, "");
  const std::int64_t number = ++launches_by_key_[key];
  const std::uint64_t elements = elements_in(key);
  for (const Argument& argument : launch.arguments) {
    // Only a buffer that fits another type exactly says anything: pools hand out larger ones.
    const std::uint64_t own = element_bytes(argument.text), other = own == 2 ? 4 : 2;
    if (number == 1 || own == 0 || elements == 0 || argument.buffer_bytes != elements * other)
      continue;
    return TriageFinding{"stale-kernel",
                         {fmt::format("{} launch of {} reused the first one's cache key, {}",
                                      number == 2 ? "the second" : "a later", launch.name, key),
                          fmt::format("it took {} arguments for {} elements in {}-byte buffers",
                                      up_to(argument.text, " "), elements, argument.buffer_bytes)},
                         {fmt::format("the data has {} bytes an element and the kernel was built "
                                      "for {}, so the cache key omits the element type",
                                      other, own)}};
  }
  return std::nullopt;
}

void Launches::finish(std::optional<std::uint64_t> stream) {
  std::erase_if(unfinished_, [&](const Logged& launch) {
    return !stream || !launch.stream || launch.stream == stream;
  });
  if (unfinished_.empty()) dropped_ = 0;
}

void Launches::list_unfinished(TriageFinding& finding, bool is_named) const {
  const std::int64_t count = std::ssize(unfinished_) + dropped_;
  finding.seen.push_back(fmt::format("{} {} launched since the last synchronisation{}", count,
                                     count == 1 ? "kernel was" : "kernels were",
                                     dropped_ > 0 ? "; the latest are:"
                                     : count == 0 ? ""
                                                  : ":"));
  for (const Logged& launch : unfinished_) {
    std::vector<std::string_view> arguments;
    arguments.reserve(launch.arguments.size());
    for (const Argument& argument : launch.arguments) arguments.push_back(argument.text);
    finding.seen.push_back(
        fmt::format("  {}({}){}", launch.name, fmt::join(arguments, ", "), launch.scratch));
  }
  if (unfinished_.empty() || is_named) return;
  if (count == 1) return finding.inferred.push_back(unfinished_[0].name + " is likely at fault");
  finding.inferred.push_back(fmt::format(
      "any of them may be at fault, the last being {}; AMD_SERIALIZE_KERNEL=3 would leave only one",
      unfinished_.back().name));
}

}  // namespace ulpwise
