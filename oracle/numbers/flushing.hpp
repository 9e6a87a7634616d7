#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace ulpwise {

// While it lives, this thread takes subnormals as zeros. On Intel's cores each one costs over a
// hundred cycles. It is only for sums that may come out too low, as floors may.
class FlushingSubnormals {
#if defined(__x86_64__)
 public:
  FlushingSubnormals() { _mm_setcsr(before_ | flush_results | flush_operands); }
  FlushingSubnormals(const FlushingSubnormals&) = delete;
  ~FlushingSubnormals() { _mm_setcsr(before_); }

 private:
  static constexpr unsigned flush_results = 1 << 15, flush_operands = 1 << 6;
  unsigned before_ = _mm_getcsr();
#endif
};

}  // namespace ulpwise
