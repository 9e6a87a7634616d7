// A stand-in for libamdhip64, after AMD's API reference, to be preloaded. Device memory is the
// host's, so a plug-in in plain C can work on it. A launch is checked, and runs nothing.
//
// STAND_IN lists the chip and what goes wrong, as in "chip=gfx1201 lost_ms=30":
//   no_virtual_memory   the device says that it has none
//   broken_mapping      it says that it has, and then refuses to map
//   silent_mapping=N    as in HIP 6.3, mapping N bytes or more does nothing and reports success
//   bytes=N             all the memory that there is
//   lost_ms=N           a fresh mapping loses stores for so long
//   fault=error|abort   a launch makes later calls fail, or ends the process as ROCr does
//   log=FILE            gets a line for each mapping and launch
#include <hip/hip_runtime_api.h>
#include <sys/mman.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <utility>

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t page = 4096;

std::optional<std::string> setting(const std::string& name) {
  const char* all = std::getenv("STAND_IN");
  std::istringstream words(all != nullptr ? all : "");
  for (std::string word; words >> word;) {
    if (word == name) return "";
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::string chip() { return setting("chip").value_or("gfx942"); }

void record(const char* event) {
  if (const auto file = setting("log")) std::ofstream(*file, std::ios::app) << event << "\n";
}

struct Range {
  std::size_t bytes = 0;
  bool accessible = true;
  Clock::time_point takes_stores_from{};
};

struct Configuration {
  dim3 grid, block;
  std::size_t shared_bytes = 0;
  hipStream_t stream = nullptr;
};

struct Device {
  std::map<const void*, Range> memory;  // Allocated or mapped.
  std::map<const void*, std::size_t> reserved, handles;
  std::map<const void*, bool> has_code;  // By a kernel's stub on the host.
  std::set<hipStream_t> streams{nullptr};
  std::size_t used = 0;
  hipError_t last = hipSuccess, fault = hipSuccess;
  Configuration pushed;
};

// It outlives the static objects that call the runtime.
Device& device() {
  static auto* const only = new Device;
  return *only;
}

// Since ROCm 7, a later success does not clear the last error.
hipError_t refuse(hipError_t status) { return device().last = status; }

hipError_t valid_if(bool valid) { return valid ? hipSuccess : refuse(hipErrorInvalidValue); }

hipError_t take(std::size_t bytes) {
  if (device().used + bytes > std::stoull(setting("bytes").value_or("17179869184")))
    return refuse(hipErrorOutOfMemory);
  device().used += bytes;
  return hipSuccess;
}

template <typename Value, typename Size>
Value* holding(std::map<const void*, Value>& ranges, const void* start, std::size_t bytes,
               Size size) {
  auto found = ranges.upper_bound(start);
  if (found-- == ranges.begin()) return nullptr;
  const auto offset = static_cast<const char*>(start) - static_cast<const char*>(found->first);
  return offset + bytes <= size(found->second) ? &found->second : nullptr;
}

Range* memory_at(const void* start, std::size_t bytes) {
  return holding(device().memory, start, bytes, [](const Range& range) { return range.bytes; });
}

template <typename Access>
hipError_t access(const void* start, std::size_t bytes, bool stores, Access make) {
  if (device().fault != hipSuccess) return refuse(device().fault);
  if (bytes == 0) return hipSuccess;
  const Range* range = memory_at(start, bytes);
  if (range == nullptr || !range->accessible) return refuse(hipErrorInvalidValue);
  if (!stores || Clock::now() >= range->takes_stores_from) make();
  return hipSuccess;
}

void* pages(void* at, std::size_t bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
  return mmap(at, bytes, protection, flags, -1, 0);
}

// Clang's offload bundle has a mark, a count, and for each entry an offset, a size and a name.
bool bundles_the_chip(const char* bundle) {
  const auto next = [&] {
    std::uint64_t word = 0;
    std::memcpy(&word, bundle, sizeof word);
    bundle += sizeof word;
    return word;
  };
  bundle += std::strlen("__CLANG_OFFLOAD_BUNDLE__");
  for (std::uint64_t entries = next(); entries > 0; --entries) {
    bundle += 2 * sizeof(std::uint64_t);
    const std::uint64_t length = next();
    if (std::string_view(bundle, length).ends_with("-" + chip())) return true;
    bundle += length;
  }
  return false;
}

}  // namespace

extern "C" {

hipError_t hipGetLastError() { return std::exchange(device().last, hipSuccess); }

const char* hipGetErrorString(hipError_t status) {
  switch (status) {
    case hipSuccess: return "no error";
    case hipErrorInvalidValue: return "invalid argument";
    case hipErrorOutOfMemory: return "out of memory";
    case hipErrorInvalidDeviceFunction: return "invalid device function";
    case hipErrorIllegalAddress: return "an illegal memory access was encountered";
    default: return "unknown error";
  }
}

hipError_t hipDriverGetVersion(int* version) { return *version = HIP_VERSION, hipSuccess; }
hipError_t hipRuntimeGetVersion(int* version) { return *version = HIP_VERSION, hipSuccess; }
hipError_t hipGetDeviceCount(int* count) { return *count = 1, hipSuccess; }
hipError_t hipGetDevice(int* index) { return *index = 0, hipSuccess; }
hipError_t hipSetDevice(int index) {
  return index == 0 ? hipSuccess : refuse(hipErrorInvalidDevice);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int index) {
  const bool cdna = chip().starts_with("gfx9");
  *properties = {};
  std::strcpy(properties->name, "a stand-in");
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s%s", chip().c_str(),
                cdna ? ":sramecc+:xnack-" : "");
  properties->warpSize = cdna ? 64 : 32;
  properties->multiProcessorCount = 8;
  return hipSetDevice(index);
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int index) {
  *value = setting("no_virtual_memory") ? 0 : 1;
  return valid_if(attribute == hipDeviceAttributeVirtualMemoryManagementSupported && index == 0);
}

hipError_t hipStreamCreate(hipStream_t* stream) {
  device().streams.insert(*stream = reinterpret_cast<hipStream_t>(new char));
  return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  return valid_if(device().streams.erase(stream) > 0);
}

hipError_t hipDeviceSynchronize() {
  return device().fault == hipSuccess ? hipSuccess : refuse(device().fault);
}

hipError_t hipMalloc(void** start, std::size_t bytes) {
  if (const hipError_t status = take(bytes); status != hipSuccess) return status;
  device().memory[*start = pages(nullptr, bytes, PROT_READ | PROT_WRITE)] = {bytes};
  return hipSuccess;
}

hipError_t hipFree(void* start) {
  const auto range = device().memory.extract(start);
  if (!range) return valid_if(start == nullptr);
  device().used -= range.mapped().bytes;
  return valid_if(munmap(start, range.mapped().bytes) == 0);
}

hipError_t hipMemset(void* to, int byte, std::size_t bytes) {
  return access(to, bytes, true, [&] { std::memset(to, byte, bytes); });
}

hipError_t hipMemcpy(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind) {
  const bool uploads = kind == hipMemcpyHostToDevice;
  return access(uploads ? to : from, bytes, uploads, [&] { std::memcpy(to, from, bytes); });
}

hipError_t hipMemGetAllocationGranularity(std::size_t* granularity,
                                          const hipMemAllocationProp* properties,
                                          hipMemAllocationGranularity_flags /*option*/) {
  if (setting("no_virtual_memory")) return refuse(hipErrorNotSupported);
  *granularity = page;
  return valid_if(properties->type == hipMemAllocationTypePinned &&
                  properties->location.type == hipMemLocationTypeDevice);
}

hipError_t hipMemAddressReserve(void** start, std::size_t bytes, std::size_t /*alignment*/,
                                void* /*hint*/, unsigned long long flags) {
  if (bytes % page != 0 || flags != 0) return refuse(hipErrorInvalidValue);
  device().reserved[*start = pages(nullptr, bytes, PROT_NONE)] = bytes;
  return hipSuccess;
}

hipError_t hipMemAddressFree(void* start, std::size_t bytes) {
  const auto range = device().reserved.extract(start);
  return valid_if(range && range.mapped() == bytes && munmap(start, bytes) == 0);
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* handle, std::size_t bytes,
                        const hipMemAllocationProp* properties, unsigned long long flags) {
  if (bytes % page != 0 || flags != 0 || properties->location.id != 0)
    return refuse(hipErrorInvalidValue);
  if (const hipError_t status = take(bytes); status != hipSuccess) return status;
  device().handles[*handle = reinterpret_cast<hipMemGenericAllocationHandle_t>(new char)] = bytes;
  return hipSuccess;
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle) {
  const auto taken = device().handles.extract(handle);
  if (taken) device().used -= taken.mapped();
  return valid_if(!taken.empty());
}

hipError_t hipMemMap(void* start, std::size_t bytes, std::size_t offset,
                     hipMemGenericAllocationHandle_t handle, unsigned long long flags) {
  if (setting("broken_mapping")) return refuse(hipErrorNotSupported);
  if (const auto least = setting("silent_mapping"); least && bytes >= std::stoull(*least))
    return hipSuccess;
  const auto taken = device().handles.find(handle);
  if (offset != 0 || flags != 0 || taken == device().handles.end() || taken->second != bytes ||
      reinterpret_cast<std::uintptr_t>(start) % page != 0 ||
      holding(device().reserved, start, bytes, std::identity()) == nullptr)
    return refuse(hipErrorInvalidValue);
  const std::chrono::milliseconds lost(std::stoi(setting("lost_ms").value_or("0")));
  device().memory[start] = {bytes, false, Clock::now() + lost};
  record("map");
  return hipSuccess;
}

hipError_t hipMemSetAccess(void* start, std::size_t bytes, const hipMemAccessDesc* access,
                           std::size_t count) {
  Range* range = memory_at(start, bytes);
  if (range == nullptr || count != 1) return refuse(hipErrorInvalidValue);
  range->accessible = access->flags == hipMemAccessFlagsProtReadWrite;
  pages(start, bytes, range->accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
  return hipSuccess;
}

hipError_t hipMemUnmap(void* start, std::size_t bytes) {
  const auto range = device().memory.extract(start);
  if (!range) std::raise(SIGSEGV);  // HIP 6.3 follows a null pointer.
  return valid_if(range.mapped().bytes == bytes && pages(start, bytes, PROT_NONE) == start);
}

// The calls that clang writes for a program's kernels. A module is the wrapper of its bundle,
// whose second word points to that.
// NOLINTBEGIN(bugprone-reserved-identifier)
const void* __hipRegisterFatBinary(const void* wrapper) { return wrapper; }
void __hipUnregisterFatBinary(const void* /*module*/) {}

void __hipRegisterFunction(const char* const* module, const void* stub, ...) {
  device().has_code[stub] = bundles_the_chip(module[1]);
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes,
                                      hipStream_t stream) {
  device().pushed = {grid, block, shared_bytes, stream};
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                     hipStream_t* stream) {
  const Configuration& pushed = device().pushed;
  *grid = pushed.grid, *block = pushed.block, *shared_bytes = pushed.shared_bytes,
  *stream = pushed.stream;
  return hipSuccess;
}
// NOLINTEND(bugprone-reserved-identifier)

hipError_t hipLaunchKernel(const void* stub, dim3 grid, dim3 block, void** /*arguments*/,
                           std::size_t /*shared_bytes*/, hipStream_t stream) {
  if (!device().has_code[stub]) return refuse(hipErrorInvalidDeviceFunction);
  // AMD counts a grid in threads, in 32 bits.
  if (grid.x == 0 || block.x == 0 || block.x > 1024 || std::uint64_t{grid.x} * block.x > UINT32_MAX)
    return refuse(hipErrorInvalidConfiguration);
  if (!device().streams.contains(stream)) return refuse(hipErrorInvalidValue);
  record("launch");
  if (setting("fault") == "error") device().fault = hipErrorIllegalAddress;
  if (setting("fault") != "abort") return hipSuccess;
  std::fputs(
      "Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x1000. Reason: Unknown.\n",
      stderr);
  std::abort();
}

}  // extern "C"
