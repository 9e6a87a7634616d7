/* The plug-in interface: a shared library that exports ulpwise_plugin(). It is C, and needs no
 * library of ulpwise. docs/reference/plugins.md describes it. */
#ifndef ULPWISE_PLUGIN_H
#define ULPWISE_PLUGIN_H

/* NOLINTBEGIN(modernize-*) */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A plug-in that was built with another version is refused, and must be built again. */
#define ULPWISE_PLUGIN_VERSION 2

/* DLPack 1.1's DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, which older headers lack. */
#define ULPWISE_SUBBYTE_PADDED 4

/* One problem: its tensors, outputs included, and its keys and schedule settings as text. Strides
 * are always given. Before a launch, a tensor's `data` is null. */
typedef struct UlpwiseCall {
  size_t tensor_count;
  const char* const* tensor_names;
  const DLTensor* tensors;
  size_t key_count;
  const char* const* key_names;
  const char* const* key_values;
  int ignore_limits; /* Run even outside the range in which the kernel claims to be accurate. */
  /* DLPack's flags for every tensor. ULPWISE_SUBBYTE_PADDED is set: an element of under 8 bits has
   * a byte to itself, and lies in its low bits. */
  uint64_t flags;
} UlpwiseCall;

/* Every function but `launch` may be null. A returned string must last until the next call. */
typedef struct UlpwisePlugin {
  int version; /* ULPWISE_PLUGIN_VERSION */
  const char* name;
  const char* op;     /* Such as sdpa; or your own operation's name, or its file. */
  const char* target; /* Whose memory and stream it takes: hip, cuda or host. */
  /* Queues the work. Returns null, or what went wrong. */
  const char* (*launch)(void* state, const UlpwiseCall* call, void* workspace, void* stream);
  /* Returns null, or why the call is not supported. */
  const char* (*declines)(void* state, const UlpwiseCall* call);
  /* Returns the clauses, between commas. It may clear `deterministic`, which starts as 1. */
  const char* (*contract)(void* state, const UlpwiseCall* call, int* deterministic);
  /* Returns the bytes. It may set `zeroed_bytes`: so many at the start begin as zeros. */
  size_t (*workspace)(void* state, const UlpwiseCall* call, size_t* zeroed_bytes);
  void* (*create)(void);
  void (*destroy)(void* state);
} UlpwisePlugin;

__attribute__((visibility("default"))) const UlpwisePlugin* ulpwise_plugin(void);

/* Optional. Returns each way in which the kernel can run the call, between blanks, as in
 * "tile:64+stages:2 tile:128+stages:3". Those keys come back among the call's. */
__attribute__((visibility("default"))) const char* ulpwise_variants(void* state,
                                                                    const UlpwiseCall* call);

/* Optional: an operation of your own, which ULPWISE_PLUGIN_OPERATION in <ulpwise/operation.hpp>
 * defines. Returns its declaration for an empty question, and else the formula of that case. */
__attribute__((visibility("default"))) const char* ulpwise_operation(const char* question);

/* Null if the call has none of that name. */
static inline const DLTensor* ulpwise_tensor(const UlpwiseCall* call, const char* name) {
  for (size_t i = 0; i < call->tensor_count; ++i) {
    if (strcmp(call->tensor_names[i], name) == 0) return &call->tensors[i];
  }
  return NULL;
}

/* Empty if the key is unset. */
static inline const char* ulpwise_key(const UlpwiseCall* call, const char* name) {
  for (size_t i = 0; i < call->key_count; ++i) {
    if (strcmp(call->key_names[i], name) == 0) return call->key_values[i];
  }
  return "";
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
