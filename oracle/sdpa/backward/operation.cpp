// The accelerator of attention's backward pass. A first pass over the queries gives each row's LSE
// and delta, and dQ with them. Blocks of keys then give dK and dV.
#include <atomic>

#include "oracle/formula/operation.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/sdpa/backward/lines.hpp"
#include "oracle/sdpa/sdpa.hpp"

namespace ulpwise {
namespace backward {
namespace {

constexpr std::int64_t block_lines = 256;
// These budgets bound scores by norms. Once that puts a P off by this much they are several times
// the formula's, which then takes over, if it can in a few seconds.
constexpr double loose_error = 0x1p-7;
constexpr std::int64_t most_pairs_for_formula = 1 << 20;

// Of a line that is not checked, except that it holds no NaN.
constexpr double unbounded_radius = 1e300;

Expectation unbounded(double value) {
  return {{std::isfinite(value) ? value : 0, unbounded_radius},
          Budget().add(at_most("scores", infinity))};
}

void make_unbounded(RowEstimates line) {
  for (double& value : line.value) value = unbounded(value).exact.value;
  std::ranges::fill(line.radius, unbounded_radius);
  std::ranges::fill(line.floor, infinity);
}

std::vector<Expectation> unbounded_if(bool is_unbounded, std::vector<Expectation> line) {
  for (std::size_t j = 0; is_unbounded && j < line.size(); ++j)
    line[j] = unbounded(line[j].exact.value);
  return line;
}

bool has_subnormals(const Tensor& tensor) {
  if (!is_floating(tensor.type())) return false;
  const double normal = format_of(tensor.type()).min_normal;
  std::vector<double> values(tensor.size());
  load(row_major(tensor), 0, 1, values);
  return std::ranges::any_of(values, [&](double x) { return x != 0 && std::abs(x) < normal; });
}

bool is_covered(const Problem& problem, const AttentionArguments& arguments,
                const Evaluation& evaluation) {
  const Type type = arguments.q_type;
  const auto has_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names, [&](auto name) { return problem.has(name); });
  };
  const auto fills = [&](const char* offsets, const char* tensor) {
    if (!problem.has(offsets)) return true;
    const Tensor& starts = problem.tensor(offsets);
    return starts.at(0) == 0 &&
           starts.at(starts.size() - 1) == static_cast<double>(problem.tensor(tensor).shape()[0]);
  };
  const auto is_known = [](const std::string& clause) {
    return clause == "ties-away" || clause == "flush-subnormals";
  };
  // A flushed input is another problem, which only the formula describes.
  const auto loses_inputs = [&] {
    return matrix_arithmetic(evaluation.contract, type, type, type).flushes_operands &&
           std::ranges::any_of(problem.tensors(), [&](const auto& named) {
             return std::ranges::count(output_names(problem), named.first) == 0 &&
                    has_subnormals(named.second);
           });
  };
  return evaluation.budgets && std::ranges::all_of(evaluation.contract.clauses(), is_known) &&
         bytes_per_element(type) == 2 && arguments.k_type == type && arguments.v_type == type &&
         problem.tensor("do").type() == type && arguments.head_size * arguments.value_size > 0 &&
         !has_any({"keep", "softcap", "dbias", "dsinks"}) && fills("q_offsets", "q") &&
         fills("kv_offsets", "k") && (problem.has("o") || !problem.has("lse")) && !loses_inputs();
}

class Backward final : public Operation {
 public:
  Backward(const Problem& problem, const Evaluation& evaluation)
      : problem_(problem), evaluation_(evaluation), heads_(problem, evaluation.contract) {
    for (std::int64_t head = 0; head < std::ssize(heads_.queries); ++head)
      add_blocks(query_blocks_, head, heads_.queries[head].q.values.rows());
    if (!problem.has("dk") && !problem.has("dv")) return;
    // The slots past a sequence's length must hold zeros.
    for (std::int64_t head = 0; head < std::ssize(heads_.keys); ++head)
      add_blocks(key_blocks_, head,
                 problem.has("kv_offsets") ? heads_.keys[head].v.rows() : slots());
  }

  // False if the formula must take over.
  bool pass_over_queries() {
    dq_.resize(problem_.has("dq") ? query_blocks_.size() : 0);
    std::int64_t pairs = 0;
    for (const auto& [queries, keys] : heads_.arguments.sequences)
      pairs += heads_.arguments.heads * queries.count * keys.count;
    const double most_error = pairs > most_pairs_for_formula ? infinity : loose_error;
    std::atomic<bool> holds = true;
    parallel_for(std::ssize(query_blocks_), [&](std::int64_t index) {
      const auto& [head, rows] = query_blocks_[index];
      Estimates* dq = dq_.empty() ? nullptr : &dq_[index];
      if (holds && !estimate_dq(heads_, head, rows, most_error, dq)) holds = false;
      for (std::int64_t i = 0; holds && dq != nullptr && i < rows.count; ++i) {
        if (is_unbounded(head, rows.first + i)) make_unbounded(dq->row(i));
      }
    });
    return holds;
  }

  std::int64_t block_count() const override { return std::ssize(key_blocks_) + std::ssize(dq_); }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    if (block < std::ssize(key_blocks_)) return of_keys(key_blocks_[block]);
    block -= std::ssize(key_blocks_);
    const auto [head, rows] = query_blocks_[block];
    const AttentionArguments& arguments = heads_.arguments;
    const Query first = heads_.queries[head].first;
    const auto start = [&](std::int64_t row) {
      return arguments.o_index({first.batch, first.head, row}) / arguments.value_size;
    };
    return {patch_of(
        "dq", rows, heads_.queries[head].q.values.rows(), start,
        [this, head = head](std::int64_t row) {
          return unbounded_if(is_unbounded(head, row), expect_dq(heads_, head, row));
        },
        [this, block]() -> const Estimates& { return dq_[block]; })};
  }

 private:
  struct Block {
    std::int64_t head;
    Range lines;
  };

  static void add_blocks(std::vector<Block>& blocks, std::int64_t head, std::int64_t lines) {
    for (std::int64_t n = 0; n < ceil_div(lines, block_lines); ++n)
      blocks.push_back({head, Range::piece(n, block_lines, lines)});
  }

  bool is_unbounded(std::int64_t query_head, std::int64_t row) const {
    return heads_.queries[query_head].is_unbounded[row] != 0;
  }
  bool has_heads_last() const { return problem_.text("layout") == "bshd"; }
  std::int64_t slots() const { return problem_.tensor("k").shape()[has_heads_last() ? 1 : 2]; }

  std::vector<Patch> of_keys(const Block& block) const {
    const std::int64_t head = block.head, batch = heads_.batch_of(head);
    const std::int64_t kv_heads = heads_.arguments.heads / heads_.arguments.group;
    const Range sequence = heads_.arguments.sequences[batch].keys;
    const auto start = [&](std::int64_t key) {
      if (problem_.has("kv_offsets")) return (sequence.first + key) * kv_heads + head % kv_heads;
      return has_heads_last() ? (batch * slots() + key) * kv_heads + head % kv_heads
                              : head * slots() + key;
    };
    const Range used = block.lines.within({0, sequence.count});
    const Range unchecked = heads_.unbounded_keys(head).within(used);
    const auto both = std::make_shared<std::optional<std::array<Estimates, 2>>>();
    std::vector<Patch> patches;
    for (const bool is_dk : {true, false}) {
      const char* name = is_dk ? "dk" : "dv";
      if (!problem_.has(name)) continue;
      const auto expect = [=, this](std::int64_t key) {
        return unbounded_if(unchecked.within({key, 1}).count > 0,
                            expect_by_key(heads_, head, key, is_dk));
      };
      const auto estimate = [=, this]() -> const Estimates& {
        if (!*both) {
          auto& [dk, dv] = both->emplace();
          estimate_dk_and_dv(heads_, head, used, problem_.has("dk") ? &dk : nullptr,
                             problem_.has("dv") ? &dv : nullptr);
          for (Estimates& each : **both) {
            for (std::int64_t j = 0; each.value.size() > 0 && j < unchecked.count; ++j)
              make_unbounded(each.row(unchecked.first - used.first + j));
          }
        }
        return (**both)[is_dk ? 0 : 1];
      };
      if (used.count > 0)
        patches.push_back(patch_of(name, used, sequence.count, start, expect, estimate));
      if (used.count == block.lines.count) continue;
      const auto zeros = [width = problem_.tensor(name).shape().back()](std::int64_t) {
        return std::vector<Expectation>(width);
      };
      const Range unused = Range::between(block.lines.first + used.count, block.lines.end());
      patches.push_back(patch_of(name, unused, slots(), start, zeros, nullptr));
    }
    return patches;
  }

  // `start` gives a line's place among all the output's lines.
  Patch patch_of(const char* name, Range lines, std::int64_t all,
                 const std::function<std::int64_t(std::int64_t)>& start,
                 const std::function<std::vector<Expectation>(std::int64_t)>& expect,
                 const std::function<const Estimates&()>& estimate) const {
    const std::int64_t width = problem_.tensor(name).shape().back();
    Patch patch{.output = name, .floors_track_budgets = true};
    std::vector<std::int64_t> chosen;
    for (std::int64_t n = lines.first; n < lines.end(); ++n) {
      const Line line = evaluation_.line(start(n) * width, 1, width, is_tile_edge(n, all), name);
      if (line.care == Care::skip) continue;
      patch.lines.push_back(line);
      chosen.push_back(n);
    }
    // The judge asks for a line's elements together.
    patch.expect = [=, last = std::int64_t{-1}, line = std::vector<Expectation>()](
                       std::int64_t row, std::int64_t column) mutable {
      if (row != last) line = expect(chosen[last = row]);
      return line[column];
    };
    // A sample's few lines get their budgets at once.
    if (std::ssize(chosen) == lines.count) patch.estimate = estimate;
    return patch;
  }

  Problem problem_;
  Evaluation evaluation_;
  Heads heads_;
  std::vector<Block> query_blocks_, key_blocks_;
  std::vector<Estimates> dq_;
};

}  // namespace
}  // namespace backward

std::unique_ptr<Operation> make_tiled_sdpa_backward(const Problem& problem,
                                                    const Evaluation& evaluation) {
  if (!backward::is_covered(problem, AttentionArguments(problem), evaluation)) return nullptr;
  auto tiled = std::make_unique<backward::Backward>(problem, evaluation);
  return tiled->pass_over_queries() ? std::move(tiled) : nullptr;
}

std::unique_ptr<Operation> make_sdpa_backward(const Problem& problem, const Evaluation& asked) {
  Evaluation evaluation = asked;
  evaluation.lines_may_cancel = true;
  for (const std::string& name : output_names(problem)) {
    output_shape(problem, name);
    require_shape(problem, name, problem.tensor(name.substr(1)).shape(),
                  "as what it is the gradient of");
  }
  auto tiled = make_tiled_sdpa_backward(problem, evaluation);
  return tiled ? std::move(tiled)
               : make_formula_operation(sdpa_backward_formula(problem), evaluation);
}

}  // namespace ulpwise
