#include "bringup/triage/meanings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "bringup/triage/scanning.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct HsaStatus {
  std::uint64_t code;
  std::string_view name, meaning;
};

constexpr std::string_view wrong_chip =
    "the code may be for another chip; check --offload-arch and HSA_OVERRIDE_GFX_VERSION";

// The codes are those of hsa.h and hsa_ext_amd.h.
constexpr auto hsa_statuses = std::to_array<HsaStatus>({
    {0x29, "MEMORY_APERTURE_VIOLATION", "a kernel used an address beyond the largest legal one"},
    {0x2a, "ILLEGAL_INSTRUCTION", wrong_chip},
    {0x2b, "MEMORY_FAULT", "a kernel used an address that it has no access to"},
    {0x2d, "OUT_OF_REGISTERS", "a kernel asks for more registers than the chip has"},
    {0x1008, "OUT_OF_RESOURCES", "there was no memory left, perhaps for a kernel's scratch"},
    {0x1009, "INVALID_PACKET_FORMAT", "a launch was malformed"},
    {0x100f, "INVALID_ISA", wrong_chip},
    {0x1010, "INVALID_CODE_OBJECT", wrong_chip},
    {0x1016, "EXCEPTION", "a kernel trapped, as a failed assert does"},
});

bool is_error_word(std::string_view word) {
  constexpr auto words = std::to_array<std::string_view>(
      {"error", "fatal", "fault", "abort", "aborted", "aborting", "exception", "failed", "failure",
       "hang", "killed", "traceback", "sigsegv", "sigabrt", "terminate", "coredump", "dumped"});
  // HIP's own calls and statuses are read where they are logged.
  if (word.size() < 4 || word.starts_with("hip")) return false;
  return word.ends_with("Error") || contains(word, "_STATUS_ERROR") ||
         (word.size() < 10 && std::ranges::count(words, normalised(word)) > 0);
}

}  // namespace

const FatalMessage* fatal_message_at(std::string_view text) {
  for (const FatalMessage& message : fatal_messages) {
    if (text[0] == message.start[0] && text.starts_with(message.start)) return &message;
  }
  return nullptr;
}

std::string meaning_of(std::string_view message) {
  for (const HsaStatus& status : hsa_statuses) {
    if (up_to(after(message, "HSA_STATUS_ERROR_"), " :.,") == status.name ||
        number_after(message, "status:") == status.code)
      return fmt::format("HSA_STATUS_ERROR_{}: {}", status.name, status.meaning);
  }
  if (contains(message, "GPU Hang"))
    return "a kernel did not end, or the GPU was reset for another process; see dmesg";
  if (contains(message, "Memory in use"))
    return "in a container, SELinux may be keeping the runtime from mapping /dev/kfd";
  if (contains(message, "ECC")) return "the GPU's memory had an error that could not be corrected";
  return std::string(contains(message, "NoBinaryForGpu") ? wrong_chip : "");
}

bool sounds_like_an_error(std::string_view text) {
  const auto in_word = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  for (auto start = text.begin();
       (start = std::find_if(start, text.end(), in_word)) != text.end();) {
    const auto end = std::find_if_not(start, text.end(), in_word);
    if (is_error_word({start, end}) && !std::string_view(text.begin(), start).ends_with("no "))
      return true;
    start = end;
  }
  return false;
}

}  // namespace ulpwise
