// Saved weights, with a right checksum: one that loads is saved and loaded again unchanged.
#include <kukri/packed.hpp>

#include "fuzz/target.hpp"
#include "jit/digest.hpp"

namespace kukri::fuzz {

std::vector<std::string> seeds() {
  std::vector<int32_t> zeros(256);
  const auto view = [&](DType type, const Axes& shape) {
    return View(zeros.data(), type, shape, packed_strides(shape, Order::row_major));
  };
  std::vector<int32_t> groups(64);
  for (int k = 0; k < 64; ++k) groups[k] = k % 2;
  const std::vector<PackedWeight> weights{
      quantize(view(DType::f16, {2, 40, 3}), "int4"),
      quantize(view(DType::f16, {64, 2}), "mxfp4"),
      quantize(view(DType::f32, {32, 3}), "nvfp4"),
      pack_sparse(view(DType::bf16, {10, 3})),
      pack_sparse(view(DType::i8, {16, 2})),
      load_gptq(view(DType::i32, {8, 8}), view(DType::i32, {2, 1}), view(DType::f16, {2, 8}),
                View(groups.data(), DType::i32, {64}, {1}), GptqVersion::v2)};
  std::vector<std::string> files;
  for (const PackedWeight& weight : weights) {
    files.push_back(weight.to_bytes());
    files.back().resize(files.back().size() - jit::digest_length);
  }
  return files;
}

void consume(std::string_view input) {
  const std::string saved = PackedWeight::from_bytes(std::string(input) + jit::digest(input)).to_bytes();
  require(PackedWeight::from_bytes(saved).to_bytes() == saved);
}

}  // namespace kukri::fuzz
