#include "device/gpu/mapping.hpp"

#include <algorithm>

#include "device/gpu/runtime.hpp"

#if defined(__HIP__)

#define ULPWISE_MEMORY_CALL(name) hipMem##name

namespace {

using Address = void*;
using Handle = hipMemGenericAllocationHandle_t;
using Properties = hipMemAllocationProp;
using Access = hipMemAccessDesc;
constexpr auto pinned = hipMemAllocationTypePinned;
constexpr auto on_device = hipMemLocationTypeDevice;
constexpr auto finest = hipMemAllocationGranularityMinimum;
constexpr auto read_and_write = hipMemAccessFlagsProtReadWrite;
// In HIP 6.3, hipMemMap succeeds even where it maps nothing, and hipMemUnmap then faults. Only
// hipMemSetAccess tells.
constexpr bool map_reports_failure = false;

}  // namespace

#else

#include <cuda.h>

// CUDA has these calls only in its driver. Linking that would stop the program from starting on a
// machine without one.
#define ULPWISE_MEMORY_CALL(name) reinterpret_cast<decltype(&cuMem##name)>(in_driver("cuMem" #name))

namespace {

using Address = CUdeviceptr;
using Handle = CUmemGenericAllocationHandle;
using Properties = CUmemAllocationProp;
using Access = CUmemAccessDesc;
constexpr auto pinned = CU_MEM_ALLOCATION_TYPE_PINNED;
constexpr auto on_device = CU_MEM_LOCATION_TYPE_DEVICE;
constexpr auto finest = CU_MEM_ALLOC_GRANULARITY_MINIMUM;
constexpr auto read_and_write = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
constexpr bool map_reports_failure = true;

void* in_driver(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  if (function == nullptr) throw std::runtime_error(std::string("the driver lacks ") + name);
  return function;
}

}  // namespace

#endif

namespace ulpwise::device {
namespace {

template <typename To, typename From>
To cast_address(From from) {
  return __builtin_bit_cast(To, from);
}

// Undoes whichever steps were taken, also when a later one fails.
struct Mapping {
  Address range{};
  std::size_t range_bytes = 0;
  Handle handle{};
  std::byte* start = nullptr;
  std::size_t bytes = 0;  // That are known to be mapped.

  ~Mapping() {
    // Unmapping does not wait for kernels that still use the memory.
    (void)hipDeviceSynchronize();
    if (bytes != 0) (void)unmap(cast_address<Address>(start), bytes);
    if (handle != Handle{}) (void)release(handle);
    if (range != Address{}) (void)free_range(range, range_bytes);
  }

  const decltype(+ULPWISE_MEMORY_CALL(Unmap)) unmap = ULPWISE_MEMORY_CALL(Unmap);
  const decltype(+ULPWISE_MEMORY_CALL(Release)) release = ULPWISE_MEMORY_CALL(Release);
  const decltype(+ULPWISE_MEMORY_CALL(AddressFree)) free_range = ULPWISE_MEMORY_CALL(AddressFree);
};

Properties memory_of(int device) {
  Properties properties{};
  properties.type = pinned;
  properties.location.type = on_device;
  properties.location.id = device;
  return properties;
}

void require(int status, const char* step) {
  if (status == 0) return;
  constexpr int out_of_memory = 2;  // In HIP, and in CUDA's driver.
  throw std::runtime_error(status == out_of_memory
                               ? "the GPU is out of memory"
                               : std::string(step) + " gave error " + std::to_string(status));
}

}  // namespace

std::size_t mapping_granularity(int device) {
#if defined(__HIP__)
  int supported = 0;
  require(
      hipDeviceGetAttribute(&supported, hipDeviceAttributeVirtualMemoryManagementSupported, device),
      "asking for virtual memory");
  if (supported == 0) throw std::runtime_error("the device has no virtual memory management");
#endif
  const Properties properties = memory_of(device);
  std::size_t page = 0;
  require(ULPWISE_MEMORY_CALL(GetAllocationGranularity)(&page, &properties, finest),
          "asking for the page size");
  return page;
}

GuardedMemory map_between_guards(int device, std::size_t bytes, std::size_t page) {
  const Properties properties = memory_of(device);
  const std::size_t guard = std::max(page, guard_bytes);

  const auto mapping = std::make_shared<Mapping>();
  mapping->range_bytes = bytes + 2 * guard;
  require(ULPWISE_MEMORY_CALL(AddressReserve)(&mapping->range, mapping->range_bytes, 0, {}, 0),
          "reserving addresses");
  require(ULPWISE_MEMORY_CALL(Create)(&mapping->handle, bytes, &properties, 0), "taking memory");
  mapping->start = cast_address<std::byte*>(mapping->range) + guard;
  const auto start = cast_address<Address>(mapping->start);
  require(ULPWISE_MEMORY_CALL(Map)(start, bytes, 0, mapping->handle, 0), "mapping");
  if (map_reports_failure) mapping->bytes = bytes;
  const Access access{properties.location, read_and_write};
  require(ULPWISE_MEMORY_CALL(SetAccess)(start, bytes, &access, 1), "allowing access");
  mapping->bytes = bytes;
  return {{mapping, mapping->start}, bytes};
}

}  // namespace ulpwise::device
