#include "ops/packed/packing.hpp"

#include <cmath>

#include "base/refuse.hpp"
#include "base/trace.hpp"
#include "base/with_type.hpp"
#include "ops/call.hpp"

namespace kukri::ops {
namespace {

using Batch = BatchIndex<max_batch_rank>;

CodeArray code_array(const Codes& codes) {
  return {pack_array(codes.array.view), codes.sharing, codes.offset};
}

/// Calls `visit(batch, row, column, leading)` in row-major order, for every `step`th row. `leading` is the
/// text of the batch index.
template <class Visit>
void scan(const Axes& shape, int step, const Visit& visit) {
  const Extents extents = packing_extents(shape);
  const Axes batch_shape = with_batch_of(shape, {});
  const Axes batch_strides = packed_strides(batch_shape);
  const int64_t matrices = batch_shape.size() > 0 ? batch_shape[0] * batch_strides[0] : 1;
  for (int matrix = 0; matrix < matrices; ++matrix) {
    std::string leading;
    for (int axis = 0; axis < batch_shape.size(); ++axis)
      leading += fmt::format("{}, ", matrix / batch_strides[axis] % batch_shape[axis]);
    const Batch batch(extents, matrix);
    for (int row = 0; row < extents.k; row += step) {
      for (int column = 0; column < extents.n; ++column) visit(batch, row, column, leading);
    }
  }
}

double value_at(const View& view, const unsigned char* element) {
  return base::with_type(view.dtype,
                         [&]<class T>(T /*type*/) { return convert<double>(read_as<T>(element)); });
}

void check_codes(const Codes& codes, std::string_view wanted, void* stream) {
  if (codes.sharing != CodeArray::Sharing::none) return;
  const HostView host = on_host(codes.array.view, stream);
  const CodeArray array = code_array({{"", host.view}, codes.sharing, codes.offset});
  scan(host.view.shape, 1, [&](const Batch& batch, int row, int column, const std::string& leading) {
    if (array.code(array.array.matrix(batch), row, column) < 16) return;
    base::refuse("{}[{}{}, {}] = {}, but must be {}.", codes.array.name, leading, row, column,
                 value_at(host.view, &array.array.matrix(batch)(row, column)), wanted);
  });
}

/// The kernel says only that something is wrong. Finding the first is left to the host, which has time now.
[[noreturn]] void refuse_first_offence(const Packing& packing, PackJob job, void* stream) {
  const char* name = packing.values.array.name;
  if (packing.scales) {
    check_codes(
        packing.values,
        packing.zeros ? "an integer from 0 to 15" : "an integer from -8 to 7. Values from 0 to 15 need zeros",
        stream);
    if (packing.zeros) check_codes(*packing.zeros, "an integer from 0 to 15", stream);
  } else {
    const HostView host = on_host(packing.values.array.view, stream);
    const PackArray array = job.values.array = pack_array(host.view);
    scan(packing.shape, job.quantizes ? 1 : 4,
         [&](const Batch& batch, int k, int n, const std::string& leading) {
           if (job.quantizes) {
             const float value = array.value(&array.matrix(batch)(k, n));
             if (!std::isfinite(value))
               base::refuse("{}[{}{}, {}] = {}, but 4 bits hold only finite weights.", name, leading, k, n,
                            value);
           } else if (const int count = PackJob::count_of(job.nonzeros(array.matrix(batch), k, n));
                      count > 2) {
             base::refuse(
                 "{}[{}{}:{}, {}] has {} values that are not zero. A 2:4 weight has at most two in each four "
                 "along K.",
                 name, leading, k, std::min(k + 4, job.to.extents.k), n, count);
           }
         });
  }
  base::refuse("{} changed while it was being packed.", name);
}

/// The largest magnitudes in each run of `run` rows of `from`, as an array that lives in `memory`.
View largest_of(const Workplace& workplace, const View& from, int64_t run, int64_t matrices,
                device::Buffer& memory) {
  LargestJob job{pack_array(from), packing_extents(from.shape), static_cast<int>(run)};
  const int64_t items = matrices * job.runs() * job.extents.n;
  memory = workplace.allocate(4 * items);
  job.to = static_cast<float*>(memory.data());
  workplace.run(job, items);
  return {job.to, with_batch_of(from.shape, {job.runs(), job.extents.n})};
}

/// Chosen so that a matrix's largest group scale is the largest e4m3.
void find_tensor_scales(const Workplace& workplace, const View& groups,
                        const PackedWeight::Contents& contents) {
  device::Buffer memory;
  const View columns = largest_of(workplace, groups, most_extent, contents.matrices(), memory).transposed();
  workplace.run(LargestJob{.from = pack_array(columns),
                           .extents = packing_extents(columns.shape),
                           .run = most_extent,
                           .to = reinterpret_cast<float*>(contents.at(contents.tensor_scale_offset())),
                           .divisor = 6 * quantized_limit<kukri::e4m3>,
                           .least = 0x1p-126F},
                contents.matrices());
}

}  // namespace

PackedWeight pack(Packing packing, const PackOptions& options) {
  const base::ProfilerRange range("pack");
  std::vector<NamedView*> arrays{&packing.values.array};
  if (packing.scales) arrays.push_back(&*packing.scales);
  if (packing.zeros) arrays.push_back(&packing.zeros->array);
  const Workplace workplace(arrays, options.device, options.stream);

  auto contents = std::make_shared<PackedWeight::Contents>(
      PackedWeight::Contents{packing.shape, packing.format, packing.group_size, !packing.order.empty()});
  contents->memory = workplace.allocate(std::max<int64_t>(contents->bytes(), 1));
  if (workplace.on_gpu()) contents->gpu = device::ordinal_of(contents->memory.data());
  workplace.upload(contents->at(contents->order_offset()), packing.order.data(),
                   4 * std::ssize(packing.order));
  workplace.upload(contents->at(contents->tensor_scale_offset()), packing.tensor_scales.data(),
                   4 * std::ssize(packing.tensor_scales));

  PackJob job{.to = contents->blocks(),
              .group_size = static_cast<int>(packing.group_size),
              .values = code_array(packing.values),
              .quantizes = !packing.scales && !packing.format.sparse()};
  if (packing.values_are_ordered) job.to.order = nullptr;
  if (packing.scales) job.scales = pack_array(packing.scales->view);
  if (packing.zeros) job.zeros = code_array(*packing.zeros);
  device::Buffer largest;
  if (job.quantizes) {
    const View groups =
        largest_of(workplace, packing.values.array.view, packing.group_size, contents->matrices(), largest);
    if (contents->has_tensor_scale()) find_tensor_scales(workplace, groups, *contents);
    job.scales = pack_array(groups);
  }
  if (!workplace.run(job, contents->matrices() * job.matrix_items()))
    refuse_first_offence(packing, job, options.stream);

  PackedWeight weight(std::move(contents));
  return options.device.empty() || options.device.starts_with("emulator") ? weight
                                                                          : weight.to(options.device);
}

}  // namespace kukri::ops
