// Changes to the environment that end with the test.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "base/files.hpp"

namespace kukri::test {

class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)) {
    if (const char* old = std::getenv(name_.c_str())) old_ = old;
    setenv(name_.c_str(), value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    if (old_) {
      setenv(name_.c_str(), old_->c_str(), 1);
    } else {
      unsetenv(name_.c_str());
    }
  }

 private:
  std::string name_;
  std::optional<std::string> old_;
};

/// An empty kernel cache.
struct ScopedCache {
  base::TemporaryDirectory folder;
  ScopedVariable variable{"KUKRI_CACHE_DIR", folder.path()};
};

}  // namespace kukri::test
