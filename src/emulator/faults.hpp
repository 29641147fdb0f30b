// Stopping a kernel, and saying who did what and where.
#pragma once

#include <string>

#include <fmt/format.h>

#include "emulator/machine.hpp"

namespace kukri::emulator {

/// Ends the launch with a KernelFault. `thread` is the running one.
[[noreturn]] void stop(Thread& thread, std::string message);

/// "thread 5 of block 2, at kernel.cpp:17".
std::string describe(const Cluster& cluster, int thread, Site site);

/// "a read by thread 5 of block 2, at kernel.cpp:17".
std::string describe(const Cluster& cluster, const Access& access);

std::string describe(const Block& block);

std::string describe_deadlock(const Cluster& cluster);

/// Blames the running thread's current instruction.
template <class... Arguments>
[[noreturn]] void fail(Thread& thread, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  stop(thread, fmt::format("{}\n  in {}", fmt::format(format, std::forward<Arguments>(arguments)...),
                           describe(thread.cluster(), thread.id, thread.site)));
}

}  // namespace kukri::emulator
