#include "cases/inputs/generator.hpp"

#include <algorithm>

#include "device/device.hpp"

namespace ulpwise {
namespace {

struct Generation {
  struct Shared {};
  // A site is found by division once for so many elements.
  static constexpr std::int64_t run = 16;

  Generator generator;
  std::byte* data;
  unsigned* differs;

  template <typename Code>
  ULPWISE_DEVICE void visit(std::int64_t index, std::uint32_t code) const {
    Code& element = reinterpret_cast<Code*>(data)[index];
    if (differs == nullptr) {
      element = static_cast<Code>(code);
    } else if (element != code) {
      *differs = 1;
    }
  }

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    using namespace device;
    const std::int64_t size = generator.size(), stride = workgroup_count() * thread_count() * run;
    const int bytes = generator.element_bytes();
    const auto use = [&](std::int64_t index, std::uint32_t code) {
      if (bytes == 4) visit<std::uint32_t>(index, code);
      if (bytes == 2) visit<std::uint16_t>(index, code);
      if (bytes == 1) visit<std::uint8_t>(index, code);
    };
    for (std::int64_t first = (workgroup_index() * thread_count() + thread_index()) * run;
         first < size; first += stride)
      generator.for_each(first, first + run < size ? first + run : size, use);
  }
};

}  // namespace

void launch_generator(const Generator& generator, std::byte* data, unsigned* differs,
                      void* stream) {
  constexpr int threads = 256;
  constexpr std::int64_t per_workgroup = 8 * Generation::run * threads, most_workgroups = 1 << 16;
  const std::int64_t workgroups = std::min(generator.size() / per_workgroup + 1, most_workgroups);
  device::launch(Generation{generator, data, differs}, workgroups, threads, stream);
}

}  // namespace ulpwise
