#include "oracle/numbers/matrix.hpp"

namespace ulpwise {
namespace {

const EigenRoutines& eigen() {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
    return eigen_avx512;
  }
  if (avx2) return eigen_avx2;
#endif
  return eigen_portable;
}

template <typename T>
Panel<const T> read_only(Panel<T> panel) {
  return {panel.data, panel.rows, panel.columns};
}

}  // namespace

void multiply(Panel<float> a, Panel<float> b, Panel<float> out, Product form) {
  eigen().fp32(read_only(a), read_only(b), out, form);
}

void multiply(Panel<double> a, Panel<double> b, Panel<double> out, Product form) {
  eigen().fp64(read_only(a), read_only(b), out, form);
}

}  // namespace ulpwise
