// What the oracle needs of a GPU. The functions are those of device/queue.hpp.
#pragma once

#include <ulpwise/gpu.hpp>

#include <mutex>
#include <stdexcept>
#include <string>
#include <variant>

namespace ulpwise {
namespace gpu {

using Buffer = std::shared_ptr<std::byte>;
// In gpu/jobs.hpp.
struct Fused;
struct Product;
struct Screen;
// Copies a strided tensor's elements into row-major order.
struct Packing {
  std::byte *from, *to;
  Shape shape, strides;
  int bytes;  // Of an element.
};
using Job = std::variant<const Fused*, const Product*, const Screen*, const Packing*>;

// The CPU must do the work. what() says why, as a clause.
class Unfit : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

constexpr const char* too_little_memory = "the GPU has too little free memory";

// It keeps the GPU open. Throws Unfit.
Buffer allocated(const std::shared_ptr<Gpu>& gpu, std::size_t bytes);

}  // namespace gpu

class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual std::string name() = 0;
  virtual std::size_t free_bytes() = 0;
  virtual gpu::Buffer allocate(std::size_t bytes) = 0;
  virtual gpu::Buffer allocate_on_host(std::size_t bytes) = 0;
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* to, int byte, std::size_t bytes) = 0;
  virtual void run(gpu::Job job) = 0;
  virtual void finish() = 0;
  virtual void finish_all() = 0;

  // What Remote keeps from one verdict to the next.
  struct Spare {
    std::mutex mutex;
    std::vector<gpu::Buffer> slabs;
    std::vector<std::byte*> pages;
    gpu::Buffer tables;
  };
  virtual Spare& spare() = 0;
};

}  // namespace ulpwise
