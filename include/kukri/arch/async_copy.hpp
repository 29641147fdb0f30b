// cp.async: each thread copies a few bytes from global to shared memory, without passing through registers.
// Before Ampere there is no such instruction, and a copy is over when its call returns.
#pragma once

#include "kukri/arch/mbarrier.hpp"

namespace kukri::arch {

/// Copies `source_bytes` bytes and fills the rest of `Bytes` with zeros. Both addresses are aligned to Bytes.
template <int Bytes = 16>
KUKRI_DEVICE void copy_async(void* shared, const void* global, int source_bytes = Bytes) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  if constexpr (target_arch < 80) {
    struct alignas(Bytes) Unit {
      unsigned char bytes[Bytes];
    };
    Unit& to = *static_cast<Unit*>(shared);
    const Unit& from = *static_cast<const Unit*>(global);
    to = source_bytes == Bytes ? from : Unit{};
    KUKRI_NO_UNROLL
    for (int i = 0; i < source_bytes % Bytes; ++i) to.bytes[i] = from.bytes[i];
  } else if constexpr (Bytes == 16) {  // Only this form can bypass L1.
    KUKRI_PTX(emulator->copy_async(shared, global, 16, source_bytes),
              "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
              "r"(source_bytes) : "memory");
  } else {
    KUKRI_PTX(emulator->copy_async(shared, global, Bytes, source_bytes),
              "cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(shared)), "l"(global),
              "n"(Bytes), "r"(source_bytes) : "memory");
  }
}

/// From Ampere on: all 16 bytes if `inside`, else zeros, and nothing at all unless `wanted`. It takes no
/// branch, and a third of the instructions that a size does.
KUKRI_DEVICE void copy_async_whole(void* shared, const void* global, bool inside, bool wanted) {
  KUKRI_PTX(wanted ? emulator->copy_async(shared, global, 16, inside ? 16 : 0) : void(),
            "{ .reg .pred outside, wanted; setp.eq.u32 outside, %2, 0; setp.ne.u32 wanted, %3, 0; "
            "@wanted cp.async.cg.shared.global [%0], [%1], 16, outside; }" ::"r"(shared_address(shared)),
            "l"(global), "r"(uint32_t{inside}), "r"(uint32_t{wanted}) : "memory");
}

/// Makes a group of this thread's copies since its last commit.
KUKRI_DEVICE void copy_async_commit() {
  if constexpr (target_arch >= 80)
    KUKRI_PTX(emulator->copy_async_commit(), "cp.async.commit_group;" :: : "memory");
}

/// Waits until all but this thread's newest N groups have landed. Other threads need a barrier after it.
template <int N>
KUKRI_DEVICE void copy_async_wait() {
  if constexpr (target_arch >= 80)
    KUKRI_PTX(emulator->copy_async_wait(N), "cp.async.wait_group %0;" ::"n"(N) : "memory");
}

/// Arrives at `barrier` once this thread's earlier copies have landed. The barrier's count includes it.
KUKRI_DEVICE void copy_async_arrive(Mbarrier* barrier) {
  KUKRI_PTX(emulator->copy_async_arrive(barrier),
            "cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
}

}  // namespace kukri::arch
