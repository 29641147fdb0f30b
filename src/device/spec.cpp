#include "device/spec.hpp"

namespace kukri::device {

Spec h100() {
  // A cluster lies within one GPC, so most sizes leave SMs over. Sizes 5 and 7 are worked out from the
  // GPC sizes that the others, which were measured, imply.
  return {.name = "NVIDIA H100 80GB HBM3",
          .arch = 90,
          .sms = 132,
          .shared_bytes = 232'448,
          .l2_bytes = int64_t{50} << 20,
          .bytes_per_second = 3.35e12,
          .cluster_sms = {0, 132, 132, 117, 120, 110, 102, 105, 120}};
}

Spec typical_gpu(int arch) {
  const auto gpu = [&](const char* name, int sms, int shared_kib, int64_t l2_mib, double bytes_per_second) {
    return Spec{name, arch, sms, shared_kib << 10, l2_mib << 20, bytes_per_second, {0, sms}};
  };
  switch (arch) {
    case 70:
      return gpu("Tesla V100", 80, 96, 6, 900e9);
    case 75:
      return gpu("Tesla T4", 40, 64, 4, 320e9);
    case 80:
      return gpu("NVIDIA A100", 108, 163, 40, 2039e9);
    case 86:
      return gpu("NVIDIA A10", 72, 99, 6, 600e9);
    case 89:
      return gpu("NVIDIA L40S", 142, 99, 96, 864e9);
    default:
      return h100();
  }
}

}  // namespace kukri::device
