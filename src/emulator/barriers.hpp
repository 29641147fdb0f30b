// Where threads meet: a warp's convergence, named barriers, the cluster's barrier.
#pragma once

#include <functional>

#include "emulator/machine.hpp"

namespace kukri::emulator {

/// Waits for the warp's other live lanes to come to the same instruction. One of them then runs `action`,
/// which finds each lane's `operands` in the Warp (null for lanes that have exited).
void converge(Thread& thread, const char* instruction, void* operands, const std::function<void()>& action);

/// converge, for an instruction that also orders the lanes' accesses to memory.
void converge_and_order(Thread& thread, const char* instruction, void* operands,
                        const std::function<void()>& action);

/// For the `action` of an instruction that is undefined unless all 32 lanes take part.
void require_whole_warp(Thread& thread);

/// A thread that exits counts as arrived at every barrier that waits for all threads.
void leave_barriers(Thread& thread);

}  // namespace kukri::emulator
