// Happens-before, by vector clocks. An actor is anything that acts in order: a thread, a queue of copies or
// wgmmas, the phases of an mbarrier. Outside checked launches every clock stays empty.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kukri::emulator {

/// A moment in one actor's life. Epochs start at 1.
struct Stamp {
  int actor = 0;
  uint32_t epoch = 0;

  bool operator==(const Stamp&) const = default;
};

/// The latest known epoch of each actor.
class Clock {
 public:
  Stamp latest(int actor) const { return {actor, actor < std::ssize(epochs_) ? epochs_[actor] : 0}; }
  bool covers(Stamp stamp) const { return latest(stamp.actor).epoch >= stamp.epoch; }

  void add(Stamp stamp) {
    if (stamp.actor >= std::ssize(epochs_)) epochs_.resize(stamp.actor + 1);
    epochs_[stamp.actor] = std::max(epochs_[stamp.actor], stamp.epoch);
  }

  void join(const Clock& other) {
    if (!other.epochs_.empty()) join_epochs(other.epochs_);
  }

 private:
  void join_epochs(const std::vector<uint32_t>& others);

  std::vector<uint32_t> epochs_;
};

/// What a thread knows to have happened, or what a barrier passes on.
struct History {
  Clock ordered;
  Clock fenced;  ///< The part of `ordered` that a proxy fence has made visible to TMA and wgmma.

  void join(const History& other) {
    ordered.join(other.ordered);
    fenced.join(other.fenced);
  }
};

}  // namespace kukri::emulator
