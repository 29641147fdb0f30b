#include "config.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "arrays.hpp"

namespace kukri::python {
namespace {

using namespace nb::literals;

nb::object config_class() { return nb::module_::import_("kukri._config").attr("Config"); }

template <class T>
std::optional<T> field(nb::handle config, const char* name, const char* wanted) {
  const nb::object value = config.attr(name);
  if (std::optional<T> result; nb::try_cast(value, result)) return result;
  throw nb::type_error(
      fmt::format("config.{} = {}, but must be {}.", name, nb::repr(value).c_str(), wanted).c_str());
}

std::optional<int> count(nb::handle config, const char* name) {
  return field<int>(config, name, "an integer of at most 32 bits");
}

std::optional<bool> flag(nb::handle config, const char* name) {
  return field<bool>(config, name, "True or False");
}

std::optional<std::string> word(nb::handle config, const char* name) {
  return field<std::string>(config, name, "a string");
}

/// A Tile or a Cluster, whose third extent has a default.
template <class Extents>
std::optional<Extents> extents(nb::handle config, const char* name) {
  const auto values = field<std::vector<int>>(config, name, "integers (m, n) or (m, n, k)");
  if (!values) return std::nullopt;
  if (values->size() == 2) return Extents{(*values)[0], (*values)[1]};
  if (values->size() == 3) return Extents{(*values)[0], (*values)[1], (*values)[2]};
  throw std::invalid_argument(
      fmt::format("config.{} = ({}), but must be (m, n) or (m, n, k).", name, fmt::join(*values, ", ")));
}

template <class Extents>
nb::object tuple_or_none(const std::optional<Extents>& value) {
  if (!value) return nb::none();
  return nb::make_tuple(value->m, value->n, value->k);
}

template <class Enum>
nb::object name_or_none(const std::optional<Enum>& value) {
  return value ? nb::cast(name_of(*value)) : nb::none();
}

}  // namespace

Config to_config(nb::handle object) {
  if (!nb::isinstance(object, config_class())) refuse_kind("config", object, "a kukri.Config");
  Config config{.tile = extents<Tile>(object, "tile"),
                .cluster = extents<Cluster>(object, "cluster"),
                .stages = count(object, "stages"),
                .split_k = count(object, "split_k"),
                .repack = flag(object, "repack"),
                .max_sms = count(object, "max_sms"),
                .arch = word(object, "arch"),
                .batch_invariant = flag(object, "batch_invariant").value_or(false)};
  if (const auto name = word(object, "consumers")) config.consumers = parse_consumers(*name);
  if (const auto name = word(object, "schedule")) config.schedule = parse_schedule(*name);
  if (const auto name = word(object, "precision")) config.precision = parse_precision(*name);
  return config;
}

nb::object to_python(const Config& config) {
  return config_class()("tile"_a = tuple_or_none(config.tile), "cluster"_a = tuple_or_none(config.cluster),
                        "stages"_a = config.stages, "consumers"_a = name_or_none(config.consumers),
                        "schedule"_a = name_or_none(config.schedule), "split_k"_a = config.split_k,
                        "max_sms"_a = config.max_sms, "arch"_a = config.arch,
                        "batch_invariant"_a = config.batch_invariant, "repack"_a = config.repack,
                        "precision"_a = name_or_none(config.precision));
}

}  // namespace kukri::python
