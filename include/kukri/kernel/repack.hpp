// Copies operands into padded, aligned rows: as they are, where that costs less than loading them without
// TMA, or split for the 16-bit tensor cores.
#pragma once

#include "kukri/arch/global.hpp"
#include "kukri/kernel/helper_launches.hpp"
#include "kukri/tile/chunk.hpp"
#include "kukri/tile/split_floats.hpp"

namespace kukri {

/// One of a thread's runs of `length` elements.
template <class T, int length, int batch_rank>
class RepackRun {
 public:
  KUKRI_DEVICE RepackRun(const RepackJob& job, int nth) : job_(job) {
    const int block = arch::block_index() - job.first_block;
    Division place;  // The batch and the row.
    if (job.across) {
      // Neighbours read neighbouring rows, and each pair writes whole sectors.
      const auto [rest, row] = job.rows.divide((block * helper_threads + arch::thread_index()) / 2);
      const auto [batch, segment] = job.row_segments.divide(rest);
      place = {batch, row};
      index = segment * RepackJob::segment_runs + 2 * nth + arch::thread_index() % 2;
    } else {
      const Division run =
          job.row_runs.divide((block * RepackJob::thread_runs + nth) * helper_threads + arch::thread_index());
      place = job.rows.divide(run.quotient);
      index = run.remainder;
    }
    line = place.quotient * job.rows.value + place.remainder;
    exists = line < job.lines && index < job.row_runs.value;
    left = exists ? job.extents.n - length * index : 0;
    row_ = &BatchIndex<batch_rank>(job.extents, place.quotient)
                .template matrix<const T>(job.from, 0, 0)(place.remainder, 0);
  }

  /// If the source's columns are contiguous and in order.
  KUKRI_DEVICE const T* first() const { return row_ + length * index; }

  /// Zeros past the row's end. No load waits for another, unless the job is `ordered`.
  template <bool ordered = false>
  KUKRI_DEVICE Array<T, length> elements() const {
    Array<T, length> result;
    KUKRI_UNROLL
    for (int i = 0; i < length; ++i) {
      const int column = length * index + i;
      result[i] = i < left ? row_[(ordered ? job_.order[column] : column) * job_.from.column_stride] : T{};
    }
    return result;
  }

  bool exists;
  int line;
  int index;  ///< In its line.
  int left;   ///< Elements of the source's row, from this run on.

 private:
  const RepackJob& job_;
  const T* row_;
};

KUKRI_DEVICE const RepackJob& job_of_block(const RepackLaunch& launch) {
  int which = 0;
  while (which + 1 < launch.count && arch::block_index() >= launch.jobs[which + 1].first_block) ++which;
  return launch.jobs[which];
}

/// T is any type of the elements' size. The padding of the copy holds anything: a tensor map ends before it.
template <class T, int batch_rank>
KUKRI_DEVICE void copy_runs(const RepackJob& job) {
  constexpr int count = RepackJob::thread_runs, length = sizeof(Chunk) / sizeof(T);
  using Run = RepackRun<T, length, batch_rank>;
  const auto write = [&](const Run& run, const Chunk& chunk) {
    if (run.exists) job.to[run.line * job.row_runs.value + run.index] = chunk;
  };
  if (job.order != nullptr) {
    KUKRI_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      const Run run(job, i);
      write(run, bit_cast<Chunk>(run.template elements<true>()));
    }
    return;
  }
  // All the loads go out before the first is used.
  if (job.from.column_stride != 1) {
    Array<T, length> elements[count];
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) elements[i] = Run(job, i).elements();
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) write(Run(job, i), bit_cast<Chunk>(elements[i]));
    return;
  }
  Chunk low[count], high[count];
  KUKRI_UNROLL
  for (int i = 0; i < count; ++i) {
    const Run run(job, i);
    const int before = misalignment(run.first()) / int{sizeof(T)};
    // Only chunks that hold an element of the row are read, so no other page is touched.
    const auto* aligned = reinterpret_cast<const Chunk*>(run.first() - before);
    low[i] = run.left > 0 ? aligned[0] : Chunk{};
    high[i] = before + lesser(run.left, length) > length ? aligned[1] : Chunk{};
  }
  KUKRI_UNROLL
  for (int i = 0; i < count; ++i) {
    const Run run(job, i);
    write(run, shifted(low[i], high[i], misalignment(run.first())));
  }
}

template <class A, class B, int batch_rank>
KUKRI_DEVICE void repack(const RepackLaunch& launch) {
  const RepackJob& job = job_of_block(launch);
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  is_same<A, B> || !job.of_b ? copy_runs<A, batch_rank>(job) : copy_runs<B, batch_rank>(job);
}

/// Writes the three planes of eight values. Returns whether they could all be split.
KUKRI_DEVICE bool write_planes(Array<float, 8> values, Chunk* to) {
  bool splits = true;
  KUKRI_UNROLL
  for (int i = 0; i < 8; ++i) splits &= can_split(values[i]);
  KUKRI_UNROLL
  for (int plane = 0; plane < 3; ++plane) {
    Chunk pieces;
    KUKRI_UNROLL
    for (int i = 0; i < 4; ++i) pieces.words[i] = take_pieces(values[2 * i], values[2 * i + 1]);
    to[2 * plane] = pieces;
  }
  return splits;
}

/// T is float or complex. The padding of the copy is zero.
template <class T, int batch_rank>
KUKRI_DEVICE void split(const RepackLaunch& launch) {
  const RepackJob& job = job_of_block(launch);
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  using Run = RepackRun<T, 8, batch_rank>;
  Array<T, 8> runs[RepackJob::thread_runs];
  KUKRI_UNROLL
  for (int i = 0; i < RepackJob::thread_runs; ++i) runs[i] = Run(job, i).elements();
  bool splits = true;
  KUKRI_UNROLL
  for (int i = 0; i < RepackJob::thread_runs; ++i) {
    const Run run(job, i);
    if (!run.exists) continue;
    const Array<T, 8>& elements = runs[i];
    Chunk* to =
        job.to + (run.line * job.row_runs.value + run.index / 2 * 2) * split_planes<T> + run.index % 2;
    if constexpr (is_complex<T>) {
      Array<float, 8> re, im;
      KUKRI_UNROLL
      for (int j = 0; j < 8; ++j) {
        re[j] = elements[j].re;
        im[j] = job.conjugated ? -elements[j].im : elements[j].im;
      }
      splits &= write_planes(re, to);
      splits &= write_planes(im, to + 6);
    } else {
      splits &= write_planes(elements, to);
    }
  }
  // Each block gives its verdict before it counts itself, so the last to do so sees them all.
  const bool failed = arch::any_named(0, helper_threads, !splits);
  if (arch::thread_index() != 0) return;
  uint32_t* const failures = launch.counters + 1;
  if (failed) arch::atomic_add_acq_rel(failures, 1);
  if (arch::atomic_add_acq_rel(launch.counters, 1) != uint32_t(arch::grid_blocks() - 1)) return;
  *launch.cannot_split = arch::load_acquire(failures) != 0 ? 1 : 0;
  arch::store_relaxed(launch.counters, 0);
  arch::store_relaxed(failures, 0);
}

}  // namespace kukri
