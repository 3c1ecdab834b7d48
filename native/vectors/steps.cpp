#include "vectors/steps.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace feedline::vectors {
namespace {

void Require(bool sizes_agree) {
  if (!sizes_agree) throw std::invalid_argument("the vectors' sizes do not agree");
}

// The factor that brings a length down to `limit`.
template <typename Real>
Real Shrinkage(Real squared_length, Real limit) {
  const Real length = std::sqrt(squared_length);
  return length > limit ? limit / length : 1;
}

// One (length, inner) block. The compiler unrolls a known width or run, and 0 stands for any.
template <size_t kWidth, size_t kRun, bool kAdd, typename Real>
void MultiplyBlock(const Taps<Real>& taps, size_t any_run, const Real* __restrict source,
                   Real factor, Real* __restrict target) {
  const size_t width = kWidth ? kWidth : taps.width, run = kRun ? kRun : any_run;
  for (size_t first = 0; first < taps.columns.size(); first += width, target += run) {
    const int32_t* __restrict columns = &taps.columns[first];
    const Real* __restrict weights = &taps.weights[first];
    for (size_t i = 0; i < run; ++i) {
      Real sum = weights[0] * source[columns[0] * run + i];
      for (size_t k = 1; k < width; ++k) sum += weights[k] * source[columns[k] * run + i];
      target[i] = kAdd ? target[i] + factor * sum : factor * sum;
    }
  }
}

template <size_t kRun, bool kAdd, typename Real>
auto BlockFor(size_t width) {
  if (width == 2) return MultiplyBlock<2, kRun, kAdd, Real>;
  return width == 4 ? MultiplyBlock<4, kRun, kAdd, Real> : MultiplyBlock<0, kRun, kAdd, Real>;
}

template <bool kAdd, typename Real>
auto BlockFor(size_t width, size_t run) {
  return run == 2 ? BlockFor<2, kAdd, Real>(width) : BlockFor<0, kAdd, Real>(width);
}

template <size_t kParts, typename Real>
void ClipParts(size_t reals, Real limit, Real* __restrict a, Real* __restrict b = nullptr,
               Real* __restrict c = nullptr) {
  for (size_t i = 0; i < reals; i += 2) {
    Real total = a[i] * a[i] + a[i + 1] * a[i + 1];
    if constexpr (kParts > 1) total += b[i] * b[i] + b[i + 1] * b[i + 1];
    if constexpr (kParts > 2) total += c[i] * c[i] + c[i + 1] * c[i + 1];
    const Real factor = Shrinkage(total, limit);
    a[i] *= factor, a[i + 1] *= factor;
    if constexpr (kParts > 1) b[i] *= factor, b[i + 1] *= factor;
    if constexpr (kParts > 2) c[i] *= factor, c[i + 1] *= factor;
  }
}

template <bool kAbsolute, typename Real>
void AscendCoil(size_t samples, Real* __restrict dual, const Real* predicted, const Real* measured,
                const Real* steps, const Real* limits) {
  for (size_t i = 0; i < samples; ++i) {
    const Real re = dual[2 * i] + (predicted[2 * i] - measured[2 * i]) * steps[i];
    const Real im = dual[2 * i + 1] + (predicted[2 * i + 1] - measured[2 * i + 1]) * steps[i];
    const Real factor = kAbsolute ? Shrinkage(re * re + im * im, limits[i]) : limits[i];
    dual[2 * i] = re * factor;
    dual[2 * i + 1] = im * factor;
  }
}

}  // namespace

template <typename Real>
void Steps<Real>::Add(Span<Real> target, Span<const Real> source, Span<const Real> factors) {
  Require(target.size() == source.size() && !factors.empty() &&
          target.size() % factors.size() == 0);
  const size_t length = target.size() / factors.size();
  for (size_t row = 0; row < factors.size(); ++row) {
    const Real factor = factors[row];
    for (size_t i = row * length; i < (row + 1) * length; ++i) target[i] += source[i] * factor;
  }
}

template <typename Real>
void Steps<Real>::AlongAxis(const Taps<Real>& taps, size_t inner, Span<const Real> source,
                            Real factor, Span<Real> target, bool add) {
  Require(taps.width > 0 && taps.columns.size() % taps.width == 0 &&
          taps.weights.size() == taps.columns.size());
  Require(inner > 0 && taps.length > 0 && inner <= source.size() / 2 / taps.length);
  Require(std::all_of(taps.columns.begin(), taps.columns.end(),
                      [&](int32_t column) { return static_cast<size_t>(column) < taps.length; }));
  const size_t run = 2 * inner, from = taps.length * run, outer = source.size() / from;
  const size_t to = taps.columns.size() / taps.width * run;
  Require(source.size() == outer * from && target.size() == outer * to);
  const auto multiply =
      add ? BlockFor<true, Real>(taps.width, run) : BlockFor<false, Real>(taps.width, run);
  for (size_t block = 0; block < outer; ++block) {
    multiply(taps, run, source.data() + block * from, factor, target.data() + block * to);
  }
}

template <typename Real>
void Steps<Real>::Clip(const std::vector<Span<Real>>& parts, Real limit) {
  Require(1 <= parts.size() && parts.size() <= 3);
  const size_t reals = parts[0].size();
  for (const auto& part : parts) Require(part.size() == reals && reals % 2 == 0);
  if (parts.size() == 1) return ClipParts<1>(reals, limit, parts[0].data());
  if (parts.size() == 2) return ClipParts<2>(reals, limit, parts[0].data(), parts[1].data());
  ClipParts<3>(reals, limit, parts[0].data(), parts[1].data(), parts[2].data());
}

template <typename Real>
void Steps<Real>::AscendData(Span<Real> dual, Span<const Real> predicted, Span<const Real> measured,
                             Span<const Real> steps, Span<const Real> limits, bool absolute) {
  Require(predicted.size() == dual.size() && measured.size() == dual.size());
  Require(!steps.empty() && limits.size() == steps.size() && dual.size() % (2 * steps.size()) == 0);
  const auto ascend = absolute ? AscendCoil<true, Real> : AscendCoil<false, Real>;
  for (size_t at = 0; at < dual.size(); at += 2 * steps.size()) {
    ascend(steps.size(), &dual[at], &predicted[at], &measured[at], steps.data(), limits.data());
  }
}

template struct Steps<float>;
template struct Steps<double>;

}  // namespace feedline::vectors
