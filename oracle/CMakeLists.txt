find_package(OpenMP REQUIRED COMPONENTS CXX)

ulpwise_layer(oracle
  budget/arithmetic.cpp
  budget/budget.cpp
  budget/sum.cpp
  check.cpp
  formula/array.cpp
  formula/array_folds.cpp
  formula/array_products.cpp
  formula/choices.cpp
  formula/copies.cpp
  formula/dot_errors.cpp
  formula/dots.cpp
  formula/errors.cpp
  formula/evaluator.cpp
  formula/floor_paths.cpp
  formula/floors.cpp
  formula/functions.cpp
  formula/judged_tile.cpp
  formula/lanes.cpp
  formula/loading.cpp
  formula/masks.cpp
  formula/node.cpp
  formula/operation.cpp
  formula/plan.cpp
  formula/pooling.cpp
  formula/precise.cpp
  formula/program.cpp
  formula/reduction_errors.cpp
  formula/residuals.cpp
  formula/result_groups.cpp
  formula/scans.cpp
  formula/screening.cpp
  formula/screening_plan.cpp
  formula/shared_products.cpp
  formula/softmax_errors.cpp
  formula/sources.cpp
  formula/split.cpp
  formula/stages.cpp
  formula/studied_lines.cpp
  formula/sum_floors.cpp
  formula/tile_budgets.cpp
  formula/values.cpp
  formula/windows.cpp
  judge/block_judge.cpp
  judge/branching.cpp
  judge/direction_test.cpp
  judge/error_picture.cpp
  judge/escalation.cpp
  judge/gpu_judge.cpp
  judge/holding.cpp
  judge/in_fp32.cpp
  judge/judge.cpp
  judge/keep_masks.cpp
  judge/line_choice.cpp
  judge/output_cast.cpp
  judge/patch_judge.cpp
  judge/reference.cpp
  judge/refinement.cpp
  judge/screen.cpp
  judge/survey.cpp
  judge/tally.cpp
  judge/tolerance.cpp
  numbers/coarse_parts.cpp
  numbers/correct_rounding.cpp
  numbers/format.cpp
  numbers/interval.cpp
  numbers/load.cpp
  numbers/mapped.cpp
  numbers/matrix.cpp
  numbers/row_math.cpp
  numbers/spare_blocks.cpp
  numbers/store.cpp
  numbers/type.cpp
  operation.cpp
  parallel.cpp
  problem/problem.cpp
  problem/remote.cpp
  problem/shape.cpp
  problem/tensor.cpp
  verdict.cpp)
# These passes turn the rules' selects into branches, which GCC then cannot vectorise.
set_source_files_properties(formula/functions.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-pre;-fno-tree-sink;-fno-thread-jumps>")
# The bounds on these steps hold with or without fused multiply-adds.
set_source_files_properties(numbers/row_math.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -ffp-contract=fast)
target_link_libraries(ulpwise_oracle PRIVATE MPFR::MPFR OpenMP::OpenMP_CXX)

# Parts with batches of their own, since their local names may be those of another.
function(ulpwise_oracle_part name)
  add_library(ulpwise_${name} OBJECT ${ARGN})
  ulpwise_configure(ulpwise_${name})
  ulpwise_in_batches(ulpwise_${name})
  target_include_directories(ulpwise_${name} PRIVATE include)
  target_link_libraries(ulpwise_${name} PRIVATE OpenMP::OpenMP_CXX)
  target_sources(ulpwise_oracle PRIVATE $<TARGET_OBJECTS:ulpwise_${name}>)
endfunction()

# What reads, builds and rewrites formulas.
ulpwise_oracle_part(formulas
  aiming/aims.cpp
  aiming/all_values.cpp
  aiming/common_ground.cpp
  aiming/steering.cpp
  budget/chip.cpp
  budget/contract.cpp
  budget/rewrite.cpp
  catalogue.cpp
  definition.cpp
  formula/algebra.cpp
  formula/clauses.cpp
  formula/convolutions.cpp
  formula/cutting.cpp
  formula/directions.cpp
  formula/formula.cpp
  formula/gradient.cpp
  formula/idle_clauses.cpp
  formula/library.cpp
  formula/rewrites.cpp
  formula/roles.cpp
  formula/value.cpp
  operations/conv.cpp
  operations/cross_entropy.cpp
  operations/gemm/arguments.cpp
  operations/gemm/formula.cpp
  operations/gemm/vocabulary.cpp
  operations/glu.cpp
  operations/layer_norm.cpp
  operations/moe.cpp
  operations/rms_norm.cpp
  operations/rope.cpp
  operations/sdpa/arguments.cpp
  operations/sdpa/backward_formula.cpp
  operations/sdpa/formula.cpp
  operations/sdpa/graph.cpp
  operations/sdpa/vocabulary.cpp
  operations/softmax.cpp
  other_conventions.cpp
  problem/convention.cpp
  problem/resolve.cpp
  problem/stored.cpp
  problem/text.cpp
  stored/call.cpp
  stored/own_operation.cpp
  stored/reader.cpp
  stored/steps.cpp
  stored/writer.cpp)
ulpwise_lightly_optimised(ulpwise_formulas)

ulpwise_oracle_part(diagnosis
  diagnosis/algebra_edits.cpp
  diagnosis/diagnosis.cpp
  diagnosis/edit.cpp
  diagnosis/excerpt.cpp
  diagnosis/expression.cpp
  diagnosis/failed_output.cpp
  diagnosis/faulty_step.cpp
  diagnosis/fitting.cpp
  diagnosis/index_edits.cpp
  diagnosis/likeness.cpp
  diagnosis/location.cpp
  diagnosis/offered_clauses.cpp
  diagnosis/part_weights.cpp
  diagnosis/patterns.cpp
  diagnosis/problem_edits.cpp
  diagnosis/rounding_edits.cpp
  diagnosis/search.cpp
  diagnosis/slice.cpp
  diagnosis/sum_edits.cpp
  diagnosis/tiled_sums.cpp
  diagnosis/value_edits.cpp
  diagnosis/whole_edits.cpp
  numbers/normal_equations.cpp)
# Eigen gets another namespace, since a user's own copy may be for other vectors.
set_source_files_properties(numbers/normal_equations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS Eigen=ulpwise_solver COMPILE_OPTIONS "-O1;-w")
target_link_libraries(ulpwise_diagnosis PRIVATE Eigen3::Eigen)

# What plans a GPU's work, and needs none to build. gpu/CMakeLists.txt has what runs there.
ulpwise_oracle_part(gpu_plans
  gpu/assembly.cpp
  gpu/floors.cpp
  gpu/lanes.cpp
  gpu/launcher.cpp
  gpu/screen.cpp
  gpu/term.cpp
  gpu/tiling.cpp
  gpu/values.cpp
  gpu/walks.cpp)
ulpwise_lightly_optimised(ulpwise_gpu_plans)

# Only Python traces references, so the program is built without this.
add_library(ulpwise_lowering STATIC EXCLUDE_FROM_ALL
  lowering/calls.cpp
  lowering/conversions.cpp
  lowering/elementwise.cpp
  lowering/graph.cpp
  lowering/indexing.cpp
  lowering/indices.cpp
  lowering/masked.cpp
  lowering/memory.cpp
  lowering/reductions.cpp
  lowering/selection.cpp
  lowering/call_site.cpp
  lowering/stages.cpp
  lowering/steps.cpp
  lowering/symbolic.cpp
  lowering/windows.cpp)
ulpwise_configure(ulpwise_lowering)
ulpwise_in_batches(ulpwise_lowering)
ulpwise_lightly_optimised(ulpwise_lowering)
target_link_libraries(ulpwise_lowering PUBLIC ulpwise::oracle)

# A matrix product for each vector width, and Eigen's for thin shapes; matrix.cpp picks at run time.
function(ulpwise_products width source)
  set(products ulpwise_products_${width})
  add_library(${products} OBJECT numbers/${source})
  ulpwise_configure(${products})
  target_link_libraries(${products} PRIVATE Eigen3::Eigen)
  target_compile_definitions(${products} PRIVATE Eigen=${products} ULPWISE_PRODUCTS=products_${width})
  target_compile_options(${products} PRIVATE ${ARGN})
  target_sources(ulpwise_oracle PRIVATE $<TARGET_OBJECTS:${products}>)
endfunction()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ulpwise_products(eigen eigen_product.cpp -w -mavx2 -mfma)
  ulpwise_products(sse2 strip_product.cpp)
  ulpwise_products(avx2 strip_product.cpp -mavx2 -mfma -ffp-contract=fast)
  ulpwise_products(avx512 strip_product.cpp -mavx512f -mfma -ffp-contract=fast)
else()
  ulpwise_products(eigen eigen_product.cpp -w)
endif()
