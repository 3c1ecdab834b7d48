#pragma once

#include <vector>

#include "nufft/grid.h"
#include "nufft/points.h"

namespace feedline::nufft {

// A NUFFT. It is never changed once made: each call brings its own memory.
template <typename Real>
class Plan {
 public:
  // See Points for the arguments.
  Plan(Span<const double> om, Span<const AxisSpec> axes, Span<uint8_t> storage,
       Span<uint8_t> scratch, size_t threads);

  size_t WorkspaceBytes(size_t coils, size_t threads) const;
  // `samples` is [coils][points].
  void Forward(const Images<const Real>& images, Span<Real> samples, Span<uint8_t> memory,
               size_t threads) const;
  void Adjoint(Span<const Real> samples, const Images<Real>& images, Span<uint8_t> memory,
               size_t threads) const;

 private:
  using Group = nufft::Group<Real>;
  struct Space : Workspace<Real> {
    Real* staged;  // the samples as cells, in the caller's order
    std::vector<Real*> waste, patches;
    std::vector<double*> totals;
  };
  class Sweep;

  Space Reserve(const std::vector<Group>& groups, size_t threads, Arena& arena) const;
  size_t PatchPitch(const Group& group) const;
  size_t PatchReals(const Group& group) const;
  std::vector<size_t> Bands(size_t threads, size_t lag) const;
  void Restack(typename Kernels<Real>::Restack copy, const Group& group, Real* samples,
               const Space& space, Team& team) const;

  Grid<Real> grid_;
  Points<Real> points_;
};

}  // namespace feedline::nufft
