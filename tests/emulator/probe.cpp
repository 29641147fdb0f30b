#include "emulator/probe.hpp"

#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "emulator/launch.hpp"
#include "jit/compile.hpp"
#include "support/device_under_test.hpp"

namespace kukri::test {
namespace {

struct Arguments {
  arch::TensorMap map;
  const void* in;
  void* out;
  int values[12];
};

constexpr const char* preamble = R"(
#include <kukri/arch/async_copy.hpp>
#include <kukri/arch/global.hpp>
#include <kukri/arch/matrix_copy.hpp>
#include <kukri/arch/mma.hpp>
#include <kukri/arch/print.hpp>
#include <kukri/arch/tma.hpp>
#include <kukri/arch/wgmma_sparse.hpp>
using namespace kukri;
using namespace kukri::arch;
struct Arguments { TensorMap map; const uint32_t* in; uint32_t* out; int values[12]; };
extern "C" KUKRI_KERNEL(384, 1) probe(const KUKRI_GRID_CONSTANT Arguments arguments) {
  [[maybe_unused]] const uint32_t* in = arguments.in;
  [[maybe_unused]] uint32_t* out = arguments.out;
  [[maybe_unused]] const int* v = arguments.values;
  [[maybe_unused]] const TensorMap* map = &arguments.map;
  [[maybe_unused]] unsigned char* shared = dynamic_shared();
  [[maybe_unused]] uint32_t* words = reinterpret_cast<uint32_t*>(shared);
  [[maybe_unused]] const int t = thread_index();
#line 1 "probe.cu"
)";

jit::Source source_of(const std::string& body) { return {"probe", preamble + body + "\n}\n"}; }

device::Buffer upload(device::Device& device, const Words& words) {
  const int64_t bytes = 4 * std::ssize(words);
  device::Buffer buffer = device.allocate(std::max<int64_t>(bytes, 4));
  if (bytes > 0) device.copy(buffer.data(), words.data(), bytes, nullptr);
  return buffer;
}

}  // namespace

Words run(const std::string& device_name, const Probe& probe) {
  device::Device& device = device::open(device_name);
  const device::Kernel& kernel = device.load(source_of(probe.body));
  Words output(probe.output_words, untouched);
  const device::Buffer in = upload(device, probe.input);
  const device::Buffer out = upload(device, output);
  Arguments arguments{.in = in.data(), .out = out.data()};
  std::ranges::copy(probe.values, arguments.values);
  if (auto map = probe.map) {
    map->base = probe.map_is_of_output ? out.data() : in.data();
    arguments.map = device.encode(*map);
  }
  device::Launch launch = probe.launch;
  launch.dependent = false;
  void* pointer = &arguments;
  // Where a model is wrong, a probe can wait for ever on the card. Ending the process frees it.
  if (!device.emulated()) alarm(20);
  device.launch(kernel, launch, &pointer);
  if (!output.empty()) device.copy(output.data(), out.data(), 4 * std::ssize(output), nullptr);
  device.synchronize(nullptr);
  alarm(0);
  return output;
}

std::string fault_of(const std::string& device_name, const Probe& probe) {
  try {
    run(device_name, probe);
  } catch (const emulator::KernelFault& fault) {
    return fault.what();
  }
  return "no fault";
}

std::string assemble(const std::string& body, int arch) {
  return jit::compile(source_of(body), {.arch = arch}).log;
}

Words counting(int count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 0);
  return words;
}

void OnEachDevice::SetUp() {
  if (GetParam() != "cuda") return;
  KUKRI_SKIP_WITHOUT_GPU();
  if (device::open("cuda").spec().arch != 90) GTEST_SKIP() << "the models are of Hopper";
}

}  // namespace kukri::test
