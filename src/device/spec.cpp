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

}  // namespace kukri::device
