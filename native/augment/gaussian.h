// The parts of a Gaussian blur that do not depend on the type of the picture.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <vector>

namespace feedline::augment {

// Where a place outside a line is read from. The line is mirrored about its end pixels.
inline int64_t Mirrored(int64_t place, int64_t length) {
  if (0 <= place && place < length) return place;
  if (length == 1) return 0;
  const int64_t period = 2 * (length - 1);
  place = std::abs(place);
  if (place >= period) place %= period;
  return place < length ? place : period - place;
}

// The weights from the centre outward. They end where those left out add up to less than
// `neglected`, and with their mirror image they add up to 1.
std::vector<double> GaussianWeights(double sigma, double neglected);

// Blurs lines of one length in double precision, for any sigma.
class LineBlur {
 public:
  // This many lines lie side by side, so that the loops run on vectors.
  static constexpr int kLines = 16;
  struct Values {
    double of[kLines];
  };

  LineBlur(double sigma, int64_t length);

  // `in` and `out` have one entry for each place along the lines.
  void Run(const Values* in, Values* out) const;

 private:
  void Convolve(const Values* in, Values* out) const;
  void SumCosines(const Values* in, Values* out) const;

  int64_t length_;
  std::vector<double> weights_;
  std::vector<double> gains_, cosines_;  // These are used if there are no weights.
};

}  // namespace feedline::augment
