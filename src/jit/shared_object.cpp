#include "jit/shared_object.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "base/descriptor.hpp"

namespace kukri::jit {

SharedObject SharedObject::open(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  return SharedObject(handle);
}

SharedObject SharedObject::from_bytes(std::string_view bytes) {
  // Loading from memory works where the cache and /tmp are read-only or mounted noexec.
  const base::Descriptor file(memfd_create("kukri-kernel", MFD_CLOEXEC), "cannot load an emulated kernel");
  file.write_all(bytes);
  // The loader knows a library by its path, and descriptor numbers come round again. So each load spells
  // the path differently, with its inode's number in binary made of steps that lead nowhere. A counter would
  // not do: a process may hold two copies of Kukri, such as the C library and the Python module.
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) throw std::system_error(errno, std::generic_category(), "fstat");
  std::string path = "/proc/self/fd/";
  for (ino_t serial = status.st_ino; serial != 0; serial /= 2) path += serial % 2 == 1 ? "./" : "../fd/";
  return open(path + std::to_string(file.get()));
}

void* SharedObject::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) throw std::runtime_error(dlerror());
  return address;
}

}  // namespace kukri::jit
