#include "nufft/centred_fft.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>
#include <stdexcept>

namespace feedline::nufft {
namespace {

// Few passes, with the odd radices last: strides that are powers of two crowd a few cache sets.
// There are none if a prime factor is too large.
std::vector<size_t> Radices(size_t size) {
  size_t twos = 0;
  for (; size % 2 == 0; size /= 2) ++twos;
  std::vector<size_t> odd;
  for (size_t factor = 3; factor <= kMaxRadix; factor += 2) {
    for (; size % factor == 0; size /= factor) odd.push_back(factor);
  }
  if (size != 1) return {};
  // Twos that are left over from passes of eight save a pass if threes and fives can take them all.
  if (odd.size() >= twos % 3 && (twos % 3 == 0 || odd[twos % 3 - 1] <= 5)) {
    for (size_t i = 0; i < twos % 3; ++i) odd[i] *= 2;
    twos -= twos % 3;
  }
  std::vector<size_t> radices;
  while (twos > 0) {
    const size_t bits = twos == 4 ? 2 : std::min<size_t>(twos, 3);
    radices.push_back(size_t{1} << bits);
    twos -= bits;
  }
  radices.insert(radices.end(), odd.begin(), odd.end());
  return radices;
}

// The smallest product of 2, 3 and 5 that is at least `least`.
size_t FastSize(size_t least) {
  size_t best = SIZE_MAX;
  for (size_t fives = 1; fives < 2 * least; fives *= 5) {
    for (size_t odd = fives; odd < 2 * least; odd *= 3) {
      size_t size = odd;
      while (size < least) size *= 2;
      best = std::min(best, size);
    }
  }
  return best;
}

// exp(-i pi offset^2 / size)
std::complex<double> Chirp(int64_t offset, int64_t size) {
  return std::polar(1.0, -M_PI * (offset * offset % (2 * size)) / size);
}

}  // namespace

template <typename Real>
CentredFft<Real>::CentredFft(size_t size, bool wanted) {
  if (size < 1 || size > INT32_MAX / 4) throw std::invalid_argument("a size is out of range");
  before_.resize(size);
  std::iota(before_.begin(), before_.end(), 0);
  after_ = after_inverse_ = before_;
  if (!wanted || size == 1) return;
  const std::vector<size_t> radices = Radices(size);
  radices.empty() ? PlanConvolution() : PlanPasses(radices);
}

template <typename Real>
void CentredFft<Real>::PlanPasses(const std::vector<size_t>& radices) {
  // From the last pass to the first: the input at each place, and the place of each frequency.
  std::vector<uint32_t> inputs{0}, places{0};
  for (auto next = radices.rbegin(); next != radices.rend(); ++next) {
    const size_t radix = *next, rest = inputs.size(), length = radix * rest;
    // Between coprime factors, another order of the inputs takes the place of twiddles.
    const bool coprime = std::gcd(radix, rest) == 1;
    passes_.insert(passes_.begin(),
                   {{radix, length, coprime ? nullptr : KeepTwiddles(inputs, radix)},
                    radix > 5 && radix % 2 ? KeepRoots(radix) : nullptr});
    std::vector<uint32_t> all_inputs(length), all_places(length);
    for (size_t i = 0; i < length; ++i) {
      all_inputs[i] = (i / rest * rest + inputs[i % rest] * (coprime ? radix : 1)) % length;
      all_places[i] = i % radix * rest + places[coprime ? i % rest : i / radix];
    }
    inputs.swap(all_inputs);
    places.swap(all_places);
  }
  const size_t size = this->size(), centre = size / 2;
  for (size_t i = 0; i < size; ++i) {
    before_[(inputs[i] + centre) % size] = i;
    after_[(i + centre) % size] = places[i];
    after_inverse_[(size + centre - i) % size] = places[i];
  }
}

// Since 2 n k = n^2 + k^2 - (k - n)^2, the FFT is a product with a chirp, a convolution with its
// conjugate, and the same product again.
template <typename Real>
void CentredFft<Real>::PlanConvolution() {
  const int64_t size = this->size(), centre = size / 2, length = FastSize(2 * size - 1);
  longer_ = std::make_unique<CentredFft>(length, true);
  for (int64_t i = 0; i < size; ++i) {
    const auto factor = Chirp(i - centre, size);
    chirp_.insert(chirp_.end(), {Real(factor.real()), Real(factor.imag())});
    after_inverse_[i] = (size + 2 * centre - i) % size;
  }
  // The conjugate's spectrum is found in double precision, in the first lane.
  const LineKernels<double>& kernels = BaselineLineKernels<double>();
  const CentredFft<double> exact(length, true);
  const size_t step = 2 * kernels.lanes;
  std::vector<double> buffer(length * step);
  for (int64_t lag = 1 - size; lag < size; ++lag) {
    const auto value = std::conj(Chirp(lag, size));
    double* const element = &buffer[exact.before()[length / 2 + lag] * step];
    element[0] = value.real(), element[kernels.lanes] = value.imag();
  }
  exact.Run(kernels, buffer.data(), nullptr);
  for (const size_t place : exact.after()) {
    spectrum_.push_back(buffer[place * step] / length);
    spectrum_.push_back(buffer[place * step + kernels.lanes] / length);
  }
}

template <typename Real>
void CentredFft<Real>::Convolve(const LineKernels<Real>& kernels, Real* buffer, Real* scratch,
                                Prefetch ahead) const {
  const CentredFft& fft = *longer_;
  Real* const inverse = scratch + fft.size() * 2 * kernels.lanes;
  std::fill(scratch, inverse, Real{0});
  kernels.multiply(buffer, before_.data(), chirp_.data(), size(), fft.before().data(), scratch);
  fft.Run(kernels, scratch, nullptr);
  kernels.multiply(scratch, fft.after().data(), spectrum_.data(), fft.size(), fft.before().data(),
                   inverse);
  fft.Run(kernels, inverse, nullptr, ahead);
  kernels.multiply(inverse, fft.after_inverse().data(), chirp_.data(), size(), after_.data(),
                   buffer);
}

template <typename Real>
const Real* CentredFft<Real>::KeepTwiddles(const std::vector<uint32_t>& inputs, size_t radix) {
  std::vector<Real>& table = tables_.emplace_back();
  const double turn = -2 * M_PI / (radix * inputs.size());
  for (const size_t input : inputs) {
    for (size_t q = 1; q < radix; ++q) {
      table.push_back(std::cos(turn * (input * q)));
      table.push_back(std::sin(turn * (input * q)));
    }
  }
  return table.data();
}

template <typename Real>
const Real* CentredFft<Real>::KeepRoots(size_t radix) {
  const size_t half = radix / 2;
  std::vector<Real> cosines(radix), sines(radix);
  for (size_t k = 0; k < radix; ++k) {
    cosines[k] = std::cos(2 * M_PI * k / radix);
    sines[k] = std::sin(2 * M_PI * k / radix);
  }
  std::vector<Real>& table = tables_.emplace_back(2 * half * half);
  for (size_t j = 0; j < half; ++j) {
    for (size_t k = 0; k < half; ++k) {
      table[j * half + k] = cosines[(j + 1) * (k + 1) % radix];
      table[(half + j) * half + k] = sines[(j + 1) * (k + 1) % radix];
    }
  }
  return table.data();
}

template class CentredFft<float>;
template class CentredFft<double>;

}  // namespace feedline::nufft
