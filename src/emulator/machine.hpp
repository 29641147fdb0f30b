// The state of one running cluster, and how its threads take turns.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "emulator/banks.hpp"
#include "emulator/fiber.hpp"
#include "emulator/history.hpp"
#include "emulator/launch.hpp"
#include "emulator/shadow.hpp"

namespace kukri::emulator {

struct Block;
struct Thread;
class Cluster;

using WaitList = std::vector<Thread*>;

/// Counts a thread's asynchronous operations of one kind, and the groups that it has committed them in.
struct Groups {
  uint32_t issued = 0;
  std::vector<uint32_t> ends;

  void commit() { ends.push_back(issued); }
  /// How many operations have finished once at most `pending` groups are left.
  uint32_t finished_leaving(int pending) const {
    return std::ssize(ends) > pending ? ends[ends.size() - 1 - pending] : 0;
  }
};

/// A thread's cp.asyncs, or its TMA stores.
struct CopyQueue {
  Groups groups;
  std::vector<std::function<void()>> unfinished;
  uint32_t finished = 0;
  int actor = -1;

  /// The stamp of the next copy.
  Stamp next(Cluster& cluster);
  void issue(const Cluster& cluster, std::function<void()> copy);
  void finish(uint32_t count);
  void wait(Thread& thread, int pending);
};

/// Registers that a wgmma has used as accumulators. Kept only when checked.
struct Accumulator {
  const void* start;
  int count;
  uint32_t last_wgmma;
  Site last_site;
  bool needs_fence;
};

struct Warp {
  int live = 0;
  int arrived = 0;  ///< At the instruction for which the lanes are converging.
  uint32_t convergences = 0;
  const char* instruction = nullptr;
  std::array<void*, 32> operands{};
  WaitList waiters;
  History arriving;  ///< From lanes that have come to a barrier.
  History released;  ///< For lanes that leave it.
  bool at_barrier = false;
  bool vote = false;
  BankLog banks;
};

struct Thread {
  Block* block = nullptr;
  Warp* warp = nullptr;
  int index = 0;  ///< In its block.
  int id = 0;     ///< In its cluster. This is its actor too.
  Fiber fiber;
  bool exited = false;
  Site site = nullptr;                       ///< Of its current instruction.
  std::function<std::string()> waiting_for;  ///< While it is blocked.

  int registers = 0;
  std::optional<uint32_t> cluster_arrival;  ///< The phase that it has arrived at and not yet waited for.
  CopyQueue async_copies;
  CopyQueue tma_stores;
  Groups wgmmas;
  uint32_t awaited_wgmmas = 0;
  bool wgmma_fenced = false;
  std::vector<Accumulator> accumulators;
  const uint32_t* polled = nullptr;
  int polls = 0;

  History history;
  Clock relaxed;  ///< What even a relaxed arrival publishes: fenced mbarrier inits, and remote arrivals.
  int init_actor = -1;
  int remote_arrival_actor = -1;

  Cluster& cluster() const;
  int lane() const { return index % 32; }

  Access access(const AccessKind& kind, Stamp stamp) const { return {&kind, site, stamp, id}; }
  Access access(const AccessKind& kind) const { return access(kind, history.ordered.latest(id)); }
  /// Starts a new epoch of this thread, or of one of its side actors.
  Stamp advance(int actor);
  /// Tells `into` all that this thread has done and seen so far.
  void release(History& into);

  template <class Condition, class Description>
  void wait_until(WaitList& list, Condition condition, Description description) {
    while (!condition()) {
      waiting_for = description;
      list.push_back(this);
      fiber.suspend();
    }
  }

  /// Lets every thread that can run do so first.
  void let_others_run();
};

struct NamedBarrier {
  int expected = 0;  ///< Threads. 0 stands for all that have not exited.
  int arrived = 0;
  bool vote = false;
  std::vector<Warp*> waiting;
  History history;
};

struct ClusterBarrier {
  int missing = 0;
  uint32_t phase = 0;
  WaitList waiters;
  History arriving;
  History released;
};

struct MbarrierState;
struct Warpgroup;

struct Block {
  Block(Cluster& cluster, int rank, std::array<int, 3> index);
  ~Block();

  Cluster& cluster;
  int rank;
  std::array<int, 3> index;
  unsigned char* shared;
  int live_warps;
  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  std::array<NamedBarrier, 16> named_barriers;
  std::vector<std::unique_ptr<MbarrierState>> mbarriers;
  int free_registers = 0;
  WaitList register_waiters;

  std::optional<Shadow> shadow;
  History exited;                  ///< Of its threads that have exited.
  std::map<int, Access> visitors;  ///< By actor: the latest access that its threads must await before exit.
};

class Cluster {
 public:
  /// Each block's shared memory lies in the middle of a window, so that stray accesses are known for such.
  static constexpr int window_bytes = 1 << 20;

  Cluster(const Launch& launch, std::array<int, 3> first_block, BankTrafficBySite& traffic);

  /// Throws KernelFault.
  void run(std::span<const int64_t> warp_order);

  bool checked() const { return launch.settings.checked; }
  bool late() const { return launch.settings.timing == Timing::late; }
  void wake(WaitList& list);
  /// Gives `actor` a number if it has none.
  int enrol(int& actor) { return actor >= 0 ? actor : actor = actors_++; }

  const Launch& launch;
  BankTrafficBySite& traffic;
  unsigned char* windows;
  std::deque<Block> blocks;
  std::vector<Thread> threads;
  int live_threads;
  ClusterBarrier barrier;
  std::vector<int> init_actors;
  std::optional<std::string> fault;

 private:
  friend struct Thread;

  void live(Thread& thread);

  std::deque<Thread*> ready_;
  std::deque<Thread*> patient_;  ///< Run only when `ready_` is empty.
  int actors_;
};

inline Cluster& Thread::cluster() const { return block->cluster; }

/// The thread whose fiber is running.
extern thread_local constinit Thread* running;

/// The running thread. Call it straight from an instruction's model: it notes who called that.
inline Thread& caller(Site site = __builtin_return_address(0)) {
  running->site = site;
  return *running;
}

}  // namespace kukri::emulator
