#include "kukri/kernel.hpp"

#include <algorithm>
#include <cctype>
#include <mutex>
#include <stdexcept>

#include <fmt/format.h>

#include "base/files.hpp"
#include "base/refuse.hpp"
#include "device/emulated_device.hpp"
#include "jit/compile.hpp"
#include "ops/placement.hpp"
#include "user/arguments.hpp"
#include "user/staging.hpp"

namespace kukri {
namespace {

bool is_word_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

void require_identifier(std::string_view what, const std::string& text) {
  if (!text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
      std::ranges::all_of(text, is_word_letter))
    return;
  base::refuse("{} = \"{}\" is not a C++ identifier.", what, text);
}

jit::Source make_source(const std::string& source, const std::string& name, const Defines& defines,
                        std::string file) {
  require_identifier("name", name);
  if (source.find(name) == std::string::npos) {
    base::refuse("name = \"{}\" is nowhere in {}. Give the kernel's name.", name, file);
  }
  std::string text;
  for (const auto& [macro, value] : defines) {
    require_identifier("a define's name", macro);
    text += fmt::format("#define {} {}\n", macro, value);
  }
  std::ranges::replace_if(file, [](char letter) { return letter != '.' && !is_word_letter(letter); }, '_');
  text += fmt::format("#line 1 \"{}\"\n{}\n\n#include <kukri/tile/signature.hpp>\nKUKRI_SIGNATURE({})\n",
                      file, source, name);
  return {name, text};
}

ops::Placement place(const std::vector<Argument>& arguments, const std::string& device) {
  ops::Call call;
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (const View* array = user::array_in(arguments[i])) {
      call.arguments.push_back({*array, ops::Argument::Role::operand, "arguments", i});
    }
  }
  return ops::place(call, device);
}

}  // namespace

struct Kernel::State {
  struct Loaded {
    const device::Kernel* kernel;
    Signature signature;
  };

  jit::Source source;
  std::mutex mutex;
  std::map<device::Device*, Loaded> by_device;

  const Loaded& load(device::Device& device) {
    const std::scoped_lock lock(mutex);
    if (!by_device.contains(&device)) {
      const Signature signature = user::read_signature(jit::compile(source, device.target()).bytes);
      by_device.emplace(&device, Loaded{&device.load(source), signature});
    }
    return by_device.at(&device);
  }
};

Kernel::Kernel(const std::string& source, const std::string& name, const Defines& defines,
               const std::string& file)
    : state_(std::make_shared<State>()) {
  state_->source = make_source(source, name, defines, file);
}

Kernel Kernel::from_file(const std::filesystem::path& path, const std::string& name, const Defines& defines) {
  return {base::read_file(path), name, defines, path.filename().string()};
}

std::vector<int> Kernel::launch(const Launch& launch, const std::vector<Argument>& arguments) const {
  const std::string& name = state_->source.name;
  const ops::Placement placement = place(arguments, launch.device);
  device::Device& device = placement.device;
  const auto& [kernel, signature] = state_->load(device);
  if (std::ssize(arguments) != signature.count) {
    base::refuse("{} takes {} arguments, but {} were given.", name, signature.count, arguments.size());
  }

  user::Staging staging(device, launch.stream);
  std::vector<int> written;
  for (int i = 0; i < signature.count; ++i) {
    const View* array = user::array_in(arguments[i]);
    if (array == nullptr || array->data == nullptr) continue;
    const bool writes = signature.parameters[i].writable != 0 && !array->read_only;
    if (writes) written.push_back(i);
    if (placement.on_host) staging.add(*array, writes);
  }
  staging.upload();

  std::vector<Bytes> encoded;
  std::vector<void*> pointers;
  for (int i = 0; i < signature.count; ++i) {
    const View* array = user::array_in(arguments[i]);
    try {
      encoded.push_back(user::encode(arguments[i], signature.parameters[i],
                                     array != nullptr ? staging.address_of(*array) : nullptr, device));
    } catch (const std::invalid_argument& error) {
      base::refuse("arguments[{}] of {} {}", i, name, error.what());
    }
    pointers.push_back(encoded.back().data());
  }
  device.launch(*kernel,
                {.grid = {launch.grid.x, launch.grid.y, launch.grid.z},
                 .threads = launch.threads,
                 .cluster = launch.cluster,
                 .shared_bytes = launch.shared_bytes,
                 .dependent = launch.dependent,
                 .stream = launch.stream},
                pointers.data());
  staging.download();
  return written;
}

std::string Kernel::compile(int arch) const { return jit::compile(state_->source, {.arch = arch}).log; }

std::vector<BankConflicts> take_bank_conflicts(const std::string& device) {
  std::vector<BankConflicts> lines;
  for (const auto& [line, requests, conflicts] : device::take_bank_conflicts(device::open(device))) {
    lines.push_back({line, requests, conflicts});
  }
  return lines;
}

}  // namespace kukri
