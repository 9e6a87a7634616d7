// What each operation gives the catalogue. A new one adds its lines here and in catalogue.cpp.
#pragma once

#include "oracle/diagnosis/rival.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

Vocabulary sdpa_vocabulary();
Shape sdpa_output_shape(const Problem& problem);
std::unique_ptr<Operation> make_sdpa(const Problem& problem, const Evaluation& evaluation);
std::vector<Rival> sdpa_rivals(const Symptoms& symptoms);

Vocabulary sdpa_merge_vocabulary();
Shape sdpa_merge_output_shape(const Problem& problem);
std::unique_ptr<Operation> make_sdpa_merge(const Problem& problem, const Evaluation& evaluation);

Vocabulary softmax_vocabulary();
Shape softmax_output_shape(const Problem& problem);
std::unique_ptr<Operation> make_softmax(const Problem& problem, const Evaluation& evaluation);
std::vector<Rival> softmax_rivals(const Symptoms& symptoms);

Vocabulary softmax_backward_vocabulary();
Shape softmax_backward_output_shape(const Problem& problem);
std::unique_ptr<Operation> make_softmax_backward(const Problem& problem,
                                                 const Evaluation& evaluation);

Vocabulary gemm_vocabulary();
Shape gemm_output_shape(const Problem& problem);
std::unique_ptr<Operation> make_gemm(const Problem& problem, const Evaluation& evaluation);
std::vector<Rival> gemm_rivals(const Symptoms& symptoms);

}  // namespace ulpwise
