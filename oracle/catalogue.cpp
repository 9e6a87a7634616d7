#include "oracle/catalogue.hpp"

#include "oracle/definition.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/formula/operation.hpp"
#include "oracle/problem/stored.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/stored/stored.hpp"

namespace ulpwise {

Definition define_sdpa();
Definition define_sdpa_backward();
Definition define_sdpa_merge();
Definition define_softmax();
Definition define_softmax_backward();
Definition define_gemm();
Definition define_moe();
Definition define_rms_norm();
Definition define_rms_norm_backward();
Definition define_layer_norm();
Definition define_layer_norm_backward();
Definition define_glu();
Definition define_glu_backward();
Definition define_rope();
Definition define_rope_backward();
Definition define_cross_entropy();
Definition define_cross_entropy_backward();
Definition define_conv();
Definition define_conv_backward();

namespace {

const std::vector<Definition>& definitions() {
  static const std::vector<Definition> all{
      define_sdpa(),
      define_sdpa_backward(),
      define_sdpa_merge(),
      define_softmax(),
      define_softmax_backward(),
      define_gemm(),
      define_moe(),
      define_rms_norm(),
      define_rms_norm_backward(),
      define_layer_norm(),
      define_layer_norm_backward(),
      define_glu(),
      define_glu_backward(),
      define_rope(),
      define_rope_backward(),
      define_cross_entropy(),
      define_cross_entropy_backward(),
      define_conv(),
      define_conv_backward(),
  };
  return all;
}

const Definition& definition_of(const Problem& problem) {
  return definitions()[&vocabulary_of(problem.op()) - vocabularies().data()];
}

Shape shape_in(const Formula& formula, std::string_view name) {
  for (auto& [output, shape] : output_shapes(formula)) {
    if (output == name) return std::move(shape);
  }
  refuse("output '{}' is the gradient of a tensor that is missing", name);
}

// That of an output which the question lacks and must hold, if there is one.
std::optional<std::string> missing_output(const Question& question) {
  const Problem& problem = question.problem();
  if (!question.is_in_catalogue()) {
    const auto shapes = output_shapes(question.formula());
    if (shapes.empty()) refuse("the formula has no output");
    const auto is_held = [&](const auto& output) { return problem.has(output.first); };
    return std::ranges::any_of(shapes, is_held) ? std::nullopt : std::optional(shapes[0].first);
  }
  const Vocabulary& vocabulary = vocabulary_of(problem.op());
  for (const TensorEntry& entry : vocabulary.tensors) {
    if (entry.role == Role::output && !problem.has(entry.name)) return entry.name;
  }
  return output_names(problem).empty() ? std::optional(first_output(vocabulary)) : std::nullopt;
}

}  // namespace

const std::vector<Vocabulary>& vocabularies() {
  static const std::vector<Vocabulary> all = [] {
    std::vector<Vocabulary> made;
    made.reserve(definitions().size());
    for (const Definition& definition : definitions()) made.push_back(definition.vocabulary);
    return made;
  }();
  return all;
}

Formula formula_of(const Problem& problem) {
  return engine::Access::catalogued(definition_of(problem).formula(problem));
}

Shape output_shape(const Problem& problem, std::string_view name) {
  return shape_in(formula_of(problem), name);
}

Question::Question(Problem problem) : problem_(std::move(problem)) {
  if (stores_formula(problem_))
    own_ = std::make_shared<const Formula>(stored_formula(problem_, formula_of));
}

Question::Question(const Formula& formula)
    : problem_(formula.problem()), own_(std::make_shared<const Formula>(formula)) {}

Formula Question::formula() const { return own_ ? *own_ : formula_of(problem_); }

std::vector<std::string> Question::outputs() const {
  if (const auto missing = missing_output(*this)) problem_.tensor(*missing);
  if (!own_) return output_names(problem_);
  std::vector<std::string> names;
  for (const auto& [name, shape] : output_shapes(*own_)) {
    if (problem_.has(name)) names.push_back(name);
  }
  return names;
}

Question Question::with(const Tensors& outputs) const {
  Problem problem = problem_;
  for (const auto& [name, tensor] : outputs) problem.set(name, tensor);
  if (!own_) return problem;
  Formula formula = *own_;
  engine::Access::set_problem(formula, std::move(problem));
  return formula;
}

Question Question::with_an_output() const {
  const std::optional<std::string> missing = missing_output(*this);
  if (!missing) return *this;
  const Type type = own_ ? engine::leading_type(*own_) : leading_type(problem_);
  const Shape shape = own_ ? output_shapes(*own_).front().second : output_shape(problem_, *missing);
  return with({{*missing, Tensor::view(type, shape, nullptr)}});
}

std::unique_ptr<Operation> make_operation(const Question& question, const Evaluation& evaluation) {
  const Problem& problem = question.problem();
  for (const std::string& name : question.outputs())
    require_output_type(name, problem.tensor(name).type());
  const Formula formula = question.formula();
  for (const std::string& name : question.outputs()) shape_in(formula, name);
  return make_formula_operation(formula, evaluation);
}

PreciseFormula precise_formula_of(const Question& question) {
  return PreciseFormula([&question] { return question.formula(); });
}

}  // namespace ulpwise
