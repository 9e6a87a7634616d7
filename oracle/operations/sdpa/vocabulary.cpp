#include <cmath>

#include "oracle/operations/sdpa/sdpa.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// With as many queries as keys in every sequence, both alignments are the same mask.
bool alignments_agree(const Problem& problem) {
  const Tensor& q = problem.tensor("q");
  const Tensor& k = problem.tensor("k");
  if (q.rank() != 4 || k.rank() != 4 || problem.has("kv_lengths") || problem.has("block_table")) {
    return false;
  }
  const int axis = normalised(problem.text("layout")) == "bshd" ? 1 : 2;
  return q.shape()[axis] == k.shape()[axis];
}

void expand_causal(Problem& problem, const Convention& convention) {
  const std::string causal = normalised(problem.text("causal"), '-');
  problem.erase("causal");
  if (causal == "top-left" || causal == "bottom-right") {
    if (problem.has("align") && normalised(problem.text("align"), '-') != causal) {
      refuse("causal={} contradicts align={}", causal, in_quotes(problem.text("align")));
    }
    problem.set("align", causal);
  } else {
    try {
      if (!parse_flag(causal, "causal")) return;
    } catch (const BadInput&) {
      refuse_unknown("causal", causal, {"top-left", "bottom-right", "true", "false"});
    }
    if (!problem.has("align") && convention.align.empty() && !alignments_agree(problem)) {
      refuse(
          "causal=true is ambiguous when queries and keys differ in length; "
          "say causal=top-left or causal=bottom-right, or name a convention");
    }
  }
  if (problem.has("window_right") && problem.integer("window_right") != 0) {
    refuse("causal means window_right=0, which contradicts window_right={}",
           problem.integer("window_right"));
  }
  problem.set("window_right", "0");
}

void expand_windows(Problem& problem, const Convention& convention) {
  for (const std::string_view key : {"window_left", "window_right"}) {
    if (!problem.has(key)) continue;
    const std::int64_t keys = problem.integer(key);
    if (keys < -1) refuse("{} must be 0 or more, or -1 for no bound, not {}", key, keys);
    if (keys == -1) problem.erase(key);
  }
  if (convention.left_window_counts_diagonal && problem.has("window_left")) {
    const std::int64_t keys = problem.integer("window_left");
    if (keys == 0) {
      refuse(
          "under '{}' window_left counts the diagonal, so it is at least 1; omit it for no bound",
          convention.name);
    }
    problem.set("window_left", std::to_string(keys - 1));
  }
}

void expand_lse(Problem& problem, const Convention& convention) {
  if (!problem.has("empty_lse")) problem.set("empty_lse", std::string(convention.empty_lse));
  if (!problem.has("lse_base")) problem.set("lse_base", std::string(convention.lse_base));
}

void expand_dropout(Problem& problem) {
  const double share = problem.has("dropout") ? problem.number("dropout") : 0;
  if (!(share >= 0 && share < 1))
    refuse("dropout must be at least 0 and under 1, not {}", number_text(share));
  if (problem.has("keep")) {
    if (!problem.has("dropout")) refuse("'keep' needs the key 'dropout', which sets the rescale");
  } else if (share > 0) {
    refuse("dropout needs 'keep', the mask that the kernel drew; recover_keep() finds it");
  } else {
    problem.erase("dropout");
  }
}

void expand_sdpa(Problem& problem, const Convention& convention) {
  if (!problem.has("layout")) problem.set("layout", std::string(convention.layout));
  expand_lse(problem, convention);
  expand_windows(problem, convention);
  expand_dropout(problem);
  if (problem.has("causal")) expand_causal(problem, convention);
  if (!problem.has("align") && !convention.align.empty()) {
    problem.set("align", std::string(convention.align));
  }
  const bool is_causal = problem.has("window_right") && problem.integer("window_right") == 0 &&
                         !problem.has("window_left");
  if (convention.causal_alibi_shifts_lse && is_causal && !problem.has("alibi_shifts_lse"))
    problem.set("alibi_shifts_lse", "true");
  if (problem.has("alibi_shifts_lse") &&
      !(parse_flag(problem.text("alibi_shifts_lse"), "alibi_shifts_lse") &&
        problem.has("alibi_slopes") && problem.has("lse")))
    problem.erase("alibi_shifts_lse");
  if (problem.has("softcap") && problem.number("softcap") == 0) problem.erase("softcap");

  if (problem.has("scale")) return;
  if (convention.scale == DefaultScale::must_be_given) {
    refuse("'{}' needs an explicit scale: its reference assumes 1/sqrt(D), and its engine 1",
           convention.name);
  }
  const Shape& q = problem.tensor("q").shape();
  const bool one = convention.scale == DefaultScale::one || q.empty() || q.back() == 0;
  problem.set("scale", one ? 1 : 1 / std::sqrt(static_cast<double>(q.back())));
}

constexpr KeyEntry lse_base{"lse_base", KeyKind::choice, "e", "Base of the logarithm in LSE",
                            "e 2"};
constexpr KeyEntry empty_lse{"empty_lse", KeyKind::number, "-inf",
                             "LSE of a row that sees no key and has no sink"};

Vocabulary sdpa_vocabulary() {
  using enum Role;
  return {
      .name = "sdpa",
      .tensors =
          {
              {"q", input, "Queries: B,Hq,Sq,D; T,Hq,D when packed"},
              {"o", output, "B,Hq,Sq,Dv; T,Hq,Dv when packed"},
              {"k", input, "Keys: B,Hkv,Skv,D; T,Hkv,D when packed; pages,Hkv,page,D when paged",
               Holds::numbers},
              {"v", input, "Values: as k, with Dv for D", Holds::numbers},
              {"lse", optional_output, "Log-sum-exp of each row: B,Hq,Sq; Hq,T when packed"},
              {"bias", optional_input, "Added to the scores; broadcast to B,Hq,Sq,Skv"},
              {"mask", optional_input, "True where visible; broadcast to B,Hq,Sq,Skv",
               Holds::flags},
              {"keep", optional_input, "True where dropout keeps a probability; broadcast as mask",
               Holds::flags},
              {"sinks", optional_input, "One unscaled logit in each denominator: Hq"},
              {"alibi_slopes", optional_input, "Adds -slope * |diagonal - key|: Hq or B,Hq"},
              {"kv_lengths", optional_input, "Keys in use in each sequence: B", Holds::indices},
              {"q_offsets", optional_input, "First token of each packed query sequence: B+1",
               Holds::indices},
              {"kv_offsets", optional_input, "First token of each packed key sequence: B+1",
               Holds::indices},
              {"block_table", optional_input, "Pages of each sequence, with kv_lengths: B,pages",
               Holds::indices},
              {"q_descale", optional_input, "Multiplies q; broadcast to B,Hkv"},
              {"k_descale", optional_input, "Multiplies k; broadcast to B,Hkv"},
              {"v_descale", optional_input, "Multiplies v; broadcast to B,Hkv"},
              {"k_scale", optional_input, "Multiplies each token of k: as k, without D"},
              {"v_scale", optional_input, "Multiplies each token of v likewise"},
          },
      .keys =
          {
              {"scale", KeyKind::number, "", "Multiplies the scores; 1/sqrt(D) if unset"},
              {"align", KeyKind::choice, "top-left", "Where the diagonal lies",
               "top-left bottom-right"},
              {"window_left", KeyKind::integer, "",
               "Keys visible before the diagonal; all if unset"},
              {"window_right", KeyKind::integer, "",
               "Keys visible after the diagonal; all if unset"},
              {"causal", KeyKind::shorthand, "", "Short for that align with window_right=0",
               "top-left bottom-right true false"},
              {"softcap", KeyKind::number, "", "Scores become softcap * tanh(score / softcap)"},
              {"dropout", KeyKind::number, "", "Kept probabilities are divided by 1 - dropout"},
              {"layout", KeyKind::choice, "bhsd", "Axis order of 4-axis q, k, v and o",
               "bhsd bshd"},
              lse_base,
              empty_lse,
              {"alibi_shifts_lse", KeyKind::flag, "",
               "The LSE is higher by the ALiBi slope times the row's diagonal"},
          },
      .expand = expand_sdpa,
  };
}

// Caches are not trained, so it has no pages and no scales.
Vocabulary sdpa_backward_vocabulary() {
  Vocabulary vocabulary =
      backward_of({sdpa_vocabulary()}, {"q", "k", "v", "bias", "sinks"}).vocabulary;
  std::erase_if(vocabulary.tensors, [](const TensorEntry& entry) {
    return entry.name == "block_table" || entry.name.ends_with("scale");
  });
  vocabulary.tensors.push_back({"o", Role::optional_input, "As the backward kernel was given it"});
  vocabulary.tensors.push_back({"lse", Role::optional_input, "The same"});
  return vocabulary;
}

Vocabulary sdpa_merge_vocabulary() {
  using enum Role;
  return {
      .name = "sdpa-merge",
      .tensors =
          {
              {"o_parts", input, "Normalised partial outputs: P,...,Dv"},
              {"o", output, "...,Dv"},
              {"lse_parts", input, "Their LSEs: P,...; -inf marks an empty part"},
              {"lse", optional_output, "..."},
          },
      .keys = {lse_base, empty_lse},
      .expand = expand_lse,
  };
}

}  // namespace

Definition define_sdpa() { return {sdpa_vocabulary(), sdpa_formula}; }

Definition define_sdpa_backward() { return {sdpa_backward_vocabulary(), sdpa_backward_formula}; }

Definition define_sdpa_merge() { return {sdpa_merge_vocabulary(), sdpa_merge_formula}; }

}  // namespace ulpwise
