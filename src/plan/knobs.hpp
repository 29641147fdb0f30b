// Experimental settings, written after the name in Config::arch: "sm90;band=4".
#pragma once

#include <cstdlib>
#include <string>

#include "kukri/config.hpp"

namespace kukri::plan {

inline int knob(const Config& config, const char* name, int otherwise) {
  if (!config.arch) return otherwise;
  const size_t at = config.arch->find(std::string(";") + name + "=");
  return at == std::string::npos ? otherwise : std::stoi(config.arch->substr(config.arch->find('=', at) + 1));
}

}  // namespace kukri::plan
