#include "nufft/axis.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace feedline::nufft {
namespace {

// Few passes, with the odd radices last: strides that are powers of two crowd a few cache sets.
std::vector<size_t> Radices(size_t length) {
  size_t twos = 0, threes = 0, fives = 0;
  for (; length % 2 == 0; length /= 2) ++twos;
  for (; length % 3 == 0; length /= 3) ++threes;
  for (; length % 5 == 0; length /= 5) ++fives;
  if (length != 1) throw std::invalid_argument("a grid's size must be a product of 2, 3 and 5");
  const size_t sixes = threes >= twos % 3 ? twos % 3 : 0;
  twos -= sixes;
  std::vector<size_t> radices;
  while (twos > 0) {
    const size_t bits = twos == 4 ? 2 : std::min<size_t>(twos, 3);
    radices.push_back(size_t{1} << bits);
    twos -= bits;
  }
  radices.insert(radices.end(), threes - sixes, 3);
  radices.insert(radices.end(), sixes, 6);
  radices.insert(radices.end(), fives, 5);
  return radices;
}

template <typename Real>
Halves<Real> HalvesOf(const Lines<Real>& lines, size_t order, size_t lanes) {
  return {lines.start[0], size_t{1} << order == lanes ? lines.start[0] + lanes : lines.start[1],
          lines.stride};
}

}  // namespace

template <typename Real>
Axis<Real>::Axis(const AxisSpec& spec)
    : pixels_(spec.pixels), cells_(spec.cells), width_(spec.width) {
  if (pixels_ < 1 || width_ > kMaxTaps || BaselineKernels<Real>().spread[0][width_] == nullptr ||
      cells_ < pixels_ || cells_ < width_ || cells_ > INT32_MAX ||
      (!spec.coefficients.empty() && spec.coefficients.size() != (width_ + 1) * width_) ||
      (!spec.apodisation.empty() && spec.apodisation.size() != pixels_)) {
    throw std::invalid_argument("an axis's sizes do not agree");
  }
  coefficients_.resize((width_ + 1) * kMaxTaps);
  coefficients_[width_ * kMaxTaps] = 1;
  for (size_t i = 0; i < spec.coefficients.size(); ++i) {
    coefficients_[i / width_ * kMaxTaps + i % width_] = spec.coefficients[i];
  }
  apodisation_.resize(2 * pixels_, 1);
  for (size_t i = 0; i < 2 * spec.apodisation.size(); ++i) {
    apodisation_[i] = spec.apodisation[i / 2];
  }
  PlanFft();
  if (passes_.size() > 1) PlanEnds();
}

template <typename Real>
void Axis<Real>::PlanFft() {
  // The passes point into it, so it must not grow. Each has under half as many as the one before.
  twiddles_.reserve(4 * cells_);
  cell_places_.reserve(padded_cells());
  cell_places_.push_back(0);
  size_t length = cells_;
  for (const size_t radix : Radices(cells_)) {
    passes_.push_back({radix, length, twiddles_.data() + twiddles_.size()});
    const double turn = -2 * M_PI / length;
    length /= radix;
    for (size_t j = 0; j < length; ++j) {
      for (size_t q = 1; q < radix; ++q) {
        twiddles_.push_back(std::cos(turn * (j * q)));
        twiddles_.push_back(std::sin(turn * (j * q)));
      }
    }
    const size_t known = cell_places_.size();
    for (size_t q = 1; q < radix; ++q) {
      for (size_t k = 0; k < known; ++k) cell_places_.push_back(cell_places_[k] + q * length);
    }
  }
  for (size_t k = 0; k + 1 < width_; ++k) cell_places_.push_back(cell_places_[k]);
  // The inverse FFT is the forward one, read at the opposite frequency.
  pixel_places_.resize(pixels_);
  for (size_t n = 0; n < pixels_; ++n) {
    pixel_places_[n] = cell_places_[(cells_ + pixels_ / 2 - n) % cells_];
  }
}

template <typename Real>
void Axis<Real>::PlanEnds() {
  const size_t centre = pixels_ / 2;
  const auto pixel = [&](size_t n) -> uint32_t {
    n -= n < cells_ ? 0 : cells_;
    return n < pixels_ ? n : kNoCell;
  };
  const auto list = [&](size_t radix, auto place) {
    std::vector<uint32_t> places(cells_);
    for (size_t j = 0, count = cells_ / radix; j < count; ++j) {
      for (size_t q = 0; q < radix; ++q) places[j * radix + q] = place(j + q * count);
    }
    return places;
  };
  const size_t first = passes_.front().radix, last = passes_.back().radix;
  const auto same = [](size_t k) { return k; };
  expanding_ = {list(first, [&](size_t k) { return pixel(k + centre); }), list(last, same)};
  collapsing_ = {list(first, same),
                 list(last, [&](size_t k) { return pixel(cells_ + centre - k); })};
}

template <typename Real>
void Axis<Real>::Expand(const Kernels<Real>& kernels, const Lines<Real>& from, size_t from_order,
                        const Lines<Real>& to, size_t to_order, size_t count, Real* buffer,
                        Prefetch ahead) const {
  const bool first = HasHalves(kernels, from_order), last = HasHalves(kernels, to_order);
  const size_t lanes = kernels.lanes, step = 2 * lanes, centre = pixels_ / 2;
  if (first) {
    kernels.first_pass(passes_[0], HalvesOf(from, from_order, lanes), expanding_.first.data(),
                       buffer, ahead);
  } else {
    kernels.load[from_order](from, 0, centre, buffer + (cells_ - centre) * step);
    kernels.load[from_order](from, centre, pixels_ - centre, buffer);
    std::fill_n(buffer + (pixels_ - centre) * step, (cells_ - pixels_) * step, Real{0});
  }
  kernels.fft(passes_.data() + first, passes_.size() - first - last, buffer, cells_, ahead);
  if (!last) return kernels.store[to_order](buffer, cell_places_.data(), count, to);
  const Halves<Real> halves = HalvesOf(to, to_order, lanes);
  kernels.last_pass(passes_.back().radix, buffer, cell_places_.data(), cells_,
                    expanding_.last.data(), halves, ahead);
  for (size_t at = 0; at < (count - cells_) * to.stride; at += to.stride) {
    // In pieces of a known size, which take no call.
    for (size_t i = at; i < at + lanes; i += 16 / sizeof(Real)) {
      for (Real* half : {halves.low, halves.high})
        std::memcpy(half + i + cells_ * to.stride, half + i, 16);
    }
  }
}

template <typename Real>
void Axis<Real>::Collapse(const Kernels<Real>& kernels, const Lines<Real>& from, size_t from_order,
                          const Lines<Real>& to, size_t to_order, Real* buffer,
                          Prefetch ahead) const {
  const bool first = HasHalves(kernels, from_order), last = HasHalves(kernels, to_order);
  if (first) {
    kernels.first_pass(passes_[0], HalvesOf(from, from_order, kernels.lanes),
                       collapsing_.first.data(), buffer, ahead);
  } else {
    kernels.load[from_order](from, 0, cells_, buffer);
  }
  kernels.fft(passes_.data() + first, passes_.size() - first - last, buffer, cells_, ahead);
  if (!last) return kernels.store[to_order](buffer, pixel_places_.data(), pixels_, to);
  kernels.last_pass(passes_.back().radix, buffer, cell_places_.data(), cells_,
                    collapsing_.last.data(), HalvesOf(to, to_order, kernels.lanes), ahead);
}

template class Axis<float>;
template class Axis<double>;

}  // namespace feedline::nufft
