#include "oracle/judge/line_choice.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/numbers/scrambled.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

double uniform_hash(std::uint64_t bits) {
  return static_cast<double>((scrambled(bits) * 0x94d049bb133111eb) >> 11) * 0x1p-53;
}

bool holds_nan(const Tensor& tensor) {
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (std::isnan(tensor.at(i))) return true;
  }
  return false;
}

}  // namespace

LineChoice::LineChoice(const Question& question, std::span<const Tensors> answers,
                       const JudgeOptions& options)
    : options_(options), share_(options.sample) {
  if (!(share_ > 0 && share_ <= 1)) refuse("sample must be above 0 and at most 1, not {}", share_);
  const Problem& problem = question.problem();
  const std::vector<std::string> names = question.outputs();
  for (const std::string& name : names)
    sizes_[name] = static_cast<double>(problem.tensor(name).size());
  const Tensor& first = problem.tensor(names.front());
  for (const Tensors& outputs : answers) {
    for (const auto& [name, tensor] : outputs) {
      scanned_.emplace(name, tensor);
      if (share_ < 1 && tensor.shape() != first.shape() && holds_nan(tensor)) share_ = 1;
    }
  }
}

bool LineChoice::looks_unwritten(const Line& line) const {
  std::vector<double> got(line.count);
  const auto [begin, end] = scanned_.equal_range(line.output);
  return std::any_of(begin, end, [&](const auto& output) {
    load(output.second, line.first, line.step, got);
    return std::any_of(got.begin(), got.end(), [](double x) { return !std::isfinite(x); }) ||
           std::all_of(got.begin(), got.end(), [](double x) { return x == 0; });
  });
}

Care LineChoice::operator()(const Line& line, bool edge) const {
  if (options_.only_lines != nullptr) {
    return options_.only_lines->contains(line.key) ? Care::study : Care::skip;
  }
  const double draw = uniform_hash(line.key + (options_.seed << 41));
  // However small the sample, something is studied.
  if (draw >= share_ && line.first == 0) return Care::study;
  if (draw >= share_) return edge || looks_unwritten(line) ? Care::screen : Care::skip;
  const double elements = sizes_.find(line.output)->second;
  const double wanted = line.prominence * elements_to_study(line.count);
  return draw * elements < wanted ? Care::study : Care::screen;
}

}  // namespace ulpwise
