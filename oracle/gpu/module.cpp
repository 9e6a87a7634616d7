// What a program that loads a GPU's oracle looks up.
#include <ulpwise/gpu.hpp>

extern "C" void ulpwise_open_gpu(int index, std::shared_ptr<ulpwise::Gpu>* gpu) {
  *gpu = ulpwise::open_gpu(index);
}
