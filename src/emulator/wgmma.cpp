#include "emulator/wgmma.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "emulator/faults.hpp"
#include "emulator/fragments.hpp"
#include "emulator/instructions.hpp"
#include "emulator/shared_memory.hpp"

namespace kukri::emulator {
namespace {

constexpr AccessKind wgmma_read{
    "a wgmma", false, true,
    "The warpgroup must call wgmma_commit and wgmma_wait; other threads need a barrier after that."};

/// An operand in shared memory, as its descriptor lays it out. Either way round it is made of 16-byte
/// chunks, and a panel of 8 rows by 32 bytes of k has 16 of them. A sparse wgmma's B goes on for 16 more.
class SharedOperand {
 public:
  SharedOperand(uint64_t descriptor, bool mn_major)
      : start_(field(descriptor, 0) - shared_base),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        swizzle_(std::array{0, 128, 64, 32}[descriptor >> 62]),
        mn_major_(mn_major) {}

  /// K-major, a chunk is 16 bytes of row `chunk % 8`. MN-major, it is the 8 rows at k = `chunk`.
  int chunk_offset(int panel, int chunk) const {
    const int line = chunk % 8;
    const int step = chunk / 8;
    if (swizzle_ == 0) return start_ + panel * stride_ + step * leading_ + line * 16;
    const int along = 16 * panel;
    const int atom = mn_major_ ? along / swizzle_ * leading_ + along % swizzle_ + step * stride_
                               : panel * stride_ + step * 16;
    return swizzled(start_ + atom + line * swizzle_, swizzle_);
  }

  Panel read(arch::MmaType type, const unsigned char* shared, int panel, int first_chunk = 0) const {
    RawPanel raw{};
    for (int chunk = 0; chunk < 16; ++chunk) {
      const unsigned char* bytes = shared + chunk_offset(panel, first_chunk + chunk);
      if (mn_major_) {
        std::array<uint16_t, 8> elements{};
        std::memcpy(elements.data(), bytes, 16);
        for (int row = 0; row < 8; ++row) raw[chunk / 2][row] |= uint32_t{elements[row]} << 16 * (chunk % 2);
      } else {
        for (ptrdiff_t i = 0; i < 4; ++i) std::memcpy(&raw[chunk / 8 * 4 + i][chunk % 8], bytes + 4 * i, 4);
      }
    }
    return unpack(type, raw);
  }

  /// How many chunks of a panel the layout has a place for.
  int most_chunks() const { return mn_major_ || swizzle_ != 32 ? 32 : 16; }

 private:
  static int field(uint64_t descriptor, int first_bit) { return int(descriptor >> first_bit & 0x3FFF) * 16; }

  int start_;
  int leading_;
  int stride_;
  int swizzle_;
  bool mn_major_;
};

SharedOperand shared_a(const Wgmma& wgmma) {
  return {wgmma.operands.a_descriptor, wgmma.operands.transpose_a};
}
SharedOperand shared_b(const Wgmma& wgmma) {
  return {wgmma.operands.b_descriptor, wgmma.operands.transpose_b};
}

auto uniform_part(const arch::WgmmaOperands& operands) {
  return std::tuple(operands.types.a, operands.types.b, operands.n, operands.transpose_a,
                    operands.transpose_b, operands.negate_a, operands.accumulate, operands.a_descriptor,
                    operands.b_descriptor, operands.sparse, operands.selector);
}

void check_metadata(Thread& thread, const arch::WgmmaOperands& operands) {
  if (depth_of(operands.types.a) == 16 && thread.index % 4 / 2 != operands.selector) return;
  for (int nibble = 0; nibble < 8; ++nibble) {
    const uint32_t pair = operands.metadata >> 4 * nibble & 15;
    if (pair % 4 < pair / 4) continue;
    fail(thread,
         "invalid metadata: nibble {} of a sparse wgmma's {:#010x} is {:#x}. Its two positions must ascend: "
         "0x4, 0x8, 0xc, 0x9, 0xd or 0xe.",
         nibble, operands.metadata, pair);
  }
}

/// Where the metadata puts the values of a panel of A, as arch/wgmma_sparse.hpp lays it out.
Positions positions_of(const Wgmma& wgmma, int panel) {
  const int depth = depth_of(wgmma.operands.types.a);
  const int lower = panel % 2;
  Positions positions{};
  for (int row = 0; row < 8; ++row) {
    const uint32_t* quad = &wgmma.metadata[panel / 2 * 32 + 4 * row];
    for (int k = 0; k < depth; ++k) {
      const uint32_t bits = depth == 16
                                ? quad[2 * wgmma.operands.selector + k / 8] >> (16 * lower + k % 8 * 2)
                                : quad[k / 16 * 2 + lower] >> k % 16 * 2;
      positions[row][k] = uint8_t(k / 2 * 4 + bits % 4);
    }
  }
  return positions;
}

void compute(const Wgmma& wgmma, const unsigned char* shared) {
  const arch::WgmmaOperands& operands = wgmma.operands;
  const auto [a_type, b_type] = operands.types;
  std::array<Panel, 8> rows;
  std::array<Positions, 8> positions;
  for (int panel = 0; panel < 8; ++panel) {
    const auto word = [&](int lane, int half) {
      return wgmma.a[panel / 2 * 32 + lane][panel % 2 + 2 * half];
    };
    rows[panel] =
        wgmma.a_in_registers ? gather_panel(a_type, word) : shared_a(wgmma).read(a_type, shared, panel);
    if (operands.negate_a) negate(rows[panel]);
    if (operands.sparse) positions[panel] = positions_of(wgmma, panel);
  }
  for (int across = 0; across < operands.n / 8; ++across) {
    std::array<Panel, 2> columns;
    for (int half = 0; half < (operands.sparse ? 2 : 1); ++half)
      columns[half] = shared_b(wgmma).read(b_type, shared, across, 16 * half);
    for (int panel = 0; panel < 8; ++panel) {
      update_block([&](int lane) { return wgmma.d[panel / 2 * 32 + lane]; }, 4 * across + panel % 2 * 2,
                   operands.accumulate,
                   [&](Sums& sums) {
                     if (operands.sparse) return multiply_add(rows[panel], positions[panel], columns, sums);
                     multiply_add(rows[panel], columns[0], sums);
                   });
    }
  }
}

void finish(Warpgroup& warpgroup, uint32_t count, const Block& block) {
  for (; warpgroup.finished < count; ++warpgroup.finished) {
    compute(warpgroup.unfinished.front(), block.shared);
    warpgroup.unfinished.pop_front();
  }
}

/// Each warp reads its own 16 rows of A, and all of B.
void check_operands(Thread& thread, const Wgmma& wgmma, Stamp stamp) {
  const Access access = thread.access(wgmma_read, stamp);
  const int chunks = wgmma.operands.sparse ? 32 : 16;
  if (chunks > shared_b(wgmma).most_chunks()) {
    fail(thread, "a sparse wgmma reads 64 bytes of each row of a K-major B, and this one is swizzled by 32");
  }
  const auto check = [&](const SharedOperand& operand, int panel, std::span<const History> readers) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const int offset = operand.chunk_offset(panel, chunk);
      require_inside(thread, wgmma_read.name, offset, 16);
      if (!thread.block->shadow) continue;
      for (const History& reader : readers) check_access(thread, *thread.block, offset, 16, access, reader);
    }
  };
  for (int panel = 0; panel < 8 && !wgmma.a_in_registers; ++panel) {
    check(shared_a(wgmma), panel, {&wgmma.warp_histories[panel / 2], 1});
  }
  for (int panel = 0; panel < wgmma.operands.n / 8; ++panel)
    check(shared_b(wgmma), panel, wgmma.warp_histories);
}

void track_accumulator(Thread& thread, const arch::WgmmaOperands& operands) {
  const auto known = std::ranges::find(thread.accumulators, operands.d, &Accumulator::start);
  if (!thread.wgmma_fenced || (known != thread.accumulators.end() && known->needs_fence)) {
    fail(thread,
         "missing wgmma_fence: one goes before the first wgmma, and after each write to its accumulators");
  }
  const Accumulator accumulator{operands.d, operands.n / 2, thread.wgmmas.issued, thread.site, false};
  (known != thread.accumulators.end() ? *known : thread.accumulators.emplace_back()) = accumulator;
}

Warpgroup& warpgroup_of(Thread& thread) {
  if (thread.index / 128 >= std::ssize(thread.block->warpgroups)) {
    fail(thread, "wgmma needs whole warpgroups of 128 threads, and the block has {} threads",
         thread.cluster().launch.threads);
  }
  return thread.block->warpgroups[thread.index / 128];
}

}  // namespace

void require_wgmmas_awaited(Thread& thread) {
  if (thread.awaited_wgmmas == thread.wgmmas.issued) return;
  fail(thread, "missing wait: the thread exits with {} wgmmas running. Call wgmma_commit and wgmma_wait<0>.",
       thread.wgmmas.issued - thread.awaited_wgmmas);
}

void check_register_access(Thread& thread, const void* address, int64_t bytes, bool write) {
  for (Accumulator& accumulator : thread.accumulators) {
    const auto offset = reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(accumulator.start);
    if (offset <= -bytes || offset >= intptr_t{4} * accumulator.count) continue;
    if (accumulator.last_wgmma > thread.awaited_wgmmas) {
      fail(thread, "missing wait: a {} of accumulator {} while it belongs to a wgmma by {}\n  {}",
           write ? "write" : "read", std::max<intptr_t>(offset, 0) / 4,
           describe(thread.cluster(), thread.id, accumulator.last_site),
           "Call wgmma_commit and wgmma_wait first.");
    }
    accumulator.needs_fence |= write;
  }
}

void Instructions::wgmma_fence() {
  running->wgmma_fenced = true;
  for (Accumulator& accumulator : running->accumulators) accumulator.needs_fence = false;
}

void Instructions::wgmma(const arch::WgmmaOperands& operands) {
  Thread& thread = caller();
  Cluster& cluster = thread.cluster();
  Warpgroup& warpgroup = warpgroup_of(thread);
  const size_t position = thread.wgmmas.issued++ - warpgroup.finished;
  if (position == warpgroup.unfinished.size()) {
    warpgroup.unfinished.push_back({.operands = operands, .a_in_registers = operands.a_registers != nullptr});
  }
  Wgmma& wgmma = warpgroup.unfinished[position];
  if (uniform_part(operands) != uniform_part(wgmma.operands)) {
    fail(thread,
         "the threads of a warpgroup disagree on a wgmma's shape, flags or descriptors: A {:#x} and B {:#x} "
         "here, {:#x} and {:#x} elsewhere",
         operands.a_descriptor, operands.b_descriptor, wgmma.operands.a_descriptor,
         wgmma.operands.b_descriptor);
  }
  const int member = thread.index % 128;
  wgmma.d[member] = operands.d;
  if (operands.a_registers != nullptr) std::copy_n(operands.a_registers, 4, wgmma.a[member].begin());
  if (operands.sparse) {
    check_metadata(thread, operands);
    wgmma.metadata[member] = operands.metadata;
  }
  if (cluster.checked()) {
    track_accumulator(thread, operands);
    thread.release(wgmma.warp_histories[member / 32]);
  }
  if (++wgmma.joined < 128) return;

  check_operands(thread, wgmma, {cluster.enrol(warpgroup.actor), ++warpgroup.fully_issued});
  if (!cluster.late()) finish(warpgroup, warpgroup.fully_issued, *thread.block);
  cluster.wake(warpgroup.waiters);
}

void Instructions::wgmma_commit() { running->wgmmas.commit(); }

void Instructions::wgmma_wait(int pending) {
  Thread& thread = caller();
  Warpgroup& warpgroup = warpgroup_of(thread);
  const uint32_t count = thread.wgmmas.finished_leaving(pending);
  if (count <= thread.awaited_wgmmas) return;
  thread.wait_until(
      warpgroup.waiters, [&] { return warpgroup.fully_issued >= count; },
      [] { return std::string("the rest of the warpgroup to issue a wgmma"); });
  if (warpgroup.finished < count) thread.let_others_run();
  finish(warpgroup, count, *thread.block);
  thread.awaited_wgmmas = count;
  if (thread.cluster().checked()) thread.history.ordered.add({warpgroup.actor, count});
}

}  // namespace kukri::emulator
