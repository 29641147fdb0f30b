// Copies 16-bit operands into padded, aligned rows. Where a product reads them many times, that costs less
// than loading them without TMA.
#pragma once

#include "kukri/arch/thread.hpp"
#include "kukri/kernel/helper_launches.hpp"
#include "kukri/tile/chunk.hpp"

namespace kukri {

/// The padding of the copy holds anything: a tensor map ends before it.
template <int batch_rank>
KUKRI_DEVICE void repack(const RepackLaunch& launch) {
  const int block = arch::block_index();
  int which = 0;
  while (which + 1 < launch.count && block >= launch.jobs[which + 1].first_block) ++which;
  const RepackJob& job = launch.jobs[which];
  constexpr int count = RepackLaunch::thread_chunks;
  const int first = (block - job.first_block) * helper_threads * count + arch::thread_index();
  const auto locate = [&](int i, int& left) {
    const auto [line, chunk] = job.row_chunks.divide(lesser(first + i * helper_threads, job.chunks - 1));
    const auto [batch, row] = job.rows.divide(line);
    const auto matrix =
        BatchIndex<batch_rank>(job.extents, batch).template matrix<const uint16_t>(job.from, 0, 0);
    left = job.extents.n - 8 * chunk;
    return matrix.data + row * matrix.row_stride + 8 * chunk * matrix.column_stride;
  };
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();

  // All the loads go out before the first is used.
  Chunk chunks[count];
  if (job.from.column_stride == 1) {
    Chunk high[count];
    int shifts[count];
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      int left;
      const uint16_t* from = locate(i, left);
      shifts[i] = misalignment(from);
      // Only chunks that hold an element of the row are read, so no other page is touched.
      const auto* aligned = reinterpret_cast<const Chunk*>(from - shifts[i] / 2);
      chunks[i] = left > 0 ? aligned[0] : Chunk{};
      high[i] = shifts[i] / 2 + lesser(left, 8) > 8 ? aligned[1] : Chunk{};
    }
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) chunks[i] = shifted(chunks[i], high[i], shifts[i]);
  } else {
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      int left;
      const uint16_t* from = locate(i, left);
      Array<uint16_t, 8> elements;
      KUKRI_UNROLL
      for (int j = 0; j < 8; ++j) elements[j] = j < left ? from[j * job.from.column_stride] : uint16_t{0};
      chunks[i] = bit_cast<Chunk>(elements);
    }
  }
  KUKRI_UNROLL
  for (int i = 0; i < count; ++i) {
    if (first + i * helper_threads < job.chunks) job.to[first + i * helper_threads] = chunks[i];
  }
}

}  // namespace kukri
