// A value that leaves the range of a type, at either end.
#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

class RangeEdits {
 public:
  RangeEdits(const Specimen& specimen, Edits& edits)
      : specimen_(specimen), program_(specimen.program()), edits_(edits) {}

  void add_all() {
    for (const NarrowType& type : narrow_types(specimen_)) {
      for (const int step : specimen_.steps()) {
        if (type.is_in_sight && is_new_value(specimen_, step)) add_range(step, type.type);
      }
    }
    add_compute_range();
  }

 private:
  void add_range(int step, Type type) {
    const Format& format = format_of(type);
    const Piece& piece = specimen_.first().piece;
    const Array values = piece.box().dense(piece.value(step), program_[step].axes);
    const auto any = [&](auto is_so) {
      return std::any_of(values.data, values.data + piece.box().size(values.axes),
                         [&](double value) { return is_so(std::abs(value)); });
    };
    const Step& at = program_[known_as(program_, step)];
    const auto add = [&](const std::string& cause, std::string_view what, auto function) {
      edits_.push_back({.cause = cause,
                        .story = fmt::format("{} {} in {}", mention(at), what, name_of(type)),
                        .changes = {each_element(step, function)},
                        .oddity = oddity_of(at),
                        .explains_specials = true});
    };
    if (any([&](double size) { return size > format.max_finite && size < infinity; })) {
      const std::string name = step == specimen_.first().result->step ? "output" : slug(at);
      add(name + "-overflow", "overflows", [&format](double x, double) {
        return std::abs(x) > format.max_finite ? format.round(x) : x;
      });
      add(name + "-overflow", "overflows, being held",
          [&format](double x, double) { return format.round(x); });
      edits_.back().oddity -= 1;
      add(name + "-saturated", "stops at the largest value", [&format](double x, double) {
        return std::clamp(x, -format.max_finite, format.max_finite);
      });
    }
    if (any([&](double size) { return size > 0 && size < format.min_normal; })) {
      add("flush-subnormals", "is flushed to zero where it is subnormal", flushing(format));
      if (program_.reads(step)) return;
      add(slug(at) + "-underflow", "underflows", [&format](double x, double) {
        return std::abs(x) < format.min_normal ? format.round(x) : x;
      });
    }
  }

  static std::function<double(double, double)> flushing(const Format& format) {
    return [&format](double x, double) { return std::abs(x) < format.min_normal ? 0 : x; };
  }

  // Pieces are computed in the kernel's own arithmetic, so its overflows need no change.
  void add_compute_range() {
    const Piece& piece = specimen_.first().piece;
    const auto count_infinite = [&](int step) {
      const Array values = piece.box().dense(piece.value(step), program_[step].axes);
      return std::count_if(values.data, values.data + piece.box().size(values.axes),
                           [](double value) { return !std::isfinite(value); });
    };
    const auto overflows = [&](int step) {
      const auto is_finite = [&](int operand) {
        return !piece.value(operand) || count_infinite(operand) == 0;
      };
      return !program_.reads(step) && !program_[step].node->constant && count_infinite(step) > 0 &&
             std::ranges::all_of(program_[step].operands, is_finite);
    };
    if (const auto first = std::ranges::find_if(specimen_.steps(), overflows);
        first != specimen_.steps().end()) {
      edits_.push_back({.cause = slug(program_[*first]) + "-overflow",
                        .story = fmt::format("{} overflows in fp32", mention(program_[*first])),
                        .oddity = -1,
                        .explains_specials = true});
    }
    const auto flush_reads = [&](int step) {
      const Step& input =
          program_[step].node->tensor ? program_[step] : program_[program_[step].operands[0]];
      return each_element(step, flushing(format_of(input.node->type)));
    };
    Edit reads{.cause = "flush-subnormals",
               .story = "subnormal inputs are read as zero",
               .oddity = -1,
               .explains_specials = true};
    Edit all{.cause = "flush-subnormals",
             .story = "subnormal fp32 values are flushed to zero",
             .explains_specials = true};
    for (const int step : specimen_.steps()) {
      if (!is_real(program_[step])) continue;
      if (program_.reads(step)) reads.changes.push_back(flush_reads(step));
      all.changes.push_back(each_element(step, flushing(format_of(Type::fp32))));
    }
    edits_.insert(edits_.end(), {reads, all});
  }

  const Specimen& specimen_;
  const Program& program_;
  Edits& edits_;
};

}  // namespace

void add_range_edits(const Specimen& specimen, Edits& edits) {
  RangeEdits(specimen, edits).add_all();
}

}  // namespace ulpwise::engine
