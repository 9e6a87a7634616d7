#include "oracle/budget/rewrite.hpp"

#include <algorithm>
#include <array>

#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using Loss = Rewrite::Loss;

// The rewrites that have a name of their own.
struct Alias {
  std::string_view clause;
  Loss loss;
  std::string_view subjects;
  // The type that it admits. Where this is empty, the problem's own of 16 bits, which it must have.
  std::optional<Type> fallback;
};

constexpr std::array aliases{
    Alias{"16-bit-scores", Loss::rounded, "scores scaled-scores products", Type::bf16},
    Alias{"16-bit-scale", Loss::rounded, "scale", Type::bf16},
    Alias{"16-bit-sum", Loss::rounded, "denominator", Type::bf16},
    Alias{"rounded-exponentials", Loss::rounded, "exponentials", std::nullopt},
    Alias{"truncated-probabilities", Loss::truncated, "probabilities exponentials", Type::bf16},
    Alias{"fp8-probabilities", Loss::rounded, "probabilities", Type::e4m3}};

std::optional<Type> type_of(const Alias& alias, std::optional<Type> sixteen_bit) {
  return sixteen_bit && alias.fallback != Type::e4m3 ? sixteen_bit : alias.fallback;
}

std::string prefix_of(const Rewrite& rewrite) {
  constexpr std::array words{"", "truncated", "prescaled", "inexact"};
  return fmt::format("{}-", rewrite.loss == Loss::rounded
                                ? name_of(rewrite.type)
                                : words[static_cast<std::size_t>(rewrite.loss)]);
}

}  // namespace

std::string clause_of(const Rewrite& rewrite, std::optional<Type> sixteen_bit) {
  const Format& found = format_of(rewrite.type);
  for (const Alias& alias : aliases) {
    const std::optional<Type> admitted = type_of(alias, sixteen_bit);
    if (alias.loss == rewrite.loss && admitted && format_of(*admitted).bits() == found.bits() &&
        format_of(*admitted).unit_roundoff >= found.unit_roundoff &&
        std::ranges::count(split(alias.subjects, " "), rewrite.subject) > 0)
      return std::string(alias.clause);
  }
  return prefix_of(rewrite) + rewrite.subject;
}

std::vector<Rewrite> rewrites_of(std::string_view clause, std::optional<Type> sixteen_bit) {
  std::vector<Rewrite> rewrites;
  if (const auto* alias = std::ranges::find(aliases, clause, &Alias::clause);
      alias != aliases.end()) {
    for (const std::string& subject : split(alias->subjects, " ")) {
      if (const std::optional<Type> type = type_of(*alias, sixteen_bit))
        rewrites.push_back({alias->loss, *type, subject});
    }
    return rewrites;
  }
  for (const Type type :
       {Type::fp32, Type::tf32, Type::bf16, Type::fp16, Type::e4m3, Type::e5m2, Type::e4m3fnuz})
    rewrites.push_back({Loss::rounded, type});
  for (const Loss loss : {Loss::truncated, Loss::prescaled, Loss::inexact})
    rewrites.push_back({loss, sixteen_bit.value_or(Type::bf16)});
  for (Rewrite& rewrite : rewrites) {
    const std::string prefix = prefix_of(rewrite);
    if (clause.starts_with(prefix)) rewrite.subject = clause.substr(prefix.size());
  }
  std::erase_if(rewrites, [](const Rewrite& rewrite) { return rewrite.subject.empty(); });
  return rewrites;
}

std::string slug_of(std::string_view name, bool with_line) {
  // A traced step's name ends in its source line, in brackets.
  const std::size_t source = name.find(" ("), colon = name.rfind(':');
  std::string slug;
  for (const char letter : name.substr(0, source)) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter != '\'')
      slug += std::isalnum(code) != 0 ? static_cast<char>(std::tolower(code)) : '-';
  }
  if (!with_line || colon == std::string_view::npos || colon < source) return slug;
  return fmt::format("{}-line-{}", slug, name.substr(colon + 1, name.find(')', colon) - colon - 1));
}

std::optional<Complement> complement_of(double constant, std::span<const double> constants) {
  const Format& fp32 = format_of(Type::fp32);
  std::optional<Complement> found;
  for (const double rest : constants) {
    // 1 - beta is exact, and so is a multiple of 2^-53. Few other constants are.
    const double beta = 1 - rest;
    if (!(rest > 0 && rest < 0.5) || 1 - beta != rest || fp32.round(beta) == beta) continue;
    for (const double exponent : {1., 0.5, -1., -0.5}) {
      const double x = std::pow(constant, 1 / exponent);
      const double power = std::log1p(-x) / std::log(beta), whole = std::round(power);
      // By chance, two in a million come this near. The highest power is that of the first beta.
      if (!(constant > 0 && whole >= 1 && std::abs(power - whole) < 1e-6) ||
          (found && found->power >= whole))
        continue;
      const double raised = std::pow(fp32.round(beta), whole);
      // powf is good to two ulps, which are at most four roundoffs.
      const double lost =
          std::abs(1 - raised - x) + (whole > 1 ? 4 * fp32.unit_roundoff * raised : 0);
      found = {beta, whole, std::pow(1 - fp32.round(raised), exponent),
               std::abs(exponent) * lost / x};
    }
  }
  return found;
}

}  // namespace ulpwise
