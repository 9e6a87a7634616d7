#include "oracle/catalogue.hpp"

namespace ulpwise {

const std::vector<Vocabulary>& vocabularies() {
  static const std::vector<Vocabulary> all{sdpa_vocabulary(), sdpa_merge_vocabulary(),
                                           softmax_vocabulary(), softmax_backward_vocabulary(),
                                           gemm_vocabulary()};
  return all;
}

}  // namespace ulpwise
