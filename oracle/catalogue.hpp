// What each operation gives the catalogue. A new one adds its lines here and in catalogue.cpp.
#pragma once

#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

Vocabulary sdpa_vocabulary();
Vocabulary sdpa_merge_vocabulary();
Vocabulary softmax_vocabulary();
Vocabulary softmax_backward_vocabulary();
Vocabulary gemm_vocabulary();

}  // namespace ulpwise
