#include "sweeps/worker/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>

namespace ulpwise {

void Descriptor::own(int descriptor) {
  if (descriptor >= 0) {
    // Above the numbers that a worker's ends take, so that handing one over cannot close another.
    descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, worker_memory + 1);
    ::close(descriptor);
  }
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "starting a worker");
}

void Descriptor::close() {
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = -1;
}

WorkerProcess::WorkerProcess(const std::filesystem::path& program) {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  Descriptor far_end;
  socket_.own(ends[0]);
  far_end.own(ends[1]);
  memory_.own(memfd_create("ulpwise-tensors", MFD_CLOEXEC));
  output_.own(memfd_create("ulpwise-output", MFD_CLOEXEC));
  fcntl(output_.get(), F_SETFL, O_APPEND);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, far_end.get(), worker_socket);
  posix_spawn_file_actions_adddup2(&actions, memory_.get(), worker_memory);
  std::string name = program.string();
  const std::array<char*, 2> words{name.data(), nullptr};
  const int error = posix_spawn(&id_, name.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), name);
}

WorkerProcess::~WorkerProcess() {
  socket_.close();
  if (wait_for_end(std::chrono::seconds(5))) return;
  kill();
  wait_for_end(std::chrono::seconds(1));
}

std::string WorkerProcess::output() const {
  constexpr off_t longest = 1000;
  const off_t size = lseek(output_.get(), 0, SEEK_END);
  std::string text(longest, '\0');
  const ssize_t count =
      pread(output_.get(), text.data(), longest, std::max<off_t>(size - longest, 0));
  text.resize(std::max<ssize_t>(count, 0));
  return text;
}

void WorkerProcess::clear_output() const {
  [[maybe_unused]] const int ignored = ftruncate(output_.get(), 0);
}

void WorkerProcess::kill() const {
  if (!status_) ::kill(id_, SIGKILL);
}

std::optional<int> WorkerProcess::wait_for_end(std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!status_ && std::chrono::steady_clock::now() < deadline) {
    int status = 0;
    if (waitpid(id_, &status, WNOHANG) != 0) {
      status_ = status;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return status_;
}

}  // namespace ulpwise
