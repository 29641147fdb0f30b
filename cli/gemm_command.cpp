// `kukri gemm` and `kukri conv`: one call, of generated inputs (verified, then timed) or of .npy files.
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <limits>
#include <memory>
#include <stdexcept>

#include <fmt/format.h>
#include <kukri/planning.hpp>

#include "commands.hpp"
#include "device/device.hpp"
#include "problem_flags.hpp"
#include "reference.hpp"

namespace kukri::cli {
namespace {

void give_memory(const Problem& problem, Operands& operands, HostMemory& memory) {
  for (auto& [role, array] : operands) {
    if (array.data != nullptr) continue;
    if (role == Role::result) {
      // An element that the kernel leaves out must not pass for a right one.
      array = memory.allocate(array);
      const int64_t count = element_count(array.shape);
      for (int64_t at = 0; at < count; ++at) set_element(array, at, std::numeric_limits<double>::quiet_NaN());
      continue;
    }
    // Scaled so that the product's elements are about 1, where activations bend.
    const bool is_b = role == Role::b || role == Role::second_b;
    const int64_t terms = is_b ? std::max<int64_t>(count_terms(problem, operands), 1) : 1;
    const bool of_integers = !is_floating(array.dtype) && !is_complex_type(array.dtype);
    array = memory.random(array, of_integers ? 32 : 1 / std::sqrt(terms), static_cast<uint64_t>(role));
  }
}

void check_arguments(const Problem& problem, const Operands& operands,
                     const std::optional<std::string>& out) {
  if (!problem.is_generated() && !out) {
    throw std::invalid_argument("inputs from files need --out FILE.npy, for the result.");
  }
  for (const auto& [flag, value] :
       {std::pair{"--alpha", problem.alpha}, {"--beta", problem.beta.value_or(0)}}) {
    if (problem.is_generated() && (std::isnan(value) || std::abs(value) > 1e15)) {
      throw std::invalid_argument(
          fmt::format("{} = {}: results that overflow cannot be verified. Use at most 1e15, or .npy files.",
                      flag, value));
    }
  }
  const View& result = operands.at(Role::result);
  if (out && result.rank() > 2 && result.strides != packed_strides(result.shape)) {
    throw std::invalid_argument(problem.conv
                                    ? "--out: a .npy file cannot hold channels last. Add --channels first."
                                    : "--out-order = column: a .npy file cannot hold a batch of column-major "
                                      "matrices. Leave it out.");
  }
}

struct Timing {
  double on_gpu;
  double on_host;
};

/// The median time to make a call, in bursts too short to fill the stream's queue.
double seconds_on_host(device::Device& gpu, const device::Work& work, double seconds_on_gpu) {
  const int burst = static_cast<int>(std::clamp(1e-3 / seconds_on_gpu, 1.0, 100.0));
  std::array<double, 7> times{};
  for (double& seconds : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < burst; ++call) work(nullptr);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / burst;
    gpu.synchronize(nullptr);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Calls rotate through copies of the arrays, so that they are not served from L2.
Timing time_calls(device::Device& gpu, const Problem& problem, const Operands& operands) {
  constexpr int64_t rotated_bytes = 200'000'000, most_copies = 64;
  const int64_t copies = std::min(ceil_div(rotated_bytes, byte_count(operands)), most_copies);
  std::vector<device::Buffer> buffers;
  std::vector<Gemm> calls;
  for (int64_t copy = 0; copy < copies; ++copy) {
    Operands on_gpu = operands;
    for (auto& [role, array] : on_gpu) {
      void* data = buffers.emplace_back(gpu.allocate(byte_count(array))).data();
      gpu.copy(data, array.data, byte_count(array), nullptr);
      array.data = data;
    }
    calls.push_back(make_call(problem, on_gpu));
  }
  gpu.synchronize(nullptr);
  size_t turn = 0;
  const device::Work work = [&](void* stream) {
    Gemm& call = calls[turn++ % calls.size()];
    call.options.stream = stream;
    gemm(call);
  };
  const double seconds = gpu.time({&work, 1})[0];
  return {seconds, seconds_on_host(gpu, work, seconds)};
}

void print_line(std::string_view label, const std::string& text) { fmt::print("{:<9}{}\n", label, text); }

std::string array_text(const View& array) {
  return fmt::format("{} {}", to_string(array.shape), name_of(array.dtype));
}

std::string verification_text(int64_t checked, int64_t total) {
  if (checked == total) return fmt::format("verified: all {} elements match the host reference", total);
  if (checked == 0) return "not checked: the host would take minutes over one element";
  return fmt::format("verified: {} of {} elements, sampled, match the host reference", checked, total);
}

void run_gemm(const Problem& problem, const std::optional<std::string>& out) {
  HostMemory memory;
  Operands operands = describe_operands(problem, memory);
  check_arguments(problem, operands, out);
  const char* default_device = device::has_gpu() ? "cuda" : "emulator";
  device::Device& device = device::open(problem.device.empty() ? default_device : problem.device);
  // Planning refuses a bad call before any time goes into generating its inputs.
  Gemm planned = make_call(problem, operands);
  if (planned.options.device.empty()) planned.options.device = default_device;
  const Explanation plan = explain(planned);
  give_memory(problem, operands, memory);

  const auto start = std::chrono::steady_clock::now();
  gemm(make_call(problem, operands));
  const std::chrono::duration<double> first_call = std::chrono::steady_clock::now() - start;

  const View& result = operands.at(Role::result);
  print_line(problem.conv ? "conv" : "product",
             fmt::format("{} {} {} → {}", array_text(operands.at(Role::a)), problem.conv ? "with" : "×",
                         array_text(operands.at(Role::b)), array_text(result)));
  print_line("device", device.spec().name);
  if (!plan.candidates.empty()) print_line("plan", to_string(plan.candidates[0].config));
  if (problem.is_generated()) {
    const int64_t total = element_count(result.shape);
    print_line("check", verification_text(verify(problem, operands), total));
    if (device.emulated() || total == 0) {
      print_line("time", fmt::format("{:.2f} s on the host, compiling included; no guide to a GPU's",
                                     first_call.count()));
    } else {
      const Timing timing = time_calls(device, problem, operands);
      print_line("time", speed_text(problem, operands, timing.on_gpu));
      print_line("host", fmt::format("{:.2f} µs to make each call from C++", 1e6 * timing.on_host));
    }
  }
  if (out) {
    save(result, *out);
    print_line("wrote", *out);
  }
}

void add_running_command(CLI::App& app, const std::string& name, const std::string& description,
                         Takes takes) {
  const auto out = std::make_shared<std::optional<std::string>>();
  add_problem_command(
      app, name, description, [out](const Problem& problem) { run_gemm(problem, *out); }, takes)
      .add_option(flag_of(Role::result), *out, "Where to write the result, as a .npy file")
      ->type_name("FILE");
}

}  // namespace

void add_gemm_command(CLI::App& app) {
  add_running_command(app, "gemm", "Multiply .npy files, or verify and time a product of generated inputs",
                      Takes::products);
}

void add_conv_command(CLI::App& app) {
  add_running_command(app, "conv",
                      "Convolve .npy files, or verify and time a convolution of generated inputs",
                      Takes::convolutions);
}

}  // namespace kukri::cli
