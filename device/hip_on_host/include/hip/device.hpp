// What HIP source that was built for `host` asks of the program that runs it. A plug-in and its
// worker are built apart, so only plain types cross, and all calls go through one object.
// One CPU thread uses it at a time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ulpwise::hip_on_host {

// Goes up with any change to this file's types.
constexpr int interface_version = 1;

constexpr std::size_t most_dynamic_shared_bytes =
    160 * 1024;  // gfx950's, the most of any AMD chip.
// So much past a launch's dynamic shared memory is watched for stray writes.
constexpr std::size_t watched_bytes = 4096;

struct Bytes {
  void* start;
  std::size_t size;
};

struct Launch {
  // Called whenever a thread starts or goes on, to set threadIdx and the like.
  void (*enter)(void* kernel, std::int64_t workgroup, int thread);
  void (*run)(void* kernel);
  void (*destroy)(void* kernel);
  void* kernel;
  std::int64_t workgroups;
  int threads;
  int wave_size;
  Bytes dynamic_shared;
};

// One lane's part in a shuffle or a vote.
struct Offer {
  std::uint64_t value;
  int source_lane;
  std::uint64_t mask;  // The lanes that must take part; or 0, for those that get to the same line.
  int line;
};

struct Answer {
  std::uint64_t value;    // The source lane's; or 0 if it took no part, as ds_bpermute gives.
  std::uint64_t nonzero;  // The lanes whose value was not 0.
};

class Device {
 public:
  virtual int wave_size() const = 0;
  virtual int compute_units() const = 0;
  virtual void enqueue(const Launch& launch, void* stream) = 0;
  // Throws if a kernel traps or hangs.
  virtual void synchronize() = 0;

  // The rest is for a kernel's threads.
  // Gives the workgroup its own copy of a static variable, if it has none yet.
  virtual void share(Bytes variable) = 0;
  // Returns how many threads voted true.
  virtual int barrier(bool vote) = 0;
  virtual Answer exchange(const Offer& offer) = 0;
  virtual void yield() = 0;
  virtual void trap() = 0;

 protected:
  ~Device() = default;
};

}  // namespace ulpwise::hip_on_host

// Weak, so that a program which only asks a plug-in for its name can load it.
extern "C" [[gnu::weak, gnu::visibility("default")]] ulpwise::hip_on_host::Device*
ulpwise_host_device();
