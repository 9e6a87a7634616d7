// A value that is read at another place: by a wrong index, a wrong stride, or along another axis.
#include <fmt/ranges.h>

#include "oracle/diagnosis/edit.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr double most_work_to_store = 1e7;  // For one step, and three times that for all.
constexpr int most_earlier_sums = 16;

// One way in which an index along an axis goes wrong.
struct IndexMap {
  const char* kind;
  const char* words;
  Expression index;
  std::vector<double> parameters = {0};
};

std::vector<double> with_both_signs(std::vector<double> sizes) {
  for (const double size : std::vector(sizes)) sizes.push_back(-size);
  return sizes;
}

std::vector<IndexMap> index_maps(const Expression& i, std::int64_t extent, bool are_rare) {
  const auto n = static_cast<double>(extent);
  const Expression p = parameter(), bit = modulo(floor_of(i / p), 2) * p;
  const Expression shifted = at_most(at_least(i + p, 0), n - 1), rotated = modulo(i + p, n),
                   flipped = at_most(i + p - 2 * bit, n - 1);
  std::vector<double> periods = powers_of_two(8, extent), shifts = powers_of_two(2, extent);
  if (extent > 3) periods.push_back(std::floor(n / 2));
  if (extent > 3) shifts.insert(shifts.end(), {3, std::floor(n / 2)});
  if (!are_rare) {
    return {{"shifted", "shifted by $", shifted, {1, -1}},
            {"shifted", "rotated by $", rotated, {1, -1}},
            {"shifted", "stopping one short", at_most(i, std::max(n - 2, 1.0))},
            {"fixed", "always 0", 0},
            {"wrapped", "taken modulo $", modulo(i, p), periods},
            {"order", "reversed", n - 1 - i},
            {"order", "swapped with its neighbour", flipped, {1}}};
  }
  // The sizes that the axis may be made of: its small divisors, and what those leave.
  std::vector<double> factors;
  for (const double factor : {2, 3, 4, 5, 6, 8, 16, 32, 64}) {
    if (factor < n && std::fmod(n, factor) == 0)
      factors.insert(factors.end(), {factor, n / factor});
  }
  const std::vector<double> bits = powers_of_two(1, std::min<std::int64_t>(extent, 128));
  return {{"shifted", "shifted by $", shifted, with_both_signs(shifts)},
          {"shifted", "rotated by $", rotated, with_both_signs(shifts)},
          {"shifted", "shifted by $, past its ends", i + p,
           with_both_signs(powers_of_two(1, extent + 1))},
          {"fixed", "always the last", n - 1},
          {"fixed", "rounded down to a multiple of $", i - modulo(i, p), shifts},
          {"wrapped", "taken modulo $", modulo(i, p), factors},
          {"wrapped", "missing the bit worth $", i - bit, bits},
          {"order", "XORed with $", flipped, bits},
          {"order", "transposed, as rows of $", modulo(i, p) * (n / p) + floor_of(i / p), factors},
          {"scaled", "divided by $", floor_of(i / p), factors},
          {"scaled", "multiplied by $", i * p, {2, 4}}};
}

Expression without_last(const Stored& stored, std::size_t which) {
  const auto last = static_cast<double>(stored.axes[which].extent() - 1);
  return chosen(is_equal(stored.indices[which], last), parameter(), step_value(stored.step));
}

// Of a row-major tensor in which axes i and j have changed places.
Expression row_major_offsets(const Stored& stored, std::size_t i, std::size_t j) {
  Expression offset = 0;
  for (std::size_t place = 0; place < stored.axes.size(); ++place) {
    const std::size_t k = place == i ? j : place == j ? i : place;
    offset = offset * static_cast<double>(stored.axes[k].extent()) + stored.indices[k];
  }
  return offset;
}

Stored computed_whole(const FailedOutput& failed, int step) {
  const Program& program = failed.program();
  std::vector<Axis> axes = program[step].node->axes;
  if (const Result& result = *failed.first().result; step == result.step)
    std::ranges::stable_sort(axes, std::greater(),
                             [&](const Axis& axis) { return result.strides[Access::id(axis)]; });
  Order order;
  Shape shape;
  for (const Axis& axis : axes) {
    order.push_back(Access::id(axis));
    shape.push_back(axis.extent());
  }
  const Tensor tensor(Type::fp64, shape);
  const Box& box = program.whole();
  std::copy_n(box.dense(computed_over(program, step, program[step].axes, box), order).data,
              tensor.size(), reinterpret_cast<double*>(tensor.data()));
  return {program, step, axes, tensor};
}

class IndexEdits {
 public:
  IndexEdits(const FailedOutput& failed, Edits& edits, bool are_rare)
      : failed_(failed), edits_(edits), are_rare_(are_rare) {}

  void add_all() {
    for (const int step : failed_.computed_steps()) {
      if (program_.reads(step)) add_for_value({program_, step});
    }
    add_for_shared_axes();
    if (!are_rare_) return;
    const Slice& slice = failed_.first().slice;
    double left = 3 * most_work_to_store;
    for (const int step : std::vector(failed_.steps().rbegin(), failed_.steps().rend())) {
      const Step& at = program_[step];
      const bool is_small = 4 * slice.box().size(at.axes) <= slice.box().size(slice.plan().axes);
      const bool is_wanted =
          is_output(step) || (at.is_named && is_real(at) && at.axes != 0 && is_small);
      if (!is_wanted || program_.reads(step)) continue;
      const double work = work_of(program_, program_.cone(step), program_.whole());
      if (work > std::min(most_work_to_store, left)) continue;
      left -= work;
      add_for_value(computed_whole(failed_, step));
    }
  }

 private:
  bool is_output(int step) const { return step == failed_.first().result->step; }

  // An input's axis goes by its place in the user's tensor, unless it has a name.
  std::string axis_of(const Stored& stored, std::size_t which) const {
    const Axis& axis = stored.axes[which];
    const Problem& problem = failed_.question().problem();
    const std::string& name =
        is_output(stored.step) ? failed_.first().result->name : stored.named->name;
    if (mention(axis) == Access::name(axis) || !problem.tensors().contains(name))
      return mention(axis);
    const Shape& shape = problem.tensor(name).shape();
    std::int64_t stride = 1;
    for (std::size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) {
      if (shape[dim] == axis.extent() && stride == stored.tensor.strides()[which])
        return fmt::format("axis {}", dim);
    }
    return mention(axis);
  }

  // Of an input that the formula reads for several purposes.
  std::string use_of(const Stored& stored) const {
    const std::string& use = program_[stored.step].name;
    const auto is_other_use = [&](int step) {
      return program_.reads(step) && &program_[known_as(program_, step)] == stored.named &&
             program_[step].name != use;
    };
    const bool has_others =
        use != stored.named->name && std::ranges::any_of(failed_.steps(), is_other_use);
    return has_others ? fmt::format(", where '{}' uses it", use) : "";
  }

  // The usual edits of an input are rare ones for a single use, as all those of other steps are.
  void add(const Stored& stored, const std::string& ending, const std::string& what,
           const Expression& value, const std::vector<double>& starts = {0}, bool is_rare = false,
           int reader = -1) {
    const bool is_input = program_.reads(stored.step), is_own = is_output(stored.step) && !is_input;
    is_rare = is_rare || !is_input;
    if (is_rare && !are_rare_) return;
    const std::string subject = is_own ? "output" : slug(*stored.named);
    const std::string story =
        is_own ? fmt::format("'{}' has right values in wrong places: they are read {}",
                             failed_.first().result->name, what)
               : fmt::format("{} is read {}{}", mention(*stored.named), what, use_of(stored));
    const std::ptrdiff_t first = std::ssize(edits_);
    add_edit(edits_, ending == "-missing" ? left_out(subject) : subject + ending, story,
             {stored.step, value, reader}, (is_input ? 2 : 3) - (reader < 0 ? 0 : 2), Nature::local,
             each_of(starts));
    if (is_rare == are_rare_) return;
    const Edit usual = std::move(edits_.back());
    if (reader < 0) add_for_each_use(failed_, edits_, usual);
    edits_.erase(edits_.begin() + first, edits_.begin() + first + (reader < 0 ? 2 : 1));
  }

  void add_for_value(const Stored& stored) {
    const bool is_input = program_.reads(stored.step);
    for (std::size_t i = 0; i < stored.axes.size(); ++i) {
      if (stored.axes[i].extent() < 2) continue;
      const std::string along = axis_of(stored, i);
      for (const bool is_rare : std::set{false, are_rare_}) {
        for (const IndexMap& map : index_maps(stored.indices[i], stored.axes[i].extent(), is_rare))
          add(stored, std::string("-index-") + map.kind,
              fmt::format("with the index along {} {}", along, map.words),
              stored.read(i, map.index), map.parameters, is_rare);
      }
      add_transposed(stored, i);
      add_other_axes(stored, i);
      if (are_rare_) add_strides(stored, i);
      if (is_input) {
        add(stored, "-missing", "as $ at the last index along " + along, without_last(stored, i),
            {0, 1});
      } else if (i + 1 < stored.axes.size() || !is_output(stored.step)) {
        add_uncleared(stored, i);
      }
    }
    if (!is_input) return;
    if (!stored.tensor.is_row_major())
      add(stored, "-strides", "as if it were contiguous",
          stored.read(row_major_offsets(stored, 0, 0)));
    std::vector<double> limits{0x1p8, 0x1p15, 0x1p16};
    std::erase_if(limits,
                  [&](double limit) { return limit >= static_cast<double>(stored.tensor.size()); });
    add(stored, "-index-wrapped", "at offsets that wrap at $",
        stored.read(modulo(stored.offsets(stored.indices), parameter())), limits, true);
  }

  void add_transposed(const Stored& stored, std::size_t i) {
    for (std::size_t j = i + 1; j < stored.axes.size(); ++j) {
      if (stored.axes[j].extent() < 2) continue;
      const std::string outer = axis_of(stored, i), inner = axis_of(stored, j);
      add(stored, "-transposed",
          fmt::format("as if {} and {} were stored the other way round", outer, inner),
          stored.read(row_major_offsets(stored, i, j)));
      const auto rows = static_cast<double>(stored.axes[i].extent());
      const auto columns = static_cast<double>(stored.axes[j].extent());
      if (j > i + 1 || rows == columns) continue;
      std::vector<Expression> at = stored.indices;
      const Expression place = at[i] * columns + at[j];
      at[i] = modulo(place, rows);
      at[j] = floor_of(place / rows);
      add(stored, "-transposed",
          fmt::format("in its own order, though its memory has {} before {}", inner, outer),
          stored.read(stored.offsets(at)), {0}, true);
    }
  }

  // Padded, unpadded, or by another of the problem's sizes.
  void add_strides(const Stored& stored, std::size_t which) {
    const std::int64_t count = which + 1 < stored.axes.size() ? stored.axes[which + 1].extent() : 1;
    std::int64_t inner = 1;
    for (std::size_t i = which + 2; i < stored.axes.size(); ++i) inner *= stored.axes[i].extent();
    std::set<std::int64_t> counts{count - 1, count + 1, 2 * count, count / 2, 3 * count};
    for (std::int64_t tile = 4; tile <= 256; tile *= 2) counts.insert(ceil_div(count, tile) * tile);
    counts.insert(program_.whole().count.begin(), program_.whole().count.end());
    std::vector<double> strides;
    for (const std::int64_t other : counts) {
      if (other != count && other > 0) strides.push_back(static_cast<double>(other * inner));
    }
    const auto own = static_cast<double>(stored.tensor.strides()[which]);
    // Outer strides are usually made from it.
    for (const std::size_t first : std::set<std::size_t>{0, which}) {
      std::vector<Expression> at = stored.indices;
      for (std::size_t i = first; i <= which; ++i) at[i] = at[i] * parameter() / own;
      add(stored, "-strides",
          fmt::format("with a stride of $ along {}{}", axis_of(stored, which),
                      first < which ? ", and outer ones to match" : ""),
          stored.read(floor_of(stored.offsets(at) + 0.5)), strides, true);
    }
  }

  // An accumulator that still holds the value before, or all of those before.
  void add_uncleared(const Stored& stored, std::size_t which) {
    const Expression& i = stored.indices[which];
    Expression total = step_value(stored.step);
    const auto most = std::min<std::int64_t>(stored.axes[which].extent() - 1, most_earlier_sums);
    for (double back = 1; back <= static_cast<double>(most); ++back) {
      total = total + chosen(i < back, 0, stored.read(which, i - back));
      if (back > 1 && back < static_cast<double>(most)) continue;
      add(stored, "-not-cleared",
          fmt::format("with up to {} earlier ones along {} added to it", back,
                      axis_of(stored, which)),
          total);
    }
  }

  // Such as a bias by row for one by column. The step that first has that axis too reads it so.
  void add_other_axes(const Stored& stored, std::size_t which) {
    const auto extent = static_cast<double>(stored.axes[which].extent());
    for (const int reader : failed_.readers(stored.step)) {
      if (program_[reader].node->kind != Kind::elementwise) continue;
      for (const Axis& other : program_[reader].node->axes) {
        if (other.extent() < 2 || (program_[stored.step].axes & only(Access::id(other))) != 0)
          continue;
        add(stored, "-axis",
            fmt::format("along {}, not {}", mention(other), mention(stored.axes[which])),
            stored.read(which, modulo(place_along(Access::id(other)), extent)), {0}, false, reader);
      }
    }
  }

  // Inputs that one index serves, as k and v, or the cosines and the sines.
  void add_for_shared_axes() {
    // By axis, and then all that have it, or those of one rank.
    std::map<std::pair<int, std::size_t>, std::vector<std::pair<int, std::size_t>>> reads;
    for (const int step : failed_.computed_steps()) {
      if (!program_.reads(step) || program_[step].node->whole) continue;
      const std::vector<Axis> axes = Stored(program_, step).axes;
      for (std::size_t i = 0; i < axes.size(); ++i) {
        for (const std::size_t rank : {std::size_t{0}, axes.size()})
          reads[{Access::id(axes[i]), rank}].emplace_back(step, i);
      }
    }
    for (const auto& [group, all] : reads) {
      const std::int64_t extent = program_.whole().count[group.first];
      if (all.size() < 2 || extent < 2 || (group.second > 0 && all == reads.at({group.first, 0})))
        continue;
      const Stored leader(program_, all[0].first);
      const std::string along = mention(leader.axes[all[0].second]);
      Edits shared{{left_out(slug(*leader.named)),
                    "as $ at the last index along " + along,
                    {},
                    2,
                    Nature::local,
                    each_of({0, 1})}};
      for (const IndexMap& map : index_maps(0, extent, are_rare_))
        shared.push_back({std::string("index-") + map.kind,
                          fmt::format("with the index along {} {}", along, map.words),
                          {},
                          2,
                          Nature::local,
                          each_of(map.parameters)});
      std::set<std::string> mentions;
      for (const auto& [step, which] : all) {
        const Stored stored(program_, step);
        mentions.insert(mention(*stored.named));
        auto edit = shared.begin();
        edit->changes.push_back({step, without_last(stored, which)});
        for (const IndexMap& map : index_maps(stored.indices[which], extent, are_rare_))
          (++edit)->changes.push_back({step, stored.read(which, map.index)});
      }
      for (Edit& edit : std::span(shared).subspan(are_rare_ ? 1 : 0)) {
        edit.story = fmt::format("{} are read {}", fmt::join(mentions, " and "), edit.story);
        edits_.push_back(std::move(edit));
      }
    }
  }

  const FailedOutput& failed_;
  Edits& edits_;
  bool are_rare_;
  const Program& program_ = failed_.program();
};

}  // namespace

void add_index_edits(const FailedOutput& failed, Edits& edits, bool are_rare) {
  IndexEdits(failed, edits, are_rare).add_all();
}

}  // namespace ulpwise::engine
