// An index that is fixed, shifted, wrapped, or taken along another axis.
#include <fmt/ranges.h>

#include <numeric>

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

// An input's index along each of its axes, which an edit then changes.
struct Read {
  const Tensor& tensor;
  Order axes;
  std::vector<Array> indices;
  Shape extents, strides;
};
using Misread = std::function<void(Read&, const Site&)>;

const Step& input_of(const Program& program, int step) {
  return program[step].node->tensor ? program[step] : program[program[step].operands[0]];
}

Array positions_along(const Box& box, int axis) {
  Array result = box.make(only(axis));
  std::iota(result.data, result.data + box.count[axis], static_cast<double>(box.first[axis]));
  return result;
}

Read read_at(const Site& site) {
  const Program& program = site.values.program;
  const Step &step = program[site.step], &input = input_of(program, site.step);
  Read read{*input.node->tensor,
            input.along,
            {},
            input.node->tensor->shape(),
            input.node->tensor->strides()};
  for (const int axis : read.axes) {
    const auto gathered = std::ranges::find(step.along, axis);
    read.indices.push_back(&step == &input || gathered == step.along.end()
                               ? positions_along(site.box(), axis)
                               : site.operand(gathered - step.along.begin() + 1));
  }
  return read;
}

// Past the tensor's memory a kernel reads something unknown. The nearest element stands for it.
Array loaded(const Box& box, const Read& read) {
  Array offsets = scalar(0);
  double lowest = 0, highest = 0;
  for (std::size_t i = 0; i < read.axes.size(); ++i) {
    const auto reach = static_cast<double>((read.extents[i] - 1) * read.tensor.strides()[i]);
    (reach < 0 ? lowest : highest) += reach;
    offsets =
        box.plus(offsets, box.times(read.indices[i], scalar(static_cast<double>(read.strides[i]))));
  }
  return loaded_at(box, read.tensor,
                   box.map(offsets, [&](double at) { return std::clamp(at, lowest, highest); }));
}

class IndexEdits {
 public:
  IndexEdits(const Specimen& specimen, Edits& edits)
      : specimen_(specimen), program_(specimen.program()), edits_(edits) {}

  void add_all() {
    for (const int step : specimen_.first().piece.plan().steps) {
      if (program_.reads(step)) add_for_read(step);
      if (program_[step].node->whole && !program_[step].node->constant) add_for_whole(step);
    }
    add_for_shared_axes();
  }

 private:
  using IndexMap = std::function<double(double index, double extent, double parameter)>;
  struct AxisEdit {
    const char* ending;
    std::string what;
    IndexMap map;
    std::vector<double> starts = {0};
    Fit fit = Fit::none;
  };

  static std::vector<AxisEdit> axis_edits(std::int64_t extent) {
    std::vector<double> periods;
    if (extent > 3) periods.push_back(static_cast<double>(extent / 2));
    for (std::int64_t period = 8; period < extent; period *= 2)
      periods.push_back(static_cast<double>(period));
    const std::string mark(parameter_mark);
    return {{"-index-shifted",
             "shifted by " + mark,
             [](double i, double n, double by) { return std::clamp(i + by, 0.0, n - 1); },
             {1, -1}},
            {"-index-shifted",
             "rotated by " + mark,
             [](double i, double n, double by) { return std::fmod(i + by + n, n); },
             {1, -1}},
            {"-index-shifted", "stopping one short",
             [](double i, double n, double) { return n > 2 ? std::min(i, n - 2) : i; }},
            {"-index-fixed", "always 0", [](double, double, double) { return 0; }},
            {"-index-wrapped", "taken modulo " + mark,
             [](double i, double, double period) { return std::fmod(i, period); }, periods},
            {"-index-order", "reversed", [](double i, double n, double) { return n - 1 - i; }},
            {"-index-order", "swapped with its neighbour", [](double i, double n, double) {
               return std::min(i + 1 - 2 * std::fmod(i, 2), n - 1);
             }}};
  }

  static Change misread(int step, const Misread& how) {
    return {step, [how](const Site& site) {
              Read read = read_at(site);
              how(read, site);
              return loaded(site.box(), read);
            }};
  }

  static Change along_axis(int step, std::size_t which, const IndexMap& map) {
    return misread(step, [=](Read& read, const Site& site) {
      const auto extent = static_cast<double>(read.extents[which]);
      read.indices[which] = site.box().map(
          read.indices[which], [&](double i) { return map(i, extent, site.parameters[0]); });
    });
  }

  void add_for_read(int step) {
    const Step& input = input_of(program_, step);
    const Shape& extents = input.node->tensor->shape();
    const auto axis_name = [&](std::size_t i) { return Access::name(input.node->along[i]); };
    const auto add = [&](const char* ending, const std::string& what, Change change,
                         const std::vector<double>& starts = {0}) {
      if (starts.empty()) return;
      edits_.push_back({.cause = slug(input) + ending,
                        .story = fmt::format("{} is read {}", mention(input), what),
                        .changes = {std::move(change)},
                        .oddity = 2,
                        .starts = each_of(starts),
                        .extra_work = 2 * static_cast<double>(specimen_.first().piece.box().size(
                                              program_[step].axes)),
                        .may_be_local = true});
    };
    for (std::size_t i = 0; i < input.along.size(); ++i) {
      if (extents[i] < 2) continue;
      for (const AxisEdit& edit : axis_edits(extents[i]))
        add(edit.ending, fmt::format("with the index along {} {}", axis_name(i), edit.what),
            along_axis(step, i, edit.map), edit.starts);
      for (std::size_t j = i + 1; j < input.along.size(); ++j) {
        if (extents[j] < 2) continue;
        add("-transposed",
            fmt::format("as if {} and {} were stored the other way round", axis_name(i),
                        axis_name(j)),
            misread(step, [=](Read& read, const Site&) { transpose(read, i, j); }));
      }
      add("-missing", fmt::format("as {} at the last index along {}", parameter_mark, axis_name(i)),
          without_last(step, i), {0, 1});
      add_other_axes(step, i);
    }
    if (!input.node->tensor->is_row_major()) {
      add("-strides", "as if it were contiguous", misread(step, [](Read& read, const Site&) {
            std::exclusive_scan(read.extents.rbegin(), read.extents.rend(), read.strides.rbegin(),
                                std::int64_t{1}, std::multiplies());
          }));
    }
  }

  static Change without_last(int step, std::size_t which) {
    return {step, [which](const Site& site) {
              const Read read = read_at(site);
              const auto last = static_cast<double>(read.extents[which] - 1);
              return site.box().map(site.value, read.indices[which], [&](double x, double index) {
                return index == last ? site.parameters[0] : x;
              });
            }};
  }

  static void transpose(Read& read, std::size_t i, std::size_t j) {
    Shape extents = read.extents;
    std::swap(extents[i], extents[j]);
    for (std::size_t k = j; k > i; --k) read.strides[k - 1] = read.strides[k] * extents[k];
    std::swap(read.strides[i], read.strides[j]);
  }

  // Such as a bias by row for one by column. The step that first has that axis too reads it so.
  void add_other_axes(int step, std::size_t which) {
    const Step& input = input_of(program_, step);
    for (const int reader : specimen_.readers(step)) {
      if (program_[reader].node->kind != Kind::elementwise) continue;
      for (const Axis& other : program_[reader].node->axes) {
        if (other.extent() < 2 || (program_[step].axes & only(Access::id(other))) != 0) continue;
        Change change =
            misread(step, [which, id = Access::id(other)](Read& read, const Site& site) {
              const auto extent = static_cast<double>(read.extents[which]);
              read.indices[which] = site.box().map(positions_along(site.box(), id),
                                                   [&](double i) { return std::fmod(i, extent); });
            });
        change.reader = reader;
        edits_.push_back(
            {.cause = slug(input) + "-axis",
             .story = fmt::format("{} runs along {}, not {}", mention(input), Access::name(other),
                                  Access::name(input.node->along[which])),
             .changes = {std::move(change)},
             .may_be_local = true});
      }
    }
  }

  // Inputs that one index serves, as k and v, or the cosines and the sines.
  void add_for_shared_axes() {
    // By axis, and then all that have it, or those of one rank.
    std::map<std::pair<int, std::size_t>, std::vector<std::pair<int, std::size_t>>> reads;
    for (const int step : specimen_.first().piece.plan().steps) {
      if (!program_.reads(step) || program_[step].node->whole) continue;
      const Order& axes = input_of(program_, step).along;
      for (std::size_t i = 0; i < axes.size(); ++i) {
        for (const std::size_t rank : {std::size_t{0}, axes.size()})
          reads[{axes[i], rank}].emplace_back(step, i);
      }
    }
    for (const auto& [group, all] : reads) {
      const std::int64_t extent = program_.whole().count[group.first];
      if (all.size() < 2 || extent < 2 || (group.second > 0 && all == reads.at({group.first, 0})))
        continue;
      std::vector<std::string> mentions;
      for (const auto& [step, which] : all) {
        if (std::ranges::count(mentions, mention(input_of(program_, step))) == 0)
          mentions.push_back(mention(input_of(program_, step)));
      }
      const std::string inputs = fmt::to_string(fmt::join(mentions, " and "));
      const std::string& name =
          Access::name(input_of(program_, all[0].first).node->along[all[0].second]);
      Edit last{.cause = slug(input_of(program_, all[0].first)) + "-missing",
                .story = fmt::format("{} are read as {} at the last index along {}", inputs,
                                     parameter_mark, name),
                .oddity = 2,
                .starts = each_of({0, 1}),
                .may_be_local = true};
      for (const auto& [step, which] : all) last.changes.push_back(without_last(step, which));
      edits_.push_back(std::move(last));
      for (const AxisEdit& how : axis_edits(extent)) {
        Edit edit{
            .cause = how.ending + 1,
            .story = fmt::format("{} are read with the index along {} {}", inputs, name, how.what),
            .oddity = 2,
            .starts = each_of(how.starts),
            .may_be_local = true};
        for (const auto& [step, which] : all)
          edit.changes.push_back(along_axis(step, which, how.map));
        edits_.push_back(std::move(edit));
      }
    }
  }

  // And not a quantised value.
  bool is_index(int step) const {
    return std::ranges::none_of(program_.cone(step), [&](int used) {
      const Node& node = *program_[used].node;
      return node.tensor && is_integer(node.type) && format_of(node.type).bits() <= 8;
    });
  }

  void add_for_whole(int step) {
    const Step& at = program_[step];
    const std::string name = slug(at);
    if (at.node->is(Function::quotient)) {
      const auto modulo = [](const Site& site) {
        const double groups = site.parameters[0];
        return site.box().map(site.operand(0),
                              [&](double index) { return std::fmod(index, groups); });
      };
      const Step& dividend = program_[at.operands[0]];
      if (dividend.node->kind == Kind::position) {
        const auto extent = static_cast<double>(dividend.node->along[0].extent());
        const double divisor = *specimen_.first().piece.value(at.operands[1]).data;
        edits_.push_back({.cause = name + "-index-order",
                          .story = fmt::format("{} is the index modulo {}, not the quotient",
                                               mention(at), parameter_mark),
                          .changes = {{step, modulo}},
                          .starts = each_of({std::ceil(extent / divisor)})});
      }
    }
    if (at.node->is(Function::less) || at.node->is(Function::equal) || at.node->is(Function::where))
      return;
    if (!at.is_named && at.node->kind != Kind::position && !at.node->is(Function::quotient)) return;
    const auto add = [&](const char* ending, const std::string& what, auto function,
                         const std::vector<double>& starts, Fit fit) {
      add_for_each_use(specimen_, edits_,
                       {.cause = name + ending,
                        .story = fmt::format("{} is {}", mention(at), what),
                        .changes = {each_element(step, function)},
                        .oddity = oddity_of(at) + 1,
                        .starts = each_of(starts),
                        .fit = fit,
                        .may_be_local = true});
    };
    add(
        is_index(step) ? "-index-shifted" : "-offset", fmt::format("off by {}", parameter_mark),
        [](double i, double by) { return i + by; }, {1, -1}, Fit::whole);
    add(
        is_index(step) ? "-index-fixed" : "-missing", "always 0", [](double, double) { return 0; },
        {0}, Fit::none);
    if (std::ranges::any_of(at.operands,
                            [&](int used) { return program_[used].node->is(Function::equal); }))
      add(
          "-missing", "always 1", [](double, double) { return 1; }, {0}, Fit::none);
    if (program_.reads(step) && is_index(step))
      add(
          "-index-wrapped", fmt::format("taken modulo {}", parameter_mark),
          [](double i, double period) { return std::fmod(i, period); }, {0x1p8, 0x1p15, 0x1p16},
          Fit::none);
    if (program_.reads(step) && at.axes != 0) {
      const auto counted = [axis = order_of(at.axes).back()](const Site& site) {
        return positions_along(site.box(), axis);
      };
      edits_.push_back({name + "-missing",
                        fmt::format("{} is not read, and taken as 0, 1, 2 and so on", mention(at)),
                        {{step, counted}}});
    }
    if (at.node->kind != Kind::position && !program_.reads(step)) return;
    for (const NarrowType& type : narrow_types(specimen_)) {
      if (type.is_in_sight && format_of(type.type).bits() == 16) {
        edits_.push_back(
            {.cause = fmt::format("{}-{}", name_of(type.type), name),
             .story = fmt::format("{} is rounded to {}", mention(at), name_of(type.type)),
             .changes = {each_element(step, [&format = format_of(type.type)](
                                                double i, double) { return format.round(i); })},
             .oddity = oddity_of(at)});
      }
    }
  }

  const Specimen& specimen_;
  const Program& program_;
  Edits& edits_;
};

}  // namespace

void add_index_edits(const Specimen& specimen, Edits& edits) {
  IndexEdits(specimen, edits).add_all();
}

}  // namespace ulpwise::engine
