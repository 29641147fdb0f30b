// NVTX ranges, as a profiler that attaches to this program sees them.
#ifdef KUKRI_NVTX

#define NVTX_NO_IMPL
#include <gmock/gmock.h>
#include <nvtx3/nvToolsExt.h>

#include "kukri/gemm.hpp"

namespace kukri {
namespace {

thread_local std::vector<std::string> events;

int push(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* range) {
  events.emplace_back(range->message.ascii);
  return 0;
}

int pop(nvtxDomainHandle_t /*domain*/) {
  events.emplace_back("end");
  return 0;
}

int attach(NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable hooks = nullptr;
  static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &hooks, nullptr);
  *hooks[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *hooks[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}

TEST(Profiler, SeesACallAsARangeThatEndsEvenIfItIsRefused) {
  events.clear();
  const View missing(nullptr, DType::f16, {4, 4}, {4, 1});
  EXPECT_THROW(gemm(missing, missing, missing), std::invalid_argument);
  EXPECT_THAT(events, testing::ElementsAre("gemm", "end"));
}

}  // namespace
}  // namespace kukri

/// NVTX's way for a profiler that is linked in: this replaces a weak symbol.
extern "C" {
NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = kukri::attach;
}

#endif
