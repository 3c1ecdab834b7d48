// The padded FFT between images and the oversampled grid, which never exists as a whole.
//
// The first stage transforms the images' last axis, giving the half-way array
// [slab][image row][image column][coil]. The second finishes a few slabs at a time, just before
// they are used, while they fit the cache.
#pragma once

#include <vector>

#include "common/simd.h"
#include "nufft/arena.h"
#include "nufft/axis.h"
#include "nufft/images.h"
#include "nufft/points.h"
#include "nufft/team.h"

namespace feedline::nufft {

// Coils that go through together, and the kernels and strides that follow from their number.
template <typename Real>
struct Group {
  const Kernels<Real>* kernels;
  size_t first, coils;
  size_t order, cell;  // a cell has room for 2^order coils, which is `cell` Reals
  size_t lines;        // that one FFT takes
  size_t strip_order;  // of those lines' cells together, where they lie side by side
  size_t batch;        // slabs that are finished together
  size_t halfway_pitch, row_pitch, slab_pitch;
};

template <typename Real>
struct Workspace {
  struct Worker {
    Real* fft;
    Real* lines;  // of the image, one for each lane
    Real* slabs;
  };
  Real* halfway;
  std::vector<Worker> workers;
};

template <typename Real>
class Grid {
 public:
  using Group = nufft::Group<Real>;

  explicit Grid(Span<const AxisSpec> axes);

  const Axis<Real>& axis(size_t name) const { return axes_[name]; }
  size_t pixels() const { return image_lines_ * axes_[kSlab].pixels(); }

  std::vector<Group> Groups(size_t coils) const;
  // Slabs that a worker holds at once: a kernel's width, and the rest of a batch.
  size_t SlabsHeld(const Group& group) const { return axes_[kSlab].width() - 1 + group.batch; }
  Workspace<Real> Reserve(const std::vector<Group>& groups, size_t workers, Arena& arena) const;

  // The first stage, and its adjoint.
  void FromImages(const Images<const Real>& images, const Group& group,
                  const Workspace<Real>& space, Team& team) const;
  void ToImages(const Images<Real>& images, const Group& group, const Workspace<Real>& space,
                Team& team) const;

  // The second stage, and its adjoint, for at most a batch of slabs from `first` on (modulo their
  // number). Collapsing spoils `slabs`.
  void ExpandSlabs(const Group& group, const Workspace<Real>& space, size_t worker, size_t first,
                   size_t count, Real* const* slabs) const;
  void CollapseSlabs(const Group& group, const Workspace<Real>& space, size_t worker, size_t first,
                     size_t count, Real* const* slabs) const;

 private:
  template <typename Visit>
  void EachStrip(const Group& group, const Workspace<Real>& space, Team& team, Visit visit) const;
  template <typename Start>
  Lines<Real> Bundle(const Group& group, size_t first, size_t end, size_t stride,
                     Start start) const;
  Real* Halfway(const Group& group, const Workspace<Real>& space, size_t slab) const {
    return space.halfway + slab % axes_[kSlab].cells() * group.halfway_pitch;
  }
  Prefetch LinesAhead(const Group& group, const Workspace<Real>& space, size_t slab,
                      size_t line) const;
  Prefetch StripAhead(const Group& group, const Real* strip) const;
  Real LineScale(size_t line) const;

  Simd level_;
  size_t ndim_;
  Axis<Real> axes_[3];
  size_t image_lines_, line_pitch_;
};

}  // namespace feedline::nufft
