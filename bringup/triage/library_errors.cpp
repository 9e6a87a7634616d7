#include "bringup/triage/library_errors.hpp"

#include <algorithm>
#include <array>

#include "bringup/triage/scanning.hpp"

namespace ulpwise {
namespace {

struct Sign {
  std::string_view words, meaning;
};

constexpr std::string_view of_miopen = "miopen-error", of_blas = "blas-error",
                           of_framework = "framework-error";

// PyTorch says CUDA for HIP in places.
constexpr auto error_sources = std::to_array<Sign>({
    {"MIOpen Error:", of_miopen},
    {"MIOpen: Error", of_miopen},
    {"MIOpen: Fatal", of_miopen},
    {"MIOpen(HIP): Error", of_miopen},
    {"MIOpen(HIP): Fatal", of_miopen},
    {"MIOpen(OpenCL): Error", of_miopen},
    {"MIOpen(OpenCL): Fatal", of_miopen},
    {"Error: miopenStatus", of_miopen},
    {"rocBLAS error", of_blas},
    {"rocblaslt error", of_blas},
    {"error: HIPBLAS_STATUS_", of_blas},
    {"HIP error", of_framework},
    {"CUDA error", of_framework},
    {"ROCm error", of_framework},
    {"HIP out of memory", of_framework},
    {"CUDA out of memory", of_framework},
    {"Triton Error [HIP]", of_framework},
});

constexpr std::string_view other_chip =
    "a library or the framework has no code for this chip; compare rocminfo with the chips that it "
    "was built for, and check HSA_OVERRIDE_GFX_VERSION";
constexpr std::string_view earlier_kernel =
    "a kernel faulted, maybe long before the call that reports it; rerun with "
    "AMD_SERIALIZE_KERNEL=3 AMD_LOG_LEVEL=4 to see which";
constexpr std::string_view not_compiled =
    "MIOpen could not compile a kernel at run time, so that kernel never ran";
constexpr std::string_view no_solver =
    "MIOpen has no solver for this problem on this chip; MIOPEN_ENABLE_LOGGING_CMD=1 prints the "
    "problem";

constexpr auto error_meanings = std::to_array<Sign>({
    {"HIPRTC_ERROR_COMPILATION", not_compiled},
    {"Code object build failed", not_compiled},
    {"amd_comgr_do_action", not_compiled},
    {"file not found",
     "the run-time compiler lacks a header; install the C++ standard library's headers, or put "
     "them on its path"},
    {"No suitable algorithm", no_solver},
    {"No solver", no_solver},
    {"database",
     "MIOpen cannot use its cache; point MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR at a "
     "local folder that can be written"},
    {"TensileLibrary", other_chip},
    {"invalid device function", other_chip},
    {"no kernel image", other_chip},
    {"illegal memory access", earlier_kernel},
    {"launch failure", earlier_kernel},
    {"device-side assert", earlier_kernel},
    {"invalid configuration argument",
     "a launch has an empty grid, or more threads or shared memory than the chip allows"},
    {"out of memory", "the GPU's memory ran out, which says nothing about a kernel's results"},
});

void add_line(std::string line, std::vector<std::string>& lines) {
  constexpr std::size_t most_lines = 10;
  if (lines.size() < most_lines && std::ranges::count(lines, line) == 0)
    lines.push_back(std::move(line));
}

}  // namespace

bool LibraryErrors::read(std::string_view entry) {
  if (!contains(entry, "rror") && !contains(entry, "Fatal") && !contains(entry, "out of memory"))
    return false;
  const auto is_in_entry = [&](const Sign& sign) { return contains(entry, sign.words); };
  const auto* const source = std::ranges::find_if(error_sources, is_in_entry);
  const bool is_of_compiler = is_compiling_ && (contains(entry, " error: ") ||
                                                contains(entry, " generated when compiling"));
  if (source == error_sources.end() && !is_of_compiler) return is_compiling_ = false;

  const std::string_view kind = source == error_sources.end() ? of_miopen : source->meaning;
  auto finding = std::ranges::find(findings_, kind, &TriageFinding::kind);
  if (finding == findings_.end()) finding = findings_.insert(finding, {std::string(kind)});
  add_line(quote_of(entry), finding->seen);
  for (const Sign& sign : error_meanings) {
    if (is_in_entry(sign)) add_line(std::string(sign.meaning), finding->inferred);
  }
  is_compiling_ = kind == of_miopen;
  return true;
}

}  // namespace ulpwise
