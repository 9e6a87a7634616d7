// A bring-up's results, and their forms.
#pragma once

#include <string>
#include <vector>

namespace ulpwise {

enum class Status { pass, accepted, not_measured, fail, blocked };

struct Observation {
  std::string what, expected, seen;
  Status status = Status::pass;
  std::string advice;  // What to try next, for a failure.
};

struct Step {
  int number = 0;
  std::string name;
  std::string blocked_by;  // The step that failed before it, if one did.
  std::vector<Observation> observations;

  Status status() const;
};

struct Checklist {
  std::string device;
  std::vector<Step> steps;

  bool passed() const;
  std::string verdict() const;
};

std::string describe(const Step& step);
std::string checklist_json(const Checklist& checklist, const std::string& profile_json);
std::string checklist_markdown(const Checklist& checklist);
std::string checklist_html(const Checklist& checklist);

}  // namespace ulpwise
