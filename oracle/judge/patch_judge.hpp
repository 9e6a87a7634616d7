// The element test of one patch. Elements that an estimate shows to be within budget pass at once;
// the rest get their full budget, and MPFR where fp64 leaves them open.
#pragma once

#include "oracle/judge/branching.hpp"
#include "oracle/judge/escalation.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/judge/survey.hpp"

namespace ulpwise {

// What a GPU's summary of a line is held against.
struct JudgedLine {
  std::string_view output;
  std::int64_t first = 0, key = 0;
  bool is_studied = false, is_off = false;
  double checksum = 0;  // As in LineSummary. NaN where the kernel's own choices gave the values.
  double limits = 0, widest_limit = 0;  // Of the elements that got their full budgets.
};

class PatchJudge {
 public:
  // `output` is row-major.
  PatchJudge(const Patch& patch, const Tensor& output, const OutputCast& cast,
             const JudgeOptions& options, Escalation& escalation,
             std::vector<JudgedLine>* listed = nullptr);

  // Returns how many elements lie in the lines that were only surveyed.
  std::int64_t judge_into(Tally& tally, std::vector<ElementOff>& off, bool may_survey);

 private:
  const Estimates& estimates();
  bool branches() const { return patch_.branches && options_.precision == Precision::fp64; }
  bool refine(const StrainedLine& strained);
  JudgedLine listing_of_screened(const StrainedLine& strained);
  LineHolding holding_of_screened(const StrainedLine& line);
  void judge_in_full(const StrainedLine& strained, Tally& tally, std::vector<ElementOff>& off);
  void screen_with_floors(std::span<StrainedLine> lines);
  // Takes the lines that it surveys out of `lines`, and returns how many they were.
  std::int64_t survey_into(std::vector<StrainedLine>& lines, Tally& tally,
                           std::vector<ElementOff>& off);
  Comparison compare(std::int64_t row, std::int64_t column, double got);
  bool is_open(const Comparison& element, double radius, double small) const;

  const Patch& patch_;
  const Tensor& output_;
  OutputCast cast_;
  const JudgeOptions& options_;
  Escalation& escalation_;
  std::vector<JudgedLine>* listed_;
  double sigmas_;
  std::optional<Estimates> refined_;
  ChosenOutcomes chosen_;
};

}  // namespace ulpwise
