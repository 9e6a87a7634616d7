// A bench holds one kernel, and launches it on poisoned and guarded memory. It never judges values.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cases/placement.hpp"
#include "kernels/target.hpp"
#include "oracle/findings.hpp"

namespace ulpwise {

struct Launch {
  // Its tensors are row-major, in ordinary memory. An output needs none, nor does an input whose
  // placement has a generator.
  Call call;
  Placements placements;
};

// What the kernel says about a call.
struct Offer {
  std::optional<std::string> declined;
  Promises promises;
  Workspace workspace;
  // All that it lists, if the call asks for all; or else the one named, if it knows that one.
  std::vector<std::string> variants;
};

// A tensor can touch only one guard at a time, and neither poison shows every fault.
enum class Guarding {
  nan_at_end,       // NaN in all that is not input; each tensor ends at a guard page.
  finite_at_start,  // A finite value instead; each tensor starts at a guard page.
};

// The byte that fills all that is not input.
std::uint8_t poison_byte(Guarding guarding, Type type);

// One launch, or two at once on two streams, each with a workspace of its own.
struct Round {
  std::vector<Launch> launches;
  Guarding guarding = Guarding::nan_at_end;
  // The first launch gets the workspace as the last round's first launch left it.
  bool reuse_workspace = false;
};

struct RoundResult {
  Tensors outputs;                // Of the last launch, row-major.
  std::vector<Cause> trespasses;  // Writes to anything else.
  // Only from a kernel in this process, which may return more than can be judged.
  std::vector<std::string> omissions;
};

// A launch did not finish. what() is the evidence.
class Crash : public std::runtime_error {
 public:
  explicit Crash(const Cause& cause) : std::runtime_error(cause.evidence), name_(cause.name) {}
  Cause cause() const { return {name_, what()}; }

 private:
  std::string name_;
};

// The target has too little memory for the round, which says nothing about the kernel.
class NoRoom : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// From a launch: only now has the kernel found that it does not support the call.
class LateRefusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  std::vector<Cause> trespasses;  // Of the round until then.
};

// Any call may throw BadInput, Crash, or NoDevice once the device has stopped answering.
class Bench {
 public:
  virtual ~Bench() = default;

  virtual DeviceInfo info() = 0;
  // Replaces the kernel by a new instance.
  virtual void load(const std::string& kernel) = 0;
  // Reads no tensor's elements.
  virtual Offer ask(const Launch& launch) = 0;
  virtual RoundResult run(const Round& round) = 0;
  // Drops as much as it can of what earlier calls left behind. load() must follow.
  virtual void forget() {}
  // Whether that is everything, a kernel's static variables included.
  virtual bool forgets_all() const { return false; }
  // Whether run() is where its kernels decline, by LateRefusal.
  virtual bool refuses_late() const { return false; }
};

// The causes that the runner names itself.
namespace cause {
constexpr const char* never_written = "never-written";
constexpr const char* out_of_bounds_write = "out-of-bounds-write";
constexpr const char* input_changed = "input-changed";
constexpr const char* memory_fault = "memory-fault";
constexpr const char* hang = "hang";
constexpr const char* aborted = "abort";
constexpr const char* not_repeatable = "not-repeatable";
constexpr const char* reads_unused_memory = "reads-unused-memory";
constexpr const char* stale_workspace = "stale-workspace";
constexpr const char* depends_on_history = "depends-on-history";
constexpr const char* not_declined = "not-declined";
constexpr const char* wrongly_declined = "wrongly-declined";
}  // namespace cause

}  // namespace ulpwise
