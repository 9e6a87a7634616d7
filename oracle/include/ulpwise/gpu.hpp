// Tensors that stay on a GPU, which then screens them. docs/reference/gpu.md says how.
#pragma once

#include <ulpwise/tensor.hpp>

namespace ulpwise {

class Gpu;

// Defined by whichever of ulpwise::oracle_cuda, oracle_hip and oracle_host is linked. Throws
// std::runtime_error if there is no such GPU.
std::shared_ptr<Gpu> open_gpu(int index = 0);

// As Tensor::view, for a device pointer. It is read when it is used, once the work that is queued
// on that GPU's streams has finished.
Tensor view_on(const std::shared_ptr<Gpu>& gpu, Type type, Shape shape, const void* data,
               Shape strides = {}, std::shared_ptr<const void> owner = {});

}  // namespace ulpwise
