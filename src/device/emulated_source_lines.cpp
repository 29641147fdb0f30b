#include "device/emulated_source_lines.hpp"

#include <dlfcn.h>

#include <sstream>

#include <fmt/format.h>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "base/process.hpp"

namespace kukri::device {
namespace {

/// Of addr2line's "/folder/include/kukri/x.hpp:40 (discriminator 2)", the part that the kernel's author
/// knows.
std::string short_line(std::string line) {
  line = line.substr(0, line.find(" (discriminator"));
  const size_t header = line.rfind("include/kukri/");
  return line.substr(header != std::string::npos ? header + std::string_view("include/").size()
                                                 : line.rfind('/') + 1);
}

bool worth_showing(const std::string& line) {
  return !line.starts_with("kukri/arch/") && !line.starts_with("kukri/base/") && !line.ends_with(":?") &&
         !line.ends_with(":0");
}

}  // namespace

std::vector<std::string> source_lines(std::string_view shared_object, std::span<const void* const> sites) {
  if (sites.empty()) return {};
  std::vector<std::string> command{base::find_program("addr2line").value_or("addr2line"), "--addresses",
                                   "--inlines", "--exe=kernel.so"};
  for (const void* site : sites) {
    Dl_info object{};
    dladdr(site, &object);
    // A return address may already belong to the next line.
    command.push_back(fmt::format(
        "{:#x}", reinterpret_cast<uintptr_t>(site) - 1 - reinterpret_cast<uintptr_t>(object.dli_fbase)));
  }
  const base::TemporaryDirectory folder;
  base::write_file_atomically(folder.path() / "kernel.so", shared_object);
  std::istringstream output(base::run_process(command, folder.path()).output);

  std::vector<std::string> lines;
  for (std::string text; std::getline(output, text);) {
    if (text.starts_with("0x")) {
      lines.emplace_back();
    } else if (const std::string line = short_line(text); !lines.empty() && worth_showing(line)) {
      lines.back() += (lines.back().empty() ? "" : " from ") + line;
    }
  }
  lines.resize(sites.size());
  return lines;
}

}  // namespace kukri::device
