// Weights of 4 bits, and 2:4 sparse ones, packed once into the form that the kernels read.
//
// Inputs may have any strides, and leading axes are a batch of matrices, such as experts. Arrays on a GPU are
// packed there, and host arrays by the CPU. Packing waits for its stream, so any stream may use the result. A
// refused call throws std::invalid_argument, which gives the expected shape or the first offending index.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "kukri/tile/packed_format.hpp"
#include "kukri/view.hpp"

namespace kukri {

/// An immutable K×N weight. Copies share its memory.
class PackedWeight {
 public:
  struct Contents;
  explicit PackedWeight(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  /// For the `b` of a product. The view is valid while any copy of the weight lives.
  operator View() const {
    View view(nullptr, dtype(), shape(), packed_strides(shape()));
    view.packed = contents_.get();
    return view;
  }
  /// The weight that such a view stands for. It owns nothing.
  static PackedWeight behind(const View& view) {
    return PackedWeight({std::shared_ptr<const Contents>(), static_cast<const Contents*>(view.packed)});
  }

  /// Any batch axes, then K and N.
  const Axes& shape() const;
  PackedFormat format() const;
  /// "int4", "uint4", "mxfp4", "nvfp4" or "sparse".
  std::string_view kind() const;
  /// Of the scales, or of a sparse weight's values. MXFP4's scales are uint8.
  DType dtype() const;
  /// How much of K shares a scale. For a whole column, K rounded up to a multiple of 128. If sparse, 0.
  int64_t group_size() const;

  /// uint8, without gaps: any batch axes, ⌈N/64⌉, ⌈K/depth⌉, and a block's bytes.
  View blocks() const;
  /// int32, K: packed row i is the weight's row order[i]. Only GPTQ's `g_idx` brings one.
  std::optional<View> order() const;
  /// fp32, with the batch's shape: it multiplies a whole matrix. Only NVFP4 has one.
  std::optional<View> tensor_scale() const;
  /// The memory of all three.
  int64_t bytes() const;

  /// "cpu" or "cuda:0".
  std::string device() const;
  /// The weight on "cpu", "cuda" or "cuda:1". If it is there already, nothing is copied.
  PackedWeight to(std::string_view device) const;

  /// Writes the weights, scaled and rounded, to an array of this shape in the same place.
  void unpack(const View& dense, void* stream = nullptr) const;

  /// The saved form, which every later version of Kukri reads: see docs/quantized.md.
  std::string to_bytes() const;
  /// Packs them again, which a GPU does far sooner than the CPU. Refuses bytes that are damaged, or from a
  /// newer version.
  static PackedWeight from_bytes(std::string_view bytes, const std::string& device = "cpu");
  /// If it fails, an older file survives.
  void save(const std::filesystem::path& path) const;
  static PackedWeight load(const std::filesystem::path& path, const std::string& device = "cpu");

 private:
  std::shared_ptr<const Contents> contents_;
};

struct PackOptions {
  /// For integer weights: 32, 64, a multiple of 128, or -1 for the whole column. By default, whichever of 32,
  /// 64, 128 and the whole column gives as many groups as there are scales. The last group may be short.
  std::optional<int64_t> group_size;
  /// Where the result goes: "cpu", "cuda" or "cuda:1". By default, where the arrays are. Host arrays that are
  /// bound for a GPU are packed by it, and "emulator" runs those kernels for a result on the host.
  std::string device;
  void* stream = nullptr;  ///< A cudaStream_t.
};

/// The weight q·scale for q from -8 to 7, or (q - zero)·scale for q and zero from 0 to 15. `q` is K×N.
/// `scales`, in fp16, bf16 or fp32, and `zeros` are groups×N.
PackedWeight pack_int4(const View& q, const View& scales, const std::optional<View>& zeros = {},
                       const PackOptions& options = {});

/// `w` is K×N, in fp16, bf16, e4m3, e5m2, int8 or uint8. At most two of each four along K are not zero.
PackedWeight pack_sparse(const View& w, const PackOptions& options = {});

/// As checkpoints hold them, with a row for each column of the weight: `codes` is N×(K/2), two e2m1 in each
/// uint8 with the even k in the low bits, and `scales` is N×⌈K/32⌉, E8M0 in uint8.
PackedWeight pack_mxfp4(const View& codes, const View& scales, const PackOptions& options = {});

/// Like pack_mxfp4, but `scales` is N×⌈K/16⌉, in e4m3 or as its bits in uint8. `tensor_scale` multiplies
/// them. It is fp32, with one element or one for each matrix, and may be on the host in any case.
PackedWeight pack_nvfp4(const View& codes, const View& scales, const std::optional<View>& tensor_scale = {},
                        const PackOptions& options = {});

/// A checkpoint's `checkpoint_format`: "gptq" saves each zero point less one, and "gptq_v2" saves it as it
/// is.
enum class GptqVersion : uint8_t { v1, v2 };

/// `qweight` is (K/8)×N and `qzeros` groups×⌈N/8⌉, both int32. `scales` is groups×N. `g_idx` gives the group
/// of each k, and serves the whole batch.
PackedWeight load_gptq(const View& qweight, const View& qzeros, const View& scales,
                       const std::optional<View>& g_idx = {}, GptqVersion version = GptqVersion::v1,
                       const PackOptions& options = {});

/// AWQ's "GEMM" version: `qweight` is K×(N/8) and `qzeros` groups×(N/8), both int32. `scales` is groups×N.
PackedWeight load_awq(const View& qweight, const View& qzeros, const View& scales,
                      const PackOptions& options = {});

/// Rounds a K×N weight of fp16, bf16 or fp32 to "int4" (in groups of 128 by default), "mxfp4" or "nvfp4".
PackedWeight quantize(const View& x, std::string_view kind, const PackOptions& options = {});

}  // namespace kukri
