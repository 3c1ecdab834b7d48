#include "augment/gaussian.h"

#include <algorithm>
#include <cmath>

#include "image/dispatch.h"

namespace feedline::augment {
namespace {

constexpr double kPi = 3.14159265358979323846;
// Beyond this many standard deviations, a Gaussian is too small to show in single precision.
constexpr double kReach = 6;

double Gaussian(double deviations) { return std::exp(-0.5 * deviations * deviations); }

}  // namespace

std::vector<double> GaussianWeights(double sigma, double neglected) {
  std::vector<double> weights{1};
  double total = 1;
  for (int64_t distance = 1; distance <= kReach * sigma; ++distance) {
    weights.push_back(Gaussian(distance / sigma));
    total += 2 * weights.back();
  }
  double kept = total;
  while (weights.size() > 1 && total - kept + 2 * weights.back() < neglected * total) {
    kept -= 2 * weights.back();
    weights.pop_back();
  }
  for (double& weight : weights) weight /= kept;
  return weights;
}

// A mirrored line is a sum of cosines, and a blur multiplies each by a gain. A wide blur leaves few
// of them, so summing those is less work than a convolution.
LineBlur::LineBlur(double sigma, int64_t length) : length_(length) {
  if (length == 1) sigma = 0;
  // The gains are a Gaussian too, provided that sigma spans a few pixels.
  if (sigma < 4 || 2 * sigma * sigma < length) {
    weights_ = GaussianWeights(sigma, 1e-8);
    return;
  }
  const double frequency = kPi / (length - 1);
  gains_.push_back(1.0 / (length - 1));
  for (int64_t wave = 1; wave * frequency * sigma <= kReach; ++wave) {
    gains_.push_back(2 * Gaussian(wave * frequency * sigma) / (length - 1));
  }
  cosines_.resize(2 * (length - 1));
  for (size_t i = 0; i < cosines_.size(); ++i) cosines_[i] = std::cos(frequency * i);
}

void LineBlur::Run(const Values* in, Values* out) const {
  if (weights_.empty()) return SumCosines(in, out);
  Convolve(in, out);
}

void LineBlur::Convolve(const Values* in, Values* out) const {
  image::Vectorized([&]() FEEDLINE_INLINE {
    const int64_t taps = weights_.size();
    for (int64_t place = 0; place < length_; ++place) {
      Values sum;
      for (int k = 0; k < kLines; ++k) sum.of[k] = weights_[0] * in[place].of[k];
      for (int64_t tap = 1; tap < taps; ++tap) {
        const Values& before = in[Mirrored(place - tap, length_)];
        const Values& after = in[Mirrored(place + tap, length_)];
        for (int k = 0; k < kLines; ++k) sum.of[k] += weights_[tap] * (before.of[k] + after.of[k]);
      }
      out[place] = sum;
    }
  });
}

void LineBlur::SumCosines(const Values* in, Values* out) const {
  image::Vectorized([&]() FEEDLINE_INLINE {
    std::fill_n(out, length_, Values{});
    const size_t period = cosines_.size();
    for (size_t wave = 0; wave < gains_.size(); ++wave) {
      const auto next = [=](size_t at) { return at + wave - (at + wave < period ? 0 : period); };
      Values amount{};
      for (int64_t place = 0, at = 0; place < length_; ++place, at = next(at)) {
        // The end pixels come once in a period, and all others twice.
        const double share = place == 0 || place == length_ - 1 ? 0.5 : 1;
        const double weight = share * gains_[wave] * cosines_[at];
        for (int k = 0; k < kLines; ++k) amount.of[k] += weight * in[place].of[k];
      }
      for (int64_t place = 0, at = 0; place < length_; ++place, at = next(at)) {
        const double cosine = cosines_[at];
        for (int k = 0; k < kLines; ++k) out[place].of[k] += cosine * amount.of[k];
      }
    }
    // The waves that were left out could take a value just past the range of its line.
    for (int k = 0; k < kLines; ++k) {
      double lowest = in[0].of[k], highest = lowest;
      for (int64_t place = 1; place < length_; ++place) {
        lowest = std::min(lowest, in[place].of[k]);
        highest = std::max(highest, in[place].of[k]);
      }
      for (int64_t place = 0; place < length_; ++place) {
        out[place].of[k] = std::min(std::max(out[place].of[k], lowest), highest);
      }
    }
  });
}

}  // namespace feedline::augment
