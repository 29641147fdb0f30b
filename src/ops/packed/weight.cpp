// A packed weight's parts, and moving and unpacking it.
#include "base/refuse.hpp"
#include "ops/overlap.hpp"
#include "ops/packed/contents.hpp"
#include "ops/packed/workplace.hpp"

namespace kukri {

const Axes& PackedWeight::shape() const { return contents_->shape; }
PackedFormat PackedWeight::format() const { return contents_->format; }
std::string_view PackedWeight::kind() const {
  return ops::packed_kind_names.at(static_cast<size_t>(format().kind));
}
DType PackedWeight::dtype() const { return ops::dtype_of(format().type); }
int64_t PackedWeight::group_size() const { return contents_->group_size; }
int64_t PackedWeight::bytes() const { return contents_->bytes(); }

View PackedWeight::blocks() const {
  const PackedBlocks blocks = contents_->blocks();
  return {static_cast<const uint8_t*>(blocks.data),
          ops::with_batch_of(shape(), {blocks.across(), blocks.deep(), format().block_bytes()})};
}

std::optional<View> PackedWeight::order() const {
  if (!contents_->has_order) return {};
  return View(contents_->blocks().order, {contents_->k()});
}

std::optional<View> PackedWeight::tensor_scale() const {
  if (!contents_->has_tensor_scale()) return {};
  return View(contents_->blocks().tensor_scales, ops::with_batch_of(shape(), {}));
}

std::string PackedWeight::device() const {
  return contents_->gpu ? fmt::format("cuda:{}", *contents_->gpu) : "cpu";
}

PackedWeight PackedWeight::to(std::string_view device) const {
  const Contents& from = *contents_;
  if (device != "cpu" && !device.starts_with("cuda"))
    base::refuse("device = '{}', but a weight lives on 'cpu', 'cuda' or 'cuda:1'.", device);
  device::Device* home = from.gpu ? &device::open_gpu(*from.gpu) : nullptr;
  device::Device* target = device == "cpu" ? nullptr : &device::open(device);
  if (target == home) return *this;
  auto moved = std::make_shared<Contents>(Contents{from.shape, from.format, from.group_size, from.has_order});
  // Even an empty weight has an address, which tells where it is.
  const int64_t room = std::max<int64_t>(from.bytes(), 1);
  moved->memory = target != nullptr ? target->allocate(room) : ops::host_buffer(room);
  if (target != nullptr) moved->gpu = device::ordinal_of(moved->memory.data());
  device::Device& copier = target != nullptr ? *target : *home;
  copier.copy(moved->memory.data(), from.memory.data(), from.bytes(), nullptr);
  copier.synchronize(nullptr);
  return PackedWeight(std::move(moved));
}

void PackedWeight::unpack(const View& dense, void* stream) const {
  if (dense.shape != shape())
    base::refuse("out has shape {}, but the weight has shape {}.", to_string(dense.shape),
                 to_string(shape()));
  const bool holds = format().sparse() && dense.dtype == dtype();
  if (!holds && dense.dtype != DType::f16 && dense.dtype != DType::bf16 && dense.dtype != DType::f32) {
    base::refuse("out has type {}, but must be fp16, bf16, fp32, or a sparse weight's own type.",
                 name_of(dense.dtype));
  }
  if (dense.read_only) base::refuse("out is read-only. Pass an array that may be written.");
  ops::check_overlaps({.arguments = {{dense, ops::Argument::Role::output, "out"}}});
  ops::NamedView from{"the weight", blocks()}, to{"out", dense};
  const ops::Workplace workplace({&from, &to}, "", stream);
  const UnpackJob job{contents_->blocks(), ops::pack_array(dense)};
  workplace.run(job, contents_->matrices() * job.matrix_items());
}

}  // namespace kukri
