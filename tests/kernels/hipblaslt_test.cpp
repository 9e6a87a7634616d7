// The hipBLASLt adapter, on hipblaslt_stand_in.cpp.
#include <gmock/gmock.h>

#include "cases/importers/importers.hpp"
#include "kernels/vendor/adapters.hpp"
#include "sweeps/bench/local_bench.hpp"
#include "tests/support/benches.hpp"

namespace ulpwise {
namespace {

using enum Outcome;
using testing::_;
using testing::ElementsAre;
using testing::FieldsAre;

Record on_hipblaslt(const Job& job) {
  LocalBench bench(open_target({}),
                   {.make_kernel = [](const std::string&) { return make_hipblaslt(); }});
  return Runner(bench, {}).run(Subject::builtin("hipblaslt"), job);
}

TEST(Hipblaslt, TakesMatricesHoweverTheyLie) {
  EXPECT_EQ(hipblaslt_version(), "1");
  for (const std::string keys : {"trans_a=true", "trans_b=true strides=padded beta=0.5 alpha=-2",
                                 "strides=transposed+b:packed", "with=bias activation=relu",
                                 "batch=3 unshared=true with=bias bias_axis=m strides=transposed",
                                 "with=a_scale+b_scale scaling=vector",
                                 "with=a_scale+b_scale scaling=vector-scalar strides=transposed"}) {
    const Record record =
        on_hipblaslt({case_of("op=gemm dtype=fp32 m=9 n=7 k=64 variant=all " + keys)});
    EXPECT_EQ(record.findings.outcome(), pass) << keys << describe(record);
    EXPECT_EQ(record.variants.size(), 3) << keys;
  }
}

TEST(Hipblaslt, NamesTheSolutionThatIsWrong) {
  const Record record = on_hipblaslt({case_of("op=gemm dtype=fp32 m=9 n=7 k=70 variant=all")});
  EXPECT_THAT(record.variants,
              ElementsAre(FieldsAre("solution_index:11", pass, _, ""),
                          FieldsAre("solution_index:12", pass, _, ""),
                          FieldsAre("solution_index:13", fail, testing::Gt(1), _)));
  EXPECT_EQ(record.findings.outcome(), fail);
  EXPECT_THAT(record.replay, testing::HasSubstr("--variant solution_index:13"));
}

TEST(Hipblaslt, RunsTheSolutionOfEachBenchLine) {
  std::string lines;
  for (const char* choice : {"12", "13", "14", "12 --splitk 4"})
    lines += fmt::format("hipblaslt-bench -m 9 -n 7 -k 70 -r f32_r --solution_index {}\n", choice);
  std::vector<Outcome> outcomes;
  for (const Job& job : jobs_of(import_suite(lines, "log").value()))
    outcomes.push_back(on_hipblaslt(job).findings.outcome());
  EXPECT_THAT(outcomes, ElementsAre(pass, fail, declined, declined));
}

}  // namespace
}  // namespace ulpwise
