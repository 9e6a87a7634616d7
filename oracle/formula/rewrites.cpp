// The clauses that name a value of the formula.
#include <algorithm>

#include <unordered_map>

#include "oracle/budget/rewrite.hpp"
#include "oracle/formula/clauses.hpp"

namespace ulpwise::engine {
namespace {

// These have the names of rewrites, but the rules for sums and outputs see to them.
bool is_about_arithmetic(std::string_view clause) {
  return clause == "16-bit-sum" || clause == "truncated-output" ||
         clause == "inexact-matrix-unit" || clause.ends_with("-accumulator") ||
         clause.ends_with("-partials");
}

// `u` is the compute type's unit roundoff, in which off_by_rounding() counts.
NodePtr lossy(const NodePtr& node, const Rewrite& rewrite,
              const std::optional<Complement>& complement, double u) {
  const Value x = Access::value(node);
  // All elements alike are off by up to that share. A constant would be rounded once on the host,
  // whatever is done to it, so the factor is an input.
  const auto scaled = [&](double share) {
    const double one = 1;
    const Value factor = value_of(
        {.kind = Kind::input, .tensor = Tensor::of(Type::fp64, {}, {&one, 1}), .name = "constant"});
    return x * factor.off_by_rounding(share / u);
  };
  const double roundoff = format_of(rewrite.type).unit_roundoff;
  if (complement) return Access::node(scaled(complement->share));
  if (rewrite.loss == Rewrite::Loss::inexact)
    return Access::node(x.off_by_rounding(x * (0x1p-11 / u)));
  // Truncation loses up to two roundoffs: one of every value, and up to one more or less of each.
  if (rewrite.loss == Rewrite::Loss::truncated)
    return Access::node(scaled(roundoff).held_in(rewrite.type));
  if (node->constant) return Access::node(scaled(roundoff));
  const bool is_prescaled = rewrite.loss == Rewrite::Loss::prescaled;
  return Access::node((is_prescaled ? x.off_by_rounding(x) : x).held_in(rewrite.type));
}

bool gathers_input(const Node& node) {
  return node.kind == Kind::gather && node.operands[0]->kind == Kind::input;
}

bool only_names(const Node& node) { return node.is(Function::copy) && node.along.empty(); }

const Node& behind_copies(const Node& node) {
  return only_names(node) ? behind_copies(*node.operands[0]) : node;
}

// A step is known by its own name, by that of a copy, or by that of the input that it gathers from.
// Otherwise it is a part of the last named value that it leads to, as in Program::add_labels().
class Subjects {
 public:
  Subjects(const std::vector<NodePtr>& nodes, const std::vector<NodePtr>& roots,
           std::span<const Access::Binding> outputs) {
    for (const NodePtr& node : nodes) {
      if (node->kind == Kind::constant && !node->whole) constants_.insert(node->number);
      if (!node->name.empty()) names_.try_emplace(&behind_copies(*node), Name{node->name, true});
    }
    for (const NodePtr& node : nodes) {
      if (gathers_input(*node)) names_.try_emplace(node.get(), Name{node->operands[0]->name, true});
    }
    for (std::size_t i = 0; i < roots.size(); ++i)
      names_.try_emplace(&behind_copies(*roots[i]), Name{outputs[i].name, true});
    for (std::size_t i = nodes.size(); i-- > 0;) {
      const NodePtr& node = nodes[i];
      const std::string name = names_[&behind_copies(*node)].text;
      for (const NodePtr& operand : node->operands)
        names_.try_emplace(&behind_copies(*operand), Name{name, false});
    }
  }

  std::optional<Complement> complement(const Node& node, const Rewrite& rewrite) const {
    if (rewrite.subject != Rewrite::complement || rewrite.type != Type::fp32 ||
        node.kind != Kind::constant)
      return std::nullopt;
    return complement_of(node.number, std::vector(constants_.begin(), constants_.end()));
  }

  bool is_subject(const Node& node, const Rewrite& rewrite) const {
    if (node.whole) return false;
    if (rewrite.loss == Rewrite::Loss::inexact)
      return node.kind == Kind::elementwise && !node.constant && is_approximate(node.function) &&
             rewrite.subject == name_of(node.function);
    const bool is_computed = !node.constant && !node.operands.empty() && !passes_value_on(node) &&
                             node.kind != Kind::gather;
    if (rewrite.subject == Rewrite::arithmetic) return is_computed;
    const Name& name = names_.at(&node);
    return (name.is_own || (is_computed && rewrite.loss == Rewrite::Loss::rounded)) &&
           (rewrite.subject == slug_of(name.text) || rewrite.subject == slug_of(name.text, true));
  }

 private:
  struct Name {
    std::string text;
    bool is_own = false;
  };
  std::unordered_map<const Node*, Name> names_;
  std::set<double> constants_;
};

}  // namespace

// A kernel may round a value for some of its uses only, as a flash kernel does its exponentials for
// P V and not for their sum. So each use has a rounding of its own.
std::vector<NodePtr> with_rewrites(const std::vector<NodePtr>& roots,
                                   std::span<const Access::Binding> outputs,
                                   const Contract& contract, std::optional<Type> sixteen_bit,
                                   double u, std::set<std::string>& matched) {
  std::vector<std::pair<std::string, Rewrite>> declared;
  for (const std::string& clause : contract.clauses()) {
    if (matched.contains(clause) || is_about_arithmetic(clause)) continue;
    for (const Rewrite& rewrite : rewrites_of(clause, sixteen_bit))
      declared.emplace_back(clause, rewrite);
  }
  if (declared.empty()) return roots;
  const std::vector<NodePtr> nodes = in_order(roots);
  const Subjects subjects(nodes, roots, outputs);
  std::unordered_map<const Node*, NodePtr> changed;
  const auto for_one_use = [&](const NodePtr& value, bool is_factor_of_terms) {
    NodePtr used = changed.at(value.get());
    const Node& step = behind_copies(*value);
    for (const auto& [clause, rewrite] : declared) {
      const bool rounds_terms = is_factor_of_terms && rewrite.subject == Rewrite::terms;
      const std::optional<Complement> complement = subjects.complement(step, rewrite);
      if (!rounds_terms && !complement && !subjects.is_subject(step, rewrite)) continue;
      used = lossy(used, rounds_terms ? Rewrite{Rewrite::Loss::prescaled, rewrite.type} : rewrite,
                   complement, u);
      matched.insert(clause);
    }
    return used;
  };
  for (const NodePtr& node : nodes) {
    Node copy = *node;
    for (std::size_t i = 0; i < copy.operands.size(); ++i) {
      const NodePtr& operand = node->operands[i];
      const bool is_no_use =
          i == 0 ? gathers_input(*node) || only_names(*node) : node->is(Function::off_by);
      // One factor's rounding errs in each term as that term's own would.
      const bool stands_for_terms = node->kind == Kind::dot && i == 0 && !node->whole;
      copy.operands[i] = is_no_use ? changed.at(operand.get())
                         : i == 1 && operand == node->operands[0] && node->kind != Kind::dot
                             ? copy.operands[0]
                             : for_one_use(operand, stands_for_terms);
    }
    changed[node.get()] = copy.operands == node->operands ? node : finished(std::move(copy));
  }
  std::vector<NodePtr> result;
  result.reserve(roots.size());
  for (const NodePtr& root : roots) result.push_back(for_one_use(root, false));
  return result;
}

}  // namespace ulpwise::engine
