// Loaders for packed weights, with the interface of kernel/loaders.hpp. The operand's rows are blocks of 64
// columns of the weight, and its columns blocks of K, both in bytes.
#pragma once

#include "kukri/kernel/loaders.hpp"
#include "kukri/tile/packed_elements.hpp"

namespace kukri {

/// Finds blocks. Lines past the weight's end get its last block, whose products reach no output.
template <PackedFormat packed, int batch_rank, Slot slot>
class BlockFinder {
 public:
  KUKRI_DEVICE BlockFinder(const Arguments& arguments, int extent, const Sharing& /*sharing*/)
      : arguments_(arguments), last_line_(extent - 1) {}

  KUKRI_DEVICE void seek(int first, const BatchIndex<batch_rank>& batch) {
    first_ = first;
    batch_ = batch;
  }

 protected:
  KUKRI_DEVICE const Operand& operand(int part) const { return arguments_.operands[slot.operand + part]; }

  KUKRI_DEVICE const unsigned char* block(int part, int line, int k) const {
    return &batch_.template matrix<const unsigned char>(operand(part), 0, 0)(
        uint32_t(lesser(first_ + line, last_line_)) / PackedFormat::columns, uint32_t(k) / packed.depth());
  }

  const Arguments& arguments_;
  int last_line_;
  int first_ = 0;
  BatchIndex<batch_rank> batch_;
};

/// On Hopper: one thread copies the blocks as they are. They are small beside the activations, so a cluster
/// does not share them.
template <PackedFormat packed, OperandFormat format, int batch_rank, Slot slot>
class BlockLoader : public BlockFinder<packed, batch_rank, slot> {
 public:
  using BlockFinder<packed, batch_rank, slot>::BlockFinder;
  static constexpr bool one_thread = true;

  KUKRI_DEVICE void prefetch(int k) const {
    KUKRI_UNROLL
    for (int i = 0; i < blocks; ++i) arch::bulk_prefetch(source(i, k), bytes);
  }

  KUKRI_DEVICE void request(unsigned char* stage, int k, arch::Mbarrier* barrier) const {
    KUKRI_UNROLL
    for (int i = 0; i < blocks; ++i)
      arch::bulk_load(stage + i * bytes, source(i, k), bytes, barrier, this->operand(0).eviction);
  }

  KUKRI_DEVICE void finish(void* /*stage*/, int /*k*/) const {}

 private:
  static constexpr int bytes = packed.block_bytes();
  static constexpr int part_blocks = format.extent / PackedFormat::columns;
  static constexpr int blocks = part_blocks * format.parts;

  KUKRI_DEVICE const unsigned char* source(int i, int k) const {
    return this->block(i / part_blocks, i % part_blocks * PackedFormat::columns, k);
  }
};

/// For the multistage kernel: 128 threads unpack the weight into a dense, K-major stage of T.
template <class T, PackedFormat packed, OperandFormat format, int batch_rank, Slot slot>
class UnpackingLoader : public BlockFinder<packed, batch_rank, slot> {
 public:
  using BlockFinder<packed, batch_rank, slot>::BlockFinder;

  KUKRI_DEVICE void request(void* /*stage*/, int /*k*/, arch::Mbarrier* /*barrier*/) const {}

  KUKRI_DEVICE void finish(void* stage, int k) const {
    struct alignas(8 * sizeof(T)) Run : Array<T, 8> {};
    constexpr int line_runs = format.depth / 8;
    const SharedTile<T, format.whole()> tile(stage);
    KUKRI_UNROLL
    for (int part = 0; part < format.parts; ++part) {
      KUKRI_NO_UNROLL
      for (uint32_t i = arch::thread_index(); i < format.extent * line_runs; i += 128) {
        const int line = i / line_runs, along = i % line_runs * 8;
        const Array<T, 8> run = k + along >= this->arguments_.extents.k
                                    ? Array<T, 8>{}
                                    : unpack_run<T, packed>(this->block(part, line, k + along),
                                                            (this->first_ + line) % PackedFormat::columns,
                                                            (k + along) % packed.depth());
        reinterpret_cast<Run&>(tile(part * format.extent + line, along)) = Run{run};
      }
    }
  }
};

}  // namespace kukri
