// The horizontal bilinear pass over 8-bit pixels, eight values to a vector. It gives the same bits
// as LerpAcross.
#pragma once

#include "image/taps.h"

namespace feedline::image {

class ByteLerp {
 public:
  // False if this processor has no kernel, or if the pixels of an output lie too far apart.
  bool Prepare(const Taps& taps, size_t channels);
  // `row` has kRowSlack, and `out` has kLineSlack.
  void Across(const uint8_t* row, float* out) const;

 private:
  // Eight values. Each four of them come from 16 bytes of the row.
  struct alignas(32) Group {
    uint32_t picks[8];  // a shuffle that gives the left and the right byte as two words
    float shares[8];
  };

  std::vector<Group> groups_;
  std::vector<size_t> starts_;  // of the 16 bytes, two for each group
};

}  // namespace feedline::image
