#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <stdexcept>

#include <fmt/format.h>

#include "base/parallel.hpp"

#include "base/with_type.hpp"

namespace kukri::cli {
namespace {

// In multiplications.
constexpr double most_work_for_all = 0x1p29;
constexpr double work_for_sample = 0x1p26;
constexpr double most_work_for_one = 0x1p32;

/// What the type that a product sums and computes in allows.
struct Accuracy {
  double step;      ///< Of one rounding, relative.
  double function;  ///< Relative or absolute: what epilogues promise.
};
constexpr Accuracy fp32_accuracy{0x1p-23, 1e-5};
constexpr Accuracy fp64_accuracy{0x1p-52, 1e-13};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

const std::map<std::string, double (*)(double)> activations{
    {"relu", [](double x) { return std::max(x, 0.0); }},
    {"gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"gelu_tanh",
     [](double x) { return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)); }},
    {"silu", [](double x) { return x * sigmoid(x); }},
    {"sigmoid", sigmoid},
    {"tanh", [](double x) { return std::tanh(x); }},
};

/// An exact value, and how far from it a correct kernel may land.
struct Bounded {
  double value = 0;
  double error = 0;
};

/// The `position`th index of `shape`, in row-major order.
Axes index_at(int64_t position, const Axes& shape) {
  Axes index = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

/// `array` is broadcast to the index's rank.
int64_t offset_at(const View& array, const Axes& index) {
  int64_t offset = 0;
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (array.shape[axis] != 1) offset += array.strides[axis] * index[index.size() - array.rank() + axis];
  }
  return offset;
}

/// Of the real or the imaginary parts. What may follow a complex product is linear, so keeps them apart.
class Reference {
 public:
  Reference(const Problem& problem, const Operands& operands, bool imaginary)
      : imaginary_(imaginary),
        problem_(problem),
        operands_(operands),
        a_(operands.at(Role::a)),
        result_(operands.at(Role::result)),
        shape_(sums_shape(problem, operands)),
        run_(shape_),
        accuracy_(a_.dtype == DType::f64 || a_.dtype == DType::c128 ? fp64_accuracy : fp32_accuracy) {
    for (int axis = 0; axis < shape_.size(); ++axis) {
      if (!is_reduced(axis)) run_[axis] = 1;
    }
  }

  double work_for_one() const {
    return static_cast<double>(element_count(run_)) * static_cast<double>(depth() + 16) *
           (problem_.conv ? 8 : 1);
  }

  void check(int64_t position) const {
    const Axes index = index_at(position, result_.shape);
    const double got = at(result_, index);
    const std::vector<Bounded> run = run_for(index);
    if (problem_.reduction.starts_with("arg")) {
      // Values closer together than their errors may come out in either order.
      const Bounded best = extreme(run);
      const bool in_range = got >= 0 && got < static_cast<double>(run.size());
      if (in_range && std::abs(run[static_cast<size_t>(got)].value - best.value) <= 2 * best.error) return;
      fail(index, got, fmt::format("the index of {}", best.value));
    }
    const Bounded want = reduced(run);
    if (got >= rounded(want.value - want.error) && got <= rounded(want.value + want.error)) return;
    fail(index, got, fmt::format("{} ± {:.2g}", want.value, want.error));
  }

 private:
  [[noreturn]] static void fail(const Axes& index, double got, const std::string& want) {
    throw std::runtime_error(
        fmt::format("wrong result: element {} is {}, and should be {}.", to_string(index), got, want));
  }

  double part(Complex<double> value) const { return imaginary_ ? value.im : value.re; }
  double at(const View& array, const Axes& index) const {
    return part(element(array, offset_at(array, index)));
  }

  Bounded plus(Bounded x, Bounded y) const {
    return {x.value + y.value, x.error + y.error + accuracy_.step * (std::abs(x.value) + std::abs(y.value))};
  }

  Bounded times(Bounded x, Bounded y) const {
    const double value = x.value * y.value;
    return {value, x.error * (std::abs(y.value) + y.error) + y.error * std::abs(x.value) +
                       accuracy_.step * std::abs(value)};
  }

  Bounded with_function_error(Bounded x) const {
    return {x.value, x.error + accuracy_.function * std::max(1.0, std::abs(x.value))};
  }

  Bounded activate(const std::string& name, Bounded x) const {
    constexpr double steepest_slope = 1.13;  // GELU's
    return with_function_error({activations.at(name)(x.value), steepest_slope * x.error});
  }

  int64_t depth() const { return count_terms(problem_, operands_); }

  bool is_reduced(int axis) const {
    const auto is_named = [&](int named) { return named == axis || named + shape_.size() == axis; };
    return !problem_.reduction.empty() &&
           (problem_.axes.empty() || std::ranges::any_of(problem_.axes, is_named));
  }

  double rounded(double value) const {
    return base::with_type(result_.dtype, [&]<class T>(T) { return convert<double>(convert<T>(value)); });
  }

  Bounded product(const View& b, const Axes& index) const {
    Axes row = index, column = index;
    row[index.size() - 1] = column[index.size() - 2] = 0;
    const int64_t a_step = a_.strides[a_.rank() - 1], b_step = b.strides[b.rank() - 2], terms = depth();
    double sum = 0, squares = 0, magnitudes = 0;
    base::with_type(a_.dtype, [&]<class T>(T) {
      const auto add = [&](int64_t in_a, int64_t in_b) {
        using Wide = Either<is_complex<T>, Complex<double>, double>;
        const Complex<double> term = convert<Wide>(static_cast<const T*>(a_.data)[in_a]) *
                                     convert<Wide>(static_cast<const T*>(b.data)[in_b]);
        sum += part(term);
        squares += term.re * term.re + term.im * term.im;
        magnitudes += std::abs(term.re) + std::abs(term.im);
      };
      if (problem_.conv) return problem_.conv->each_term(a_, b, index, add);
      const int64_t in_a = offset_at(a_, row), in_b = offset_at(b, column);
      for (int64_t k = 0; k < terms; ++k) add(in_a + k * a_step, in_b + k * b_step);
    });
    if (a_.dtype == DType::i8 || a_.dtype == DType::u8)
      return problem_.alpha == 1 ? Bounded{sum} : times({problem_.alpha}, {sum});
    // Tensor cores truncate the running sum once for every 16 terms, or 8 in TF32. FMA rounds it for each,
    // but to nearest, so those errors grow only as a square root. In any order, a partial sum of random terms
    // stays within a few deviations of the range from zero to the whole sum.
    const double largest_partial = std::abs(sum) + 4 * std::sqrt(squares);
    const bool tf32 = problem_.config.precision == Precision::tf32;
    const auto roundings = static_cast<double>(ceil_div(terms, tf32 ? 8 : 16) + 16);
    const double inputs_error = tf32 ? 0x1p-10 * magnitudes : 0;
    // In FP8 they keep 13 bits of each term beside a sum of up to 128 of them, or with `fast` of all.
    const auto count = static_cast<double>(terms);
    const double cuts = bytes_of(a_.dtype) > 1                         ? 0
                        : problem_.config.precision == Precision::fast ? 2 * std::sqrt(count) + count / 32
                                                                       : 2 * std::sqrt(128.0);
    return times({problem_.alpha},
                 {sum, (roundings * accuracy_.step + cuts * 0x1p-13) * largest_partial + inputs_error});
  }

  Bounded epilogue(const Axes& index) const {
    const auto has = [&](Role role) { return operands_.contains(role); };
    const auto at = [&](Role role) { return Bounded{this->at(operands_.at(role), index)}; };
    Bounded x = product(operands_.at(Role::b), index);
    if (has(Role::c) && problem_.beta != 0) x = plus(x, times({problem_.beta.value_or(1)}, at(Role::c)));
    if (has(Role::second_b)) x = times(activate("silu", x), product(operands_.at(Role::second_b), index));
    if (has(Role::bias)) x = plus(x, at(Role::bias));
    if (!problem_.activation.empty()) x = activate(problem_.activation, x);
    return has(Role::residual) ? plus(x, at(Role::residual)) : x;
  }

  /// The values that go into one element of the result: without a reduction, one.
  std::vector<Bounded> run_for(const Axes& result_index) const {
    std::vector<Bounded> run(element_count(run_));
    for (int64_t position = 0; position < std::ssize(run); ++position) {
      Axes index = index_at(position, run_);
      for (int axis = 0, kept = 0; axis < index.size(); ++axis) {
        if (!is_reduced(axis)) index[axis] = result_index[kept++];
      }
      run[position] = epilogue(index);
    }
    return run;
  }

  Bounded extreme(const std::vector<Bounded>& run) const {
    const auto [least, most] = std::ranges::minmax(run, {}, &Bounded::value);
    return {problem_.reduction.ends_with("min") ? least.value : most.value,
            std::ranges::max(run, {}, &Bounded::error).error};
  }

  Bounded reduced(const std::vector<Bounded>& run) const {
    if (problem_.reduction == "sum") {
      Bounded total;
      for (const Bounded& x : run)
        total = {total.value + x.value, total.error + x.error + 16 * accuracy_.step * std::abs(x.value)};
      return total;
    }
    if (run.empty()) return {-std::numeric_limits<double>::infinity()};
    const Bounded peak = extreme(run);
    if (problem_.reduction != "logsumexp") return peak;
    double total = 0;
    for (const Bounded& x : run) total += std::exp(x.value - peak.value);
    return with_function_error({peak.value + std::log(total), peak.error});
  }

  bool imaginary_;
  const Problem& problem_;
  const Operands& operands_;
  View a_, result_;
  Axes shape_;  // of the product
  Axes run_;    // that shape, with 1 for each axis that is not reduced
  Accuracy accuracy_;
};

}  // namespace

std::vector<std::string> activation_names() {
  std::vector<std::string> names;
  names.reserve(activations.size());
  for (const auto& [name, function] : activations) names.push_back(name);
  return names;
}

int64_t verify(const Problem& problem, const Operands& operands) {
  const Reference reference(problem, operands, false), imaginary(problem, operands, true);
  const View& result = operands.at(Role::result);
  const int64_t total = element_count(result.shape);
  for (int64_t at = 0; at < total; ++at) {
    if (std::isnan(element(result, at).re))
      throw std::runtime_error(fmt::format("wrong result: the element at offset {} is NaN.", at));
  }
  const double work = reference.work_for_one();
  if (work > most_work_for_one) return 0;
  const bool checks_all = work * static_cast<double>(total) <= most_work_for_all;
  const int64_t count =
      checks_all ? total : std::min(total, static_cast<int64_t>(work_for_sample / work) + 2);

  // One element from each of `count` equal stretches, and always the first and the last.
  const auto position_of = [&](int64_t sample) {
    const auto start = [&](int64_t stretch) {
      return stretch * (total / count) + std::min(stretch, total % count);
    };
    if (sample == 0 || sample == count - 1) return sample == 0 ? 0 : total - 1;
    return start(sample) +
           static_cast<int64_t>(std::minstd_rand(sample)() % (start(sample + 1) - start(sample)));
  };
  base::parallel_for(count, [&](int64_t sample) {
    reference.check(position_of(sample));
    if (is_complex_type(result.dtype)) imaginary.check(position_of(sample));
  });
  return count;
}

}  // namespace kukri::cli
