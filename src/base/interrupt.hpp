// Lets a host language stop long work on the CPU. Python only notes a Ctrl-C, and acts on it when asked.
#pragma once

namespace kukri::base {

/// `check` throws to stop the work. Any thread may call it.
void set_interrupt_check(void (*check)());

/// Calls the check, but on each thread at most ten times a second.
void poll_interrupt();

}  // namespace kukri::base
