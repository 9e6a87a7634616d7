// What passes between the program and a worker: messages on a socket, tensors in shared memory.
// The two come from one build, so none of this is a lasting format.
#pragma once

#include <chrono>

#include "kernels/plugin.hpp"
#include "sweeps/bench/guarded_span.hpp"

namespace ulpwise {

// The descriptors under which a worker finds its ends.
constexpr int worker_socket = 3;
constexpr int worker_memory = 4;
// A worker that dies of a memory fault prints this, and then the address in hex.
constexpr std::string_view fault_mark = "fault address 0x";

struct Request {
  enum class Kind { identify, open, load, ask, run };
  Kind kind;
  TargetOptions target;
  std::string kernel;
  Round round;           // For `ask` too, with one launch.
  std::string question;  // For a plug-in's operation, with `identify`.
};

struct Reply {
  // `placed` comes before a run's last reply.
  enum class Kind { done, placed, bad_input, no_device, no_room, crash };
  Kind kind = Kind::done;
  Cause cause;  // The message of the last four is its evidence.
  DeviceInfo info;
  PluginFacts plugin;
  Offer offer;
  RoundResult result;
  std::vector<Region> regions;
};

// Owns neither descriptor.
class Channel {
 public:
  Channel(int socket, int memory) : socket_(socket), memory_(memory) {}

  // A message to a peer that has gone is dropped; the next receive tells.
  void send(const Request& request) const;
  void send(const Reply& reply) const;
  // Whether a message, or the peer's end, came in time.
  bool wait(std::chrono::duration<double> limit) const;
  // Empty once the peer has gone.
  std::optional<Request> receive_request() const;
  std::optional<Reply> receive_reply() const;

 private:
  int socket_;
  int memory_;
};

}  // namespace ulpwise
