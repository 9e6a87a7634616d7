// ulpwise-hip-on-host COMPILER FLAG... -o OBJECT -c SOURCE, as CMake calls a compiler's launcher.
// HIP is translated after it is preprocessed, so that kernels in headers and macros are too.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <sstream>
#include <system_error>
#include <vector>

#include "device/hip_on_host/translate.hpp"

namespace {

using Command = std::vector<std::string>;

bool succeeds(Command command, const Command& more = {}) {
  command.insert(command.end(), more.begin(), more.end());
  std::vector<char*> words(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ))
    throw std::system_error(error, std::generic_category(), command[0]);
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

void translate_file(const std::string& path) {
  std::ostringstream source;
  source << std::ifstream(path).rdbuf();
  if (!(std::ofstream(path) << ulpwise::hip_on_host::translate(source.str()) << std::flush))
    throw std::runtime_error("cannot write " + path);
}

bool compiles(Command command) {
  const std::size_t count = command.size();
  if (count < 5 || command[count - 4] != "-o" || !command.back().ends_with(".on-host.cc"))
    return succeeds(command);
  const std::string object = command[count - 3], source = command.back();
  const std::string translated = object + ".ii";
  command.resize(count - 4);
  if (!succeeds(command, {"-E", "-o", translated, source})) return false;
  translate_file(translated);

  // The first pass has listed the headers.
  Command second;
  for (std::size_t i = 0; i < command.size(); ++i) {
    if (command[i] == "-MT" || command[i] == "-MF") {
      ++i;
    } else if (command[i] != "-MD") {
      second.push_back(command[i]);
    }
  }
  if (succeeds(second, {"-o", object, "-c", translated})) return true;
  std::fputs(
      "note: this was built for the target host, which lacks any part of HIP that is said above to "
      "be undeclared. warpSize is a constant only with WAVE_SIZE. ulpwise's "
      "docs/guides/hip-on-host.md "
      "lists what it has.\n",
      stderr);
  return false;
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count < 2) throw std::runtime_error("CMake runs this, for ulpwise_hip_on_host()");
    return compiles({words + 1, words + count}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
