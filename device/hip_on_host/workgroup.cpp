#include "device/hip_on_host/workgroup.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ulpwise::hip_on_host {
namespace {

constexpr unsigned char poison = 0xff;  // A NaN in every floating type.

template <typename Visit>
void for_each_lane(std::uint64_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

}  // namespace

Workgroup::Workgroup(device::host::Scheduler& scheduler, const Launch& launch)
    : scheduler_(scheduler),
      wave_size_(launch.wave_size),
      live_(launch.threads),
      dynamic_shared_(launch.dynamic_shared),
      waves_((launch.threads + wave_size_ - 1) / wave_size_) {
  for (int thread = 0; thread < launch.threads; ++thread) wave_of(thread).live |= lane_of(thread);
  share({dynamic_shared_.start, dynamic_shared_.size + watched_bytes});
}

void Workgroup::share(Bytes variable) {
  for (const Variable& known : variables_) {
    if (known.bytes.start == variable.start) return;
  }
  std::memset(variable.start, poison, variable.size);
  variables_.push_back({variable, {}});
}

void Workgroup::save_shared() {
  for (auto& [bytes, saved] : variables_) {
    const auto* start = static_cast<const std::byte*>(bytes.start);
    saved.assign(start, start + bytes.size);
  }
}

void Workgroup::restore_shared() const {
  for (const auto& [bytes, saved] : variables_) std::memcpy(bytes.start, saved.data(), bytes.size);
}

int Workgroup::barrier(int thread, bool vote) {
  votes_ += vote ? 1 : 0;
  if (std::ssize(at_barrier_) + 1 == live_) {
    open_barrier();
    scheduler_.pass_barrier();
  } else {
    at_barrier_.push_back(thread);
    wave_of(thread).at_barrier |= lane_of(thread);
    settle(thread);
    scheduler_.sleep();
  }
  return last_votes_;
}

void Workgroup::open_barrier() {
  last_votes_ = std::exchange(votes_, 0);
  for (Wave& wave : waves_) wave.at_barrier = 0;
  for (const int thread : at_barrier_) scheduler_.wake(thread);
  at_barrier_.clear();
}

Answer Workgroup::exchange(int thread, const Offer& offer) {
  if (offer.mask != 0 && (offer.mask & lane_of(thread)) == 0) {
    scheduler_.trap("has a lane at line " + std::to_string(offer.line) +
                    " that is not in its own mask");
  }
  Wave& wave = wave_of(thread);
  wave.offers[thread % wave_size_] = offer;
  wave.at_exchange |= lane_of(thread);
  settle(thread);
  if ((wave.at_exchange & lane_of(thread)) != 0) scheduler_.sleep();
  return wave.answers[thread % wave_size_];
}

bool Workgroup::finish(int thread) {
  wave_of(thread).live &= ~lane_of(thread);
  settle(thread);
  if (--live_ == std::ssize(at_barrier_)) open_barrier();
  if (live_ > 0) return false;
  const auto* end = static_cast<unsigned char*>(dynamic_shared_.start) + dynamic_shared_.size;
  if (std::count(end, end + watched_bytes, poison) != watched_bytes) {
    scheduler_.trap("wrote past its " + std::to_string(dynamic_shared_.size) +
                    " bytes of dynamic shared memory");
  }
  return true;
}

// Once no lane of the thread's wave can run, it is known which of them take part in an exchange.
void Workgroup::settle(int thread) {
  Wave& wave = wave_of(thread);
  const Lanes waiting = wave.at_exchange;
  if (waiting == 0 || (waiting | wave.at_barrier) != wave.live) return;

  Lanes unmasked = 0;
  for (Lanes left = waiting; left != 0;) {
    const Lanes mask = wave.offers[std::countr_zero(left)].mask;
    Lanes group = 0;
    for_each_lane(left, [&](int lane) { group |= Lanes{wave.offers[lane].mask == mask} << lane; });
    left &= ~group;
    if (mask == 0) unmasked = group;
    if (group == (mask & wave.live)) answer(thread, group);
  }
  if (wave.at_exchange != waiting) return;

  const int line = wave.offers[std::countr_zero(unmasked != 0 ? unmasked : waiting)].line;
  if (unmasked == 0)
    scheduler_.trap("has a mask at line " + std::to_string(line) + " with lanes that never come");
  // Only the compiler knows whether one group is to catch up with the other first.
  for_each_lane(unmasked, [&](int lane) {
    if (wave.offers[lane].line == line) return;
    scheduler_.trap("has lanes of one wave at line " + std::to_string(line) + " and at line " +
                    std::to_string(wave.offers[lane].line) +
                    "; host runs such shuffles and votes only in their _sync forms");
  });
  answer(thread, unmasked);
}

void Workgroup::answer(int thread, Lanes group) {
  Wave& wave = wave_of(thread);
  Lanes nonzero = 0;
  for_each_lane(group, [&](int lane) { nonzero |= Lanes{wave.offers[lane].value != 0} << lane; });
  const int own_lane = thread % wave_size_;
  for_each_lane(group, [&](int lane) {
    const int source = wave.offers[lane].source_lane;
    const bool took_part = (group >> source & 1) != 0;
    wave.answers[lane] = {took_part ? wave.offers[source].value : 0, nonzero};
    if (lane != own_lane) scheduler_.wake(thread - own_lane + lane);
  });
  wave.at_exchange &= ~group;
}

}  // namespace ulpwise::hip_on_host
