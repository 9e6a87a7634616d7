// Turns preprocessed HIP into C++, keeping every line where it was. Three things are beyond a
// macro:
//
//   __global__ void f(int n) { ... }    void f(int n) { hold([=]() mutable { ... }); }
//   f<<<grid, block>>>(n)               f(n), launch_held(grid, block)
//   __shared__ float a[8];              static float a[8]; const Shared shared_1(a);
//
// So the compiler itself resolves a kernel's overloads, templates and default arguments.
#pragma once

#include <string>
#include <string_view>

namespace ulpwise::hip_on_host {

// Throws std::runtime_error, worded as a compiler's error, at what `host` lacks.
std::string translate(std::string_view source);

}  // namespace ulpwise::hip_on_host
