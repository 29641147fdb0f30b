// fmt's out-of-line part, compiled once. Header-only, it adds seconds to every file that formats anything,
// and distributions ship it only as a shared library, which a wheel cannot rely on.
#include <fmt/format.h>

#ifndef FMT_HEADER_ONLY

// Weak, so that the linker accepts a user's own copy of fmt beside this one.
#undef FMT_FUNC
#define FMT_FUNC __attribute__((weak))
#include <fmt/format-inl.h>

// The templates that fmt 9's headers declare and leave undefined.
FMT_BEGIN_NAMESPACE
namespace detail {
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template std::locale locale_ref::get<std::locale>() const;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
}  // namespace detail
FMT_END_NAMESPACE

#endif
