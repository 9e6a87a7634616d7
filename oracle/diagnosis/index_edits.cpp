// A value that is read at another place: by a wrong index, a wrong stride, or along another axis.
#include <fmt/ranges.h>

#include <numeric>

#include "oracle/diagnosis/index_maps.hpp"
#include "oracle/diagnosis/reading.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t most_earlier_sums = 64;

Change along_axis(const Stored& stored, std::size_t which, IndexMap::Function map) {
  return misread(stored, [=](Read& read, const Site& site) {
    const auto extent = static_cast<double>(read.extents[which]);
    read.indices[which] = site.box().map(
        read.indices[which], [&](double i) { return map(i, extent, site.parameters[0]); });
  });
}

Change without_last(const Stored& stored, std::size_t which) {
  return {stored.step, [stored, which](const Site& site) {
            const Read read = read_at(site, stored);
            const auto last = static_cast<double>(read.extents[which] - 1);
            return site.box().map(site.value, read.indices[which], [&](double x, double index) {
              return index == last ? site.parameters[0] : x;
            });
          }};
}

void transpose(Read& read, std::size_t i, std::size_t j) {
  Shape extents = read.extents;
  std::swap(extents[i], extents[j]);
  for (std::size_t k = j; k > i; --k) read.strides[k - 1] = read.strides[k] * extents[k];
  std::swap(read.strides[i], read.strides[j]);
}

// The memory has axes i and i + 1 the other way round, and is read as if it had not.
void untranspose(Read& read, const Box& box, std::size_t i) {
  const auto outer = static_cast<double>(read.extents[i]);
  const Array place =
      box.plus(box.times(read.indices[i], scalar(static_cast<double>(read.extents[i + 1]))),
               read.indices[i + 1]);
  read.indices[i] = box.map(place, [&](double at) { return std::fmod(at, outer); });
  read.indices[i + 1] = box.map(place, [&](double at) { return std::floor(at / outer); });
}

// Those that a kernel may take for an axis's: padded, unpadded, or by another of the problem's
// sizes.
std::vector<double> strides_near(const Program& program, std::int64_t stride, std::int64_t inner) {
  std::vector<double> strides;
  const auto add = [&](std::int64_t other) {
    if (other != stride && other > 0) strides.push_back(static_cast<double>(other));
  };
  const std::int64_t count = stride / std::max<std::int64_t>(inner, 1);
  for (const std::int64_t other : {count - 1, count + 1, 2 * count, count / 2, 3 * count})
    add(other * inner);
  for (std::int64_t tile = 4; tile <= 256; tile *= 2) add(ceil_div(count, tile) * tile * inner);
  for (const std::int64_t extent : program.whole().count) add(extent * inner);
  return strides;
}

class IndexEdits {
 public:
  IndexEdits(const Specimen& specimen, Edits& edits)
      : specimen_(specimen), program_(specimen.program()), edits_(edits) {}

  void add_all() {
    const Piece& piece = specimen_.first().piece;
    for (const int step : specimen_.steps()) {
      const Step& at = program_[step];
      const bool is_output = step == specimen_.first().result->step;
      if (program_.reads(step) && std::ranges::count(piece.plan().steps, step) > 0) {
        add_for_value(stored_input(program_, step));
      } else if (is_output ||
                 (at.is_named && is_real(at) && at.axes != 0 &&
                  4 * piece.box().size(at.axes) <= piece.box().size(piece.plan().axes))) {
        const std::optional<Stored> stored =
            specimen_.is_gross() ? stored_step(specimen_, step) : std::nullopt;
        if (stored) add_for_value(*stored);
      }
    }
    add_for_shared_axes();
  }

 private:
  void add(const Stored& stored, std::string_view ending, const std::string& what, Change change,
           const std::vector<double>& starts = {0}, bool is_rare = false) {
    const bool is_input = program_.reads(stored.step),
               is_output = stored.step == specimen_.first().result->step;
    const std::string output = specimen_.first().result->name;
    const std::string subject = is_output ? "output" : slug(*stored.named);
    const std::size_t first = edits_.size();
    const Edit edit{
        .cause = ending == "-missing" ? left_out(subject) : subject + std::string(ending),
        .story = is_output ? fmt::format("'{}' holds its own values, read {}", output, what)
                           : fmt::format("{} is read {}", mention(*stored.named), what),
        .changes = {std::move(change)},
        .oddity = is_input ? 2. : 3.,
        .starts = each_of(starts),
        .extra_work =
            2 * static_cast<double>(specimen_.first().piece.box().size(program_[stored.step].axes)),
        .may_be_local = true,
        .is_rare = is_rare || !is_input};
    if (edit.is_rare || edit.changes[0].reader >= 0) return edits_.push_back(edit);
    add_for_each_use(specimen_, edits_, edit);
    for (Edit& for_one_use : std::span(edits_).subspan(first + 1)) for_one_use.is_rare = true;
  }

  void add_for_value(const Stored& stored) {
    const auto name = [&](std::size_t i) { return Access::name(stored.axes[i]); };
    const bool is_input = program_.reads(stored.step);
    for (std::size_t i = 0; i < stored.axes.size(); ++i) {
      if (stored.axes[i].extent() < 2) continue;
      for (const IndexMap& map : index_maps(stored.axes[i].extent()))
        add(stored, map.ending, fmt::format("with the index along {} {}", name(i), map.words),
            along_axis(stored, i, map.function), map.parameters, map.is_rare);
      for (std::size_t j = i + 1; j < stored.axes.size(); ++j) {
        if (stored.axes[j].extent() < 2) continue;
        add(stored, "-transposed",
            fmt::format("as if {} and {} were stored the other way round", name(i), name(j)),
            misread(stored, [=](Read& read, const Site&) { transpose(read, i, j); }));
        if (j == i + 1 && stored.axes[i].extent() != stored.axes[j].extent())
          add(stored, "-transposed",
              fmt::format("in its own order from memory that has {} before {}", name(j), name(i)),
              misread(stored,
                      [=](Read& read, const Site& site) { untranspose(read, site.box(), i); }),
              {0}, true);
      }
      add_other_axes(stored, i);
      add_strides(stored, i);
      if (is_input)
        add(stored, "-missing",
            fmt::format("as {} at the last index along {}", parameter_mark, name(i)),
            without_last(stored, i), {0, 1});
      if (!is_input &&
          (i + 1 < stored.axes.size() || stored.step != specimen_.first().result->step))
        add_uncleared(stored, i);
    }
    if (!is_input) return;
    if (!stored.tensor().is_row_major()) {
      add(stored, "-strides", "as if it were contiguous",
          misread(stored, [](Read& read, const Site&) {
            std::exclusive_scan(read.extents.rbegin(), read.extents.rend(), read.strides.rbegin(),
                                std::int64_t{1}, std::multiplies());
          }));
    }
    std::vector<double> limits{0x1p8, 0x1p15, 0x1p16};
    std::erase_if(
        limits, [&](double limit) { return limit >= static_cast<double>(stored.tensor().size()); });
    add(stored, "-index-wrapped", fmt::format("at offsets that wrap at {}", parameter_mark),
        misread(stored, [](Read& read, const Site& site) { read.wraps_at = site.parameters[0]; }),
        limits, true);
  }

  void add_strides(const Stored& stored, std::size_t which) {
    std::int64_t stride = 1;
    for (std::size_t i = which + 1; i < stored.axes.size(); ++i) stride *= stored.axes[i].extent();
    const bool is_last = which + 1 == stored.axes.size();
    const std::int64_t inner =
        is_last ? 1 : stride / std::max<std::int64_t>(stored.axes[which + 1].extent(), 1);
    const auto restrided = [which](Read& read, const Site& site) {
      const std::int64_t before = read.strides[which];
      read.strides[which] = std::llround(site.parameters[0]);
      // Outer strides are usually made from it.
      for (std::size_t i = 0; site.parameters[1] != 0 && before != 0 && i < which; ++i)
        read.strides[i] = read.strides[i] / before * read.strides[which];
    };
    add(stored, "-strides",
        fmt::format("with a stride of {} along {}", parameter_mark,
                    Access::name(stored.axes[which])),
        misread(stored, restrided), {}, true);
    for (const Parameters& start : each_of(strides_near(program_, stride, inner))) {
      edits_.back().starts.push_back({start[0], 0});
      if (which > 0) edits_.back().starts.push_back({start[0], 1});
    }
  }

  // An accumulator that still holds the value before, or all of those before.
  void add_uncleared(const Stored& stored, std::size_t which) {
    const auto with_earlier = [stored, which](const Site& site) {
      const Box& box = site.box();
      Array total = site.value;
      Read read = read_at(site, stored);
      const Array own = read.indices[which];
      for (double back = 1;
           back <= std::min(site.parameters[0], static_cast<double>(read.extents[which])); ++back) {
        read.indices[which] = box.map(own, [&](double i) { return i - back; });
        total = box.plus(total, box.map(loaded(box, stored, read), own,
                                        [&](double x, double i) { return i >= back ? x : 0; }));
      }
      return total;
    };
    add(stored, "-not-cleared",
        fmt::format("with up to {} earlier ones along {} added to it", parameter_mark,
                    Access::name(stored.axes[which])),
        {stored.step, with_earlier}, {1, most_earlier_sums});
  }

  // Such as a bias by row for one by column. The step that first has that axis too reads it so.
  void add_other_axes(const Stored& stored, std::size_t which) {
    for (const int reader : specimen_.readers(stored.step)) {
      if (program_[reader].node->kind != Kind::elementwise) continue;
      for (const Axis& other : program_[reader].node->axes) {
        if (other.extent() < 2 || (program_[stored.step].axes & only(Access::id(other))) != 0)
          continue;
        Change change =
            misread(stored, [which, id = Access::id(other)](Read& read, const Site& site) {
              const auto extent = static_cast<double>(read.extents[which]);
              read.indices[which] = site.box().map(positions_along(site.box(), id),
                                                   [&](double i) { return std::fmod(i, extent); });
            });
        change.reader = reader;
        add(stored, "-axis",
            fmt::format("along {}, not {}", Access::name(other), Access::name(stored.axes[which])),
            std::move(change));
        edits_.back().oddity -= 2;
      }
    }
  }

  // Inputs that one index serves, as k and v, or the cosines and the sines.
  void add_for_shared_axes() {
    // By axis, and then all that have it, or those of one rank.
    std::map<std::pair<int, std::size_t>, std::vector<std::pair<int, std::size_t>>> reads;
    for (const int step : specimen_.first().piece.plan().steps) {
      if (!program_.reads(step) || program_[step].node->whole) continue;
      const std::vector<Axis> axes = stored_input(program_, step).axes;
      for (std::size_t i = 0; i < axes.size(); ++i) {
        for (const std::size_t rank : {std::size_t{0}, axes.size()})
          reads[{Access::id(axes[i]), rank}].emplace_back(step, i);
      }
    }
    for (const auto& [group, all] : reads) {
      const std::int64_t extent = program_.whole().count[group.first];
      if (all.size() < 2 || extent < 2 || (group.second > 0 && all == reads.at({group.first, 0})))
        continue;
      std::vector<std::string> mentions;
      for (const auto& [step, which] : all) {
        const std::string words = mention(*stored_input(program_, step).named);
        if (std::ranges::count(mentions, words) == 0) mentions.push_back(words);
      }
      const std::string inputs = fmt::to_string(fmt::join(mentions, " and "));
      const Stored leader = stored_input(program_, all[0].first);
      const std::string& name = Access::name(leader.axes[all[0].second]);
      Edit last{.cause = left_out(slug(*leader.named)),
                .story = fmt::format("{} are read as {} at the last index along {}", inputs,
                                     parameter_mark, name),
                .oddity = 2,
                .starts = each_of({0, 1}),
                .may_be_local = true};
      for (const auto& [step, which] : all)
        last.changes.push_back(without_last(stored_input(program_, step), which));
      edits_.push_back(std::move(last));
      for (const IndexMap& map : index_maps(extent)) {
        Edit edit{
            .cause = map.ending + 1,
            .story = fmt::format("{} are read with the index along {} {}", inputs, name, map.words),
            .oddity = 2,
            .starts = each_of(map.parameters),
            .may_be_local = true,
            .is_rare = map.is_rare};
        for (const auto& [step, which] : all)
          edit.changes.push_back(along_axis(stored_input(program_, step), which, map.function));
        edits_.push_back(std::move(edit));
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
