// The loops in an iteration of the MRI solvers. `Space`, in Python, says what each is for.
//
// Complex numbers are pairs of Reals. Each function throws std::invalid_argument if the sizes of
// its arguments do not agree.
#pragma once

#include <vector>

#include "common/span.h"

namespace feedline::vectors {

// A sparse matrix of `length` columns, with `width` entries in each row.
template <typename Real>
struct Taps {
  Span<const int32_t> columns;
  Span<const Real> weights;
  size_t width, length;
};

template <typename Real>
struct Steps {
  // target += factors[row] * source, where both have a row for each factor.
  static void Add(Span<Real> target, Span<const Real> source, Span<const Real> factors);

  // Reads `source` as (outer, taps.length, inner), and multiplies its middle axis by `taps`.
  // `factor` times the result replaces `target`, or is added to it.
  static void AlongAxis(const Taps<Real>& taps, size_t inner, Span<const Real> source, Real factor,
                        Span<Real> target, bool add);

  // Shortens each entry to `limit`, where its length is taken over all of the 1 to 3 `parts`.
  static void Clip(const std::vector<Span<Real>>& parts, Real limit);

  // dual += steps * (predicted - measured), and then it is clipped to `limits` if `absolute`, or
  // else multiplied by them. Steps and limits repeat for each coil.
  static void AscendData(Span<Real> dual, Span<const Real> predicted, Span<const Real> measured,
                         Span<const Real> steps, Span<const Real> limits, bool absolute);
};

}  // namespace feedline::vectors
