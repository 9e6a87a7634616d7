#pragma once

// Compiles a function, with all that it calls, once for each vector width; the loader picks one.
// Only the order of a loop's declared reductions depends on which.
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(__SANITIZE_ADDRESS__)
#define ULPWISE_VECTORISED \
  [[gnu::flatten, gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define ULPWISE_VECTORISED
#endif

// Keeps a short loop whole until the vectoriser has seen it.
#define ULPWISE_ALONG_ROW _Pragma("GCC unroll 1")
// Unrolls a short loop, so that arithmetic on its index is done by the compiler.
#if defined(__CUDACC__)
#define ULPWISE_WHOLE_ROW
#else
#define ULPWISE_WHOLE_ROW _Pragma("GCC unroll 16")
#endif
