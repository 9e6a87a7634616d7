#include "oracle/formula/stages.hpp"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "oracle/formula/lanes.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t most_stored_lanes = std::int64_t{1} << 30;  // 8 GiB

std::vector<std::shared_ptr<const Store>> stores_read_by(const Program& program) {
  std::vector<std::shared_ptr<const Store>> stores;
  for (const int view : program.views()) stores.push_back(program[view].node->store);
  return stores;
}

bool fills_in_order(const Window& window, std::int64_t size) {
  std::int64_t stride = 1;
  for (std::size_t i = window.axes.size(); i-- > 0; stride *= window.axes[i].extent()) {
    if (window.strides[i] != stride) return false;
  }
  return stride == size;
}

// The window's axes are the first of the box, and `part` is row-major along them.
void write_window(const Box& box, const Array& part, const Window& window, std::int64_t size,
                  std::int64_t width, Array& row) {
  if (fills_in_order(window, size)) row = part;
  if (fills_in_order(window, size) || (!part && !row)) return;
  if (!row) {
    Box all;
    all.count[0] = size * width;
    row = all.zeros(only(0));
  }
  Array place{.axes = only(lane_axis), .data = row.data + window.offset * width};
  place.strides[lane_axis] = 1;
  for (int axis = 0; axis < std::ssize(window.axes); ++axis) {
    place.axes |= only(axis);
    place.strides[axis] = window.strides[axis] * width;
  }
  if (width == 1) place.axes &= ~only(lane_axis);
  box.copy(part, place);
}

}  // namespace

// Depth first, so that a store is computed just before it is needed.
Stages::Stages(const Formula& formula, const Contract& contract)
    : last_(Program::last_stage(formula, contract)) {
  struct Visit {
    std::shared_ptr<const Store> store;
    std::size_t written = 0;
    std::optional<Program> next;  // Of that write, which waits for what it reads.
    std::vector<std::shared_ptr<const Store>> awaited;
  };
  std::unordered_set<const Store*> seen;
  std::vector<Visit> path(1);
  path[0].awaited = stores_read_by(last_);
  while (!path.empty()) {
    stop_if_asked();
    Visit& visit = path.back();
    if (!visit.awaited.empty()) {
      std::shared_ptr<const Store> store = std::move(visit.awaited.back());
      visit.awaited.pop_back();
      if (seen.insert(store.get()).second) path.push_back({std::move(store)});
    } else if (visit.next) {
      earlier_.push_back({*std::exchange(visit.next, {}), visit.store,
                          &visit.store->writes[visit.written++].window});
    } else if (visit.store && visit.written < visit.store->writes.size()) {
      visit.awaited =
          stores_read_by(visit.next.emplace(last_.stage(visit.store->writes[visit.written])));
    } else {
      path.pop_back();
    }
  }
  if (last_.samples()) sample(0);
}

std::vector<Program*> Stages::programs() {
  std::vector<Program*> all;
  all.reserve(earlier_.size() + 1);
  for (Stage& stage : earlier_) all.push_back(&stage.program);
  all.push_back(&last_);
  return all;
}

void Stages::sample(std::int64_t directions) {
  std::uint64_t seed = 0;
  for (Program* program : programs()) program->sample(seed++, directions);
  for (const Stage& stage : earlier_) {
    if (stage.store->size > most_stored_lanes / (drawn_lanes + directions)) {
      refuse("the formula is too large: a stage must keep {} elements, with their errors",
             stage.store->size);
    }
  }
}

void Stages::compute_stores(Wanted wanted) {
  std::unordered_map<const Store*, std::int64_t> readers;
  for (const Program* program : programs()) {
    for (const auto& store : stores_read_by(*program)) ++readers[store.get()];
  }
  std::unordered_map<const Store*, Sampled> held;
  const auto bind = [&](Program& program) {
    for (const int view : program.views()) {
      const Store* store = program[view].node->store.get();
      program.bind(view, held[store]);
      if (--readers[store] == 0) held.erase(store);
    }
  };
  for (Stage& stage : earlier_) {
    stop_if_asked();
    Program program = std::move(stage.program);
    bind(program);
    const Evaluator evaluator(program, wanted);
    const Evaluated made = evaluator.run_whole(evaluator.plans().front());
    Sampled& rows = held[stage.store.get()];
    const Box& box = program.whole();
    const std::int64_t size = stage.store->size;
    write_window(box, made.value, *stage.window, size, 1, rows.value);
    write_window(box, made.reach, *stage.window, size, 1, rows.reach);
    write_window(box, made.lanes, *stage.window, size, box.count[lane_axis], rows.lanes);
  }
  earlier_.clear();
  bind(last_);
}

}  // namespace ulpwise::engine
