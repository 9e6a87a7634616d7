#include "cases/keys.hpp"

#include <fmt/ranges.h>
#include <ulpwise/type.hpp>

#include <array>
#include <cmath>

#include "cases/inputs/aimed.hpp"
#include "cases/per_tensor.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

std::int64_t count_from(std::int64_t least, std::string_view value, std::string_view what) {
  constexpr std::int64_t most = std::int64_t{1} << 40;
  const std::int64_t count = parse_integer(value, what);
  if (count < least || count > most) {
    refuse("{} must be from {} to 2^40, not {}", what, least, count);
  }
  return count;
}

std::string spell_type(std::string_view value, const CaseKey& /*key*/) {
  return std::string(name_of(type_named(value)));
}

std::string spell_name(std::string_view value, const CaseKey& /*key*/) { return normalised(value); }

std::string spell_variant(std::string_view value, const CaseKey& /*key*/) {
  if (normalised(value) == every_variant) return std::string(every_variant);
  return PerTensor{.named = keys_of_variant(value)}.text();
}

}  // namespace

Keys keys_of_variant(std::string_view variant) {
  Keys keys;
  for (const std::string& item : split(variant, "+ ")) {
    const std::vector<std::string> halves = split(item, ":=");
    if (halves.size() != 2 || item.find_first_of(",;") != item.npos ||
        !keys.emplace(normalised(halves[0]), halves[1]).second)
      refuse("variant takes all, or KEY:VALUE+KEY:VALUE with each key once, not {}",
             in_quotes(variant));
  }
  return keys;
}

std::string spell_size(std::string_view value, const CaseKey& key) {
  return std::to_string(count_from(0, value, key.name));
}

std::string spell_positive(std::string_view value, const CaseKey& key) {
  return std::to_string(count_from(1, value, key.name));
}

std::string spell_finite(std::string_view value, const CaseKey& key) {
  const double number = parse_number(value, key.name);
  if (!std::isfinite(number)) refuse("{} must be finite, not {}", key.name, in_quotes(value));
  return number_text(number);
}

std::string spell_choice(std::string_view value, const CaseKey& key) {
  const std::vector<std::string> choices = split(key.choices, " ");
  for (const std::string& choice : choices) {
    if (normalised(value, '-') == choice) return choice;
  }
  refuse_unknown(key.name, value, {choices.begin(), choices.end()});
}

std::string spell_switch(std::string_view value, const CaseKey& key) {
  return parse_flag(value, key.name) ? "true" : "";
}

std::string spell_later(std::string_view value, const CaseKey& /*key*/) {
  return std::string(value);
}

std::vector<std::int64_t> parse_sizes(std::string_view text, std::string_view what) {
  std::vector<std::int64_t> sizes;
  for (const std::string& size : split(text, "xX,")) sizes.push_back(count_from(0, size, what));
  if (sizes.empty()) refuse("{} must be sizes such as 2x3x5, not {}", what, in_quotes(text));
  return sizes;
}

std::string sizes_text(const std::vector<std::int64_t>& sizes) {
  return fmt::format("{}", fmt::join(sizes, "x"));
}

std::span<const CaseKey> common_keys() {
  static constexpr std::array<CaseKey, 12> table{{
      {"dtype", spell_type, "bf16", "Type of the main tensors"},
      {"types", spell_later, "", "Types of single tensors, as in d:fp32+bias:fp32"},
      {"with", spell_later, "", "Optional tensors, as in lse+sinks"},
      {"inputs", spell_later, "normal",
       "Input family, and values of single tensors: stairs-up+v:1"},
      {"magnitude", spell_finite, "1", "Multiplies the main inputs"},
      {"seed", spell_size, "0", "Chooses the random values"},
      {"aim", spell_aim, "", "Moves the inputs to where a step ties, overflows and so on: tie:3"},
      {"probe", spell_switch, "", "Also makes parts of the inputs large, to show any leak"},
      {"within", spell_within, "", "Ranges of inputs, and of keys in a search: x:-8:8+m:1:64"},
      {"strides", spell_later, "packed", "Memory layout, and that of single tensors: v:padded"},
      {"in_place", spell_name, "",
       "An input in whose memory the first output is written, such as c"},
      {"after", spell_later, "",
       "Earlier calls on the same kernel, each as its changes: 'dtype=fp16; seed=1 scale=2'"},
  }};
  return table;
}

std::span<const CaseKey> setting_keys() {
  static constexpr std::array<CaseKey, 9> table{{
      {"schedule", spell_choice, "", "How tiles are dealt to workgroups",
       "data-parallel persistent split-k stream-k"},
      {"assignment", spell_choice, "", "How workgroups find their work",
       "static work-queue hybrid"},
      {"reduction", spell_choice, "", "How partial sums are merged", "linear tree atomic parallel"},
      {"workgroups", spell_positive, "", "Forces the number of workgroups"},
      {"splits", spell_positive, "", "Parts into which K, or the keys, are split"},
      {"depth_u", spell_positive, "", "Elements of K in one iteration"},
      {"rescale", spell_choice, "", "When online softmax rescales", "eager lazy"},
      {"math", spell_choice, "", "Whether a vendor's GEMM may take fp32 as tf32", "default tf32"},
      {"variant", spell_variant, "",
       "Keys that only the kernel knows, as in solution_index:7+wgm:8; or all that it lists"},
  }};
  return table;
}

}  // namespace ulpwise
