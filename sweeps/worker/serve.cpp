#include "sweeps/worker/serve.hpp"

#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <ulpwise/error.hpp>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <thread>

#include "sweeps/worker/channel.hpp"

namespace ulpwise {
namespace {

// The handler is reset on entry, so on return the access faults again and ends the process.
void print_fault_address(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  std::array<char, 64> line{'\n'};
  char* end = std::copy(fault_mark.begin(), fault_mark.end(), line.data() + 1);
  end = std::to_chars(end, &line.back(), reinterpret_cast<std::uintptr_t>(fault->si_addr), 16).ptr;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), end - line.data());
}

void prepare_to_crash(std::vector<char>& signal_stack) {
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  const stack_t stack{.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = print_fault_address;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND);
  sigaction(SIGSEGV, &action, nullptr);
  sigaction(SIGBUS, &action, nullptr);
}

// A kernel that spins would otherwise outlive a program that was killed.
void exit_when_orphaned() {
  std::thread([] {
    pollfd watched{.fd = worker_socket, .events = POLLRDHUP};
    while (poll(&watched, 1, -1) <= 0) {
    }
    // An idle worker has long left by then, in the orderly way that tools which trace it need.
    std::this_thread::sleep_for(std::chrono::seconds(5));
    _exit(1);
  }).detach();
}

template <typename Answer>
Reply reply_of(Answer answer) {
  const auto failure = [](Reply::Kind kind, const std::exception& error) {
    return Reply{.kind = kind, .cause = {cause::aborted, error.what()}};
  };
  try {
    return answer();
  } catch (const Crash& crash) {
    return {.kind = Reply::Kind::crash, .cause = crash.cause()};
  } catch (const std::invalid_argument& error) {
    return failure(Reply::Kind::bad_input, error);
  } catch (const NoDevice& error) {
    return failure(Reply::Kind::no_device, error);
  } catch (const NoRoom& error) {
    return failure(Reply::Kind::no_room, error);
  } catch (const std::exception& error) {
    return failure(Reply::Kind::crash, error);
  }
}

}  // namespace

int serve(std::unique_ptr<Target> (*open)(const TargetOptions&), LocalBench::Hooks hooks) {
  struct stat socket {};
  if (fstat(worker_socket, &socket) != 0 || !S_ISSOCK(socket.st_mode)) {
    std::fputs("This program runs kernels for ulpwise, which starts it.\n", stderr);
    return 2;
  }
  std::vector<char> signal_stack(1 << 16);
  prepare_to_crash(signal_stack);
  exit_when_orphaned();

  const Channel channel(worker_socket, worker_memory);
  hooks.placed = [&](const std::vector<Region>& regions) {
    channel.send(Reply{.kind = Reply::Kind::placed, .regions = regions});
  };
  std::unique_ptr<LocalBench> bench;
  while (const auto request = channel.receive_request()) {
    channel.send(reply_of([&]() -> Reply {
      switch (request->kind) {
        case Request::Kind::identify:
          return {.plugin = plugin_facts(request->kernel, request->question)};
        case Request::Kind::open:
          bench = std::make_unique<LocalBench>(open(request->target), hooks);
          return {.info = bench->info()};
        case Request::Kind::load: bench->load(request->kernel); return {};
        case Request::Kind::ask: return {.offer = bench->ask(request->round.launches.at(0))};
        case Request::Kind::run: break;
      }
      return {.result = bench->run(request->round)};
    }));
  }
  return 0;
}

}  // namespace ulpwise
