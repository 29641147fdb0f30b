// Between kukri::Config and the dataclass kukri.Config.
#pragma once

#include "bindings.hpp"
#include "kukri/config.hpp"

namespace kukri::python {

Config to_config(nb::handle object);
nb::object to_python(const Config& config);

}  // namespace kukri::python
