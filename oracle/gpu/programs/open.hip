// The oracle's GPU, on whichever target this is compiled for.
#include "device/errors.hpp"
#include "device/queue.hpp"
#include "oracle/gpu/programs/fused.hpp"
#include "oracle/gpu/programs/packing.hpp"
#include "oracle/gpu/programs/product.hpp"
#include "oracle/gpu/programs/screen.hpp"
#include "oracle/problem/gpu.hpp"

namespace ulpwise {
namespace gpu {
namespace {

class QueuedGpu final : public Gpu {
 public:
  explicit QueuedGpu(int index) : queue_(index) {}

  std::string name() override { return queue_.name(); }
  std::size_t free_bytes() override { return queue_.free_bytes(); }
  Buffer allocate(std::size_t bytes) override { return queue_.allocate(bytes); }
  Buffer allocate_on_host(std::size_t bytes) override { return queue_.allocate_on_host(bytes); }
  void upload(void* to, const void* from, std::size_t bytes) override {
    queue_.upload(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    queue_.download(to, from, bytes);
  }
  void fill(void* to, int byte, std::size_t bytes) override { queue_.fill(to, byte, bytes); }
  void finish() override { queue_.finish(); }
  void finish_all() override { queue_.finish_all(); }
  Spare& spare() override { return spare_; }

  void run(Job job) override {
    try {
      std::visit([&](const auto* own) { start(*own); }, job);
    } catch (const std::invalid_argument& no_code) {
      throw Unfit(no_code.what());
    } catch (const NoMemory&) {
      throw Unfit(too_little_memory);
    }
  }

 private:
  void start(const Fused& job) {
    queue_.run(FusedProgram{job}, job.walk.workgroups(), walk_threads);
  }
  void start(const Screen& job) {
    queue_.run(ScreenProgram{job}, job.walk.workgroups(), walk_threads);
  }
  void start(const Packing& job) {
    const PackingProgram program(job);
    queue_.run(program, program.walk.workgroups(), walk_threads);
  }
  void start(const Product& job) {
    queue_.run(ProductProgram{job}, job.batches.count * job.tiles_along(0) * job.tiles_along(1),
               Product::threads);
  }

  device::Queue queue_;
  Spare spare_;
};

}  // namespace
}  // namespace gpu

std::shared_ptr<Gpu> open_gpu(int index) { return std::make_shared<gpu::QueuedGpu>(index); }

}  // namespace ulpwise
