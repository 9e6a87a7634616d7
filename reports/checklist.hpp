// A bring-up's results, and their forms.
#pragma once

#include <span>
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
  int index = 0;  // Among the node's devices.

  bool passed() const;
  std::string verdict() const;
};

std::string describe(const Step& step);

// The rest take the checklists of a node's devices. The verdict comes first, and then each way in
// which some devices differ from most.
std::vector<std::string> node_summary(std::span<const Checklist> node);
// The first that failed, or else the first, which stands for all where only one can.
std::size_t telling_device(std::span<const Checklist> node);
// `profiles` has each one's, as JSON.
std::string checklist_json(std::span<const Checklist> node, std::span<const std::string> profiles);
std::string checklist_markdown(std::span<const Checklist> node);
std::string checklist_html(std::span<const Checklist> node);

}  // namespace ulpwise
