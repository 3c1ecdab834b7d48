// The steps that Python has chosen for one image; see feedline/augment/_steps.py.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::augment {

// The comments list each step's values.
enum class Kind {
  kNothing,
  // These give each level of a channel a new one, so neighbours can share a table.
  kBrightness,    // factor
  kContrast,      // factor
  kInvert,        //
  kPosterize,     // bits
  kSolarize,      // threshold, a level
  kSolarizeAdd,   // the levels to add; the threshold below which they are added
  kEqualize,      //
  kAutoContrast,  //
  // These mix the channels of a pixel.
  kSaturation,  // factor
  kHue,         // shift, in turns
  kGrayscale,   //
  // These read neighbouring pixels.
  kSharpness,  // factor
  kBlur,       // sigma
  // a to f, by which the result's (x, y) is read at (a x + b y + c, d x + e y + f); the
  // `Resampling`; the result's height and width. A pixel's centre is at (0.5, 0.5).
  kWarp,
  // This comes last, and acts on the output.
  kErase,  // top, left, height, width; an `Erasure`; the seed of its noise
  // Python carries this one out between two native calls.
  kCall,
};

enum class Resampling { kNearest, kBilinear, kBicubic };
enum class Erasure { kFill, kNoise, kNoisePerChannel };

// A step's row of the table has the kind, nine values, and then a fill for each channel.
constexpr size_t kStepFields = 10;

class Step {
 public:
  explicit Step(const double* row) : row_(row) {}
  Kind kind() const { return static_cast<Kind>(static_cast<int>(row_[0])); }
  double operator[](size_t value) const { return row_[1 + value]; }
  double fill(size_t channel) const { return row_[kStepFields + channel]; }

 private:
  const double* row_;
};

inline bool IsTone(Kind kind) { return Kind::kBrightness <= kind && kind <= Kind::kAutoContrast; }

}  // namespace feedline::augment
