#include "oracle/judge/in_fp32.hpp"

#include "oracle/formula/operation.hpp"
#include "oracle/numbers/load.hpp"

namespace ulpwise {
namespace {

class InFp32 final : public Operation {
 public:
  InFp32(const Question& question, const Evaluation& evaluation, const Baseline& baseline)
      : exact_(make_operation(question, evaluation)),
        values_(outputs_in_fp32(question.formula(), baseline)),
        budgets_(evaluation.budgets) {}

  std::int64_t block_count() const override { return exact_->block_count(); }
  bool saturates(std::string_view output) const override { return exact_->saturates(output); }
  std::vector<std::string> notes() const override { return exact_->notes(); }
  DirectionSample directions() const override { return exact_->directions(); }
  bool may_look_closer(std::string_view output) const override {
    return exact_->may_look_closer(output);
  }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    std::vector<Patch> patches = exact_->evaluate(block);
    for (Patch& patch : patches) {
      if (patch.lines.empty()) continue;
      const std::int64_t rows = std::ssize(patch.lines), columns = patch.lines.front().count;
      const auto made = std::make_shared<Estimates>(
          Estimates{Matrix(rows, columns, 0), Matrix(rows, columns, 0), Matrix(rows, columns, 0)});
      for (std::int64_t i = 0; i < rows; ++i) {
        const Line& line = patch.lines[i];
        load(values_.find(patch.output)->second, line.first, line.step, made->value.row(i));
      }
      patch.raise_floors = [made, raise = patch.raise_floors,
                            estimate = patch.estimate](std::span<const Cell> cells) {
        raise(cells);
        const Matrix& floors = estimate().floor;
        if (cells.empty()) made->floor = floors.copy();
        for (const auto [i, j] : cells) made->floor(i, j) = floors(i, j);
      };
      patch.estimate = [made]() -> const Estimates& { return *made; };
      patch.expect = [made, expect = patch.expect, budgets = budgets_](std::int64_t i,
                                                                       std::int64_t j) {
        Expectation expected = budgets ? expect(i, j) : Expectation{};
        expected.exact = {made->value(i, j)};
        return expected;
      };
    }
    return patches;
  }

 private:
  std::unique_ptr<Operation> exact_;
  Tensors values_;
  bool budgets_;
};

}  // namespace

std::unique_ptr<Operation> make_operation_in_fp32(const Question& question,
                                                  const Evaluation& evaluation,
                                                  const Baseline& baseline) {
  return std::make_unique<InFp32>(question, evaluation, baseline);
}

}  // namespace ulpwise
