// Linked once against each target.
#include "sweeps/worker/serve.hpp"

int main() {
  ulpwise::LocalBench::Hooks hooks;
#if defined(ULPWISE_ON_GPU)
  hooks.generate = ulpwise::launch_generator;
#endif
  return ulpwise::serve(ulpwise::open_target, hooks);
}
