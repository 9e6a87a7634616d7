#include "oracle/numbers/matrix.hpp"

namespace ulpwise {
namespace {

template <typename T>
const Products& fastest_for([[maybe_unused]] Panel<T> a, [[maybe_unused]] Panel<T> out) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool fills_registers = a.rows >= 4 && a.columns >= 4 && out.columns * sizeof(T) >= 128;
  if (!avx2) return products_sse2;
  if (fills_registers) return __builtin_cpu_supports("avx512f") ? products_avx512 : products_avx2;
#endif
  return products_eigen;
}

template <typename T>
Panel<const T> read_only(Panel<T> panel) {
  return {panel.data, panel.rows, panel.columns};
}

}  // namespace

void multiply(Panel<float> a, Panel<float> b, Panel<float> out, Product form) {
  fastest_for(a, out).fp32(read_only(a), read_only(b), out, form, {});
}

void multiply(Panel<double> a, Panel<double> b, Panel<double> out, Product form,
              Extremes<double> extremes) {
  fastest_for(a, out).fp64(read_only(a), read_only(b), out, form, extremes);
}

}  // namespace ulpwise
