#include "sweeps/worker/worker_bench.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "oracle/problem/text.hpp"
#include "sweeps/worker/fatal_messages.hpp"

namespace ulpwise {
namespace {

// Opening a GPU, or a vendor's library, can take long however short the launches are.
constexpr std::chrono::duration<double> time_to_load{60};

std::string last_words(std::string_view output) {
  const std::vector<std::string> lines = split(output.substr(0, output.rfind(fault_mark)), "\n");
  if (lines.empty()) return "";
  std::string line = lines.back();
  std::replace_if(
      line.begin(), line.end(), [](unsigned char letter) { return letter < 0x20 || letter > 0x7e; },
      '?');
  return "; it last printed: " + line;
}

std::string fault_place(const std::string& output, const std::vector<Region>& regions) {
  const std::size_t mark = output.rfind(fault_mark);
  if (mark == std::string::npos || regions.empty()) return "a memory fault";
  const std::uint64_t address = std::strtoull(&output[mark + fault_mark.size()], nullptr, 16);
  const auto distance = [&](const Region& region) {
    return address < region.start ? region.start - address
                                  : address - std::min(address, region.start + region.bytes);
  };
  const Region& nearest = *std::min_element(
      regions.begin(), regions.end(),
      [&](const Region& left, const Region& right) { return distance(left) < distance(right); });
  constexpr std::uint64_t near = 1 << 16;
  if (distance(nearest) > near)
    return fmt::format("an access at {:#x}, outside every buffer", address);
  return "an access at " + place_in(nearest, address);
}

Cause cause_of_death(int status, const std::string& output, const std::vector<Region>& regions) {
  if (!WIFSIGNALED(status)) {
    return {cause::aborted, fmt::format("the worker exited with status {}{}", WEXITSTATUS(status),
                                        last_words(output))};
  }
  const int signal = WTERMSIG(status);
  if (signal == SIGSEGV || signal == SIGBUS)
    return {cause::memory_fault, fault_place(output, regions)};
  // ROCm's runtime reports what befell the GPU, and then aborts.
  const auto printed = [&](std::string_view text) { return output.find(text) != output.npos; };
  const bool gpu_fault = std::ranges::any_of(fatal_messages, [&](const FatalMessage& message) {
    return message.kind == cause::memory_fault && printed(message.start);
  });
  return {gpu_fault             ? cause::memory_fault
          : printed("GPU Hang") ? cause::hang
                                : cause::aborted,
          fmt::format("the worker died of signal {} ({}){}", signal, strsignal(signal),
                      last_words(output))};
}

bool may_do_without_gpu() {
  const auto is_set_to = [](const char* name, std::string_view value) {
    const char* given = std::getenv(name);
    return given != nullptr && given == value;
  };
  return is_set_to("ULPWISE_ALLOW_NO_GPU", "1") || is_set_to("CUDA_VISIBLE_DEVICES", "") ||
         is_set_to("CUDA_VISIBLE_DEVICES", "-1");
}

}  // namespace

void WorkerBench::start() {
  if (stuck_) throw NoDevice("a worker could not be ended");
  if (process_) return;
  try {
    process_ = std::make_unique<WorkerProcess>(options_.program);
    info_ = exchange({.kind = Request::Kind::open, .target = options_.target}, time_to_load).info;
  } catch (const std::runtime_error& error) {
    process_.reset();
    throw NoDevice(error.what());
  }
}

DeviceInfo WorkerBench::info() {
  if (!info_) start();
  return info_.value();
}

void WorkerBench::load(const std::string& kernel) {
  start();
  process_->clear_output();
  exchange({.kind = Request::Kind::load, .kernel = kernel}, time_to_load);
}

PluginFacts WorkerBench::identify(const std::string& plugin, const std::string& question) {
  start();
  try {
    return exchange({.kind = Request::Kind::identify, .kernel = plugin, .question = question},
                    time_to_load)
        .plugin;
  } catch (const Crash& crash) {
    refuse("{} crashed {}: {}", printable(plugin),
           question.empty() ? "while it was loaded"
                            : "in its formula, which may read no tensor's elements",
           crash.what());
  }
}

Offer WorkerBench::ask(const Launch& launch) {
  return exchange({.kind = Request::Kind::ask, .round = {.launches = {launch}}}, time_to_load)
      .offer;
}

RoundResult WorkerBench::run(const Round& round) {
  double elements = 0;
  for (const auto& [name, tensor] : round.launches.at(0).call.problem.tensors())
    elements += static_cast<double>(tensor.size());
  const std::chrono::duration<double> usual(
      60 + elements * (options_.target_name == "host" ? 1e-4 : 1e-6));
  return exchange({.kind = Request::Kind::run, .round = round}, options_.timeout.value_or(usual))
      .result;
}

int WorkerBench::bury(bool kill) {
  constexpr std::chrono::seconds patience{20};
  if (kill || !process_->wait_for_end(patience)) process_->kill();
  const std::optional<int> status = process_->wait_for_end(patience);
  stuck_ = !status;
  return status.value_or(SIGKILL);
}

Reply WorkerBench::exchange(const Request& request, std::chrono::duration<double> timeout) {
  const Channel channel = process_->channel();
  channel.send(request);
  std::vector<Region> regions;
  Cause crash{cause::hang, fmt::format("it had not finished after {:g} s", timeout.count())};
  while (channel.wait(timeout)) {
    std::optional<Reply> reply = channel.receive_reply();
    if (!reply) {
      const int status = bury(false);
      crash = cause_of_death(status, process_->output(), regions);
      break;
    }
    if (reply->kind == Reply::Kind::done) return std::move(*reply);
    if (reply->kind == Reply::Kind::bad_input) throw BadInput(reply->cause.evidence);
    if (reply->kind == Reply::Kind::no_device) throw NoDevice(reply->cause.evidence);
    if (reply->kind == Reply::Kind::no_room) throw NoRoom(reply->cause.evidence);
    if (reply->kind == Reply::Kind::crash) {
      crash = reply->cause;
      break;
    }
    regions = std::move(reply->regions);
  }
  bury(true);
  process_.reset();
  throw Crash(crash);
}

WorkerOptions choose_worker(const std::filesystem::path& folder, std::string_view target,
                            WorkerOptions options, const std::filesystem::path& devices) {
  const std::string wanted = normalised(target);
  std::string lost;
  for (const std::string name : {"hip", "cuda", "host"}) {
    if (wanted != name && wanted != "auto") continue;
    if (name == "host" && !lost.empty() && !may_do_without_gpu()) {
      refuse("{}; to run on the CPU, give --target host or set ULPWISE_ALLOW_NO_GPU=1", lost);
    }
    options.program = folder / ("ulpwise-worker-" + name);
    options.target_name = name;
    try {
      if (!exists(options.program)) {
        throw NoDevice(fmt::format("it was not built (there is no {})", options.program.string()));
      }
      WorkerBench(options).info();
      return options;
    } catch (const NoDevice& error) {
      if (wanted == name || name == "host") refuse("target {} cannot run: {}", name, error.what());
      if (exists(options.program) && exists(devices / (name == "hip" ? "kfd" : "nvidiactl")))
        lost =
            fmt::format("target {} cannot run, though its driver is here: {}", name, error.what());
    }
  }
  refuse_unknown("target", target, {"auto", "host", "cuda", "hip"});
}

}  // namespace ulpwise
