// For the checked emulator. Compiled with -fsanitize=thread, a kernel calls one of these before each access
// to memory. They take the place of the sanitizer's runtime.
#pragma once

#include "kukri/arch/emulator.hpp"

#ifdef KUKRI_CHECKED

#define KUKRI_HOOK extern "C" __attribute__((used, noinline, no_sanitize("thread"), visibility("hidden")))
#define KUKRI_REPORT(address, size, alignment, write) \
  ::kukri::arch::emulator->access(address, size, alignment, write, __builtin_return_address(0))

// GCC calls the 16-byte hooks for objects that are aligned to only 8.
#define KUKRI_SIZED_HOOKS(size, alignment)                                                              \
  KUKRI_HOOK void __tsan_read##size(void* address) { KUKRI_REPORT(address, size, alignment, false); }   \
  KUKRI_HOOK void __tsan_write##size(void* address) { KUKRI_REPORT(address, size, alignment, true); }   \
  KUKRI_HOOK void __tsan_unaligned_read##size(void* address) { KUKRI_REPORT(address, size, 1, false); } \
  KUKRI_HOOK void __tsan_unaligned_write##size(void* address) { KUKRI_REPORT(address, size, 1, true); }

KUKRI_SIZED_HOOKS(1, 1)
KUKRI_SIZED_HOOKS(2, 2)
KUKRI_SIZED_HOOKS(4, 4)
KUKRI_SIZED_HOOKS(8, 8)
KUKRI_SIZED_HOOKS(16, 8)
KUKRI_HOOK void __tsan_read_range(void* address, long size) { KUKRI_REPORT(address, size, 1, false); }
KUKRI_HOOK void __tsan_write_range(void* address, long size) { KUKRI_REPORT(address, size, 1, true); }

KUKRI_HOOK void __tsan_init() {}
KUKRI_HOOK void __tsan_func_entry(void* /*caller*/) {}
KUKRI_HOOK void __tsan_func_exit(void* /*unused*/) {}
KUKRI_HOOK void __tsan_vptr_read(void* /*address*/) {}

// The compiler leaves some copies and fills to these functions, and expects the runtime to watch them.
// `volatile` keeps it from turning the loops back into calls.
KUKRI_HOOK void* memmove(void* to, const void* from, unsigned long size) {
  KUKRI_REPORT(from, size, 1, false);
  KUKRI_REPORT(to, size, 1, true);
  for (unsigned long done = 0; done < size; ++done) {
    const unsigned long i = to < from ? done : size - 1 - done;
    static_cast<volatile char*>(to)[i] = static_cast<const char*>(from)[i];
  }
  return to;
}

KUKRI_HOOK void* memset(void* to, int value, unsigned long size) {
  KUKRI_REPORT(to, size, 1, true);
  for (unsigned long i = 0; i < size; ++i) static_cast<volatile char*>(to)[i] = char(value);
  return to;
}

#define KUKRI_ALIAS(target) extern "C" __attribute__((alias(#target), visibility("hidden")))
KUKRI_ALIAS(memmove) void* memcpy(void*, const void*, unsigned long);
KUKRI_ALIAS(memmove) void* __tsan_memcpy(void*, const void*, unsigned long);
KUKRI_ALIAS(memmove) void* __tsan_memmove(void*, const void*, unsigned long);
KUKRI_ALIAS(memset) void* __tsan_memset(void*, int, unsigned long);

#undef KUKRI_ALIAS
#undef KUKRI_SIZED_HOOKS
#undef KUKRI_REPORT
#undef KUKRI_HOOK

#endif
