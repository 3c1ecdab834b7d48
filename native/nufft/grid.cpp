#include "nufft/grid.h"

#include <algorithm>
#include <stdexcept>

namespace feedline::nufft {
namespace {

constexpr size_t kCacheLine = 64;

// An odd number of cache lines, so that walking across rows uses every set of the cache.
template <typename Real>
size_t OddPitch(size_t reals) {
  constexpr size_t kLine = kCacheLine / sizeof(Real);
  return ((reals + kLine - 1) / kLine | 1) * kLine;
}

AxisSpec Named(Span<const AxisSpec> axes, size_t name) {
  if (axes.empty() || axes.size() > 3) throw std::invalid_argument("a grid has 1 to 3 axes");
  return name + axes.size() < 3 ? AxisSpec{} : axes[name + axes.size() - 3];
}

// With less than a vector in a cell, AVX-512 would spend its gain on shuffles.
template <typename Real>
const Kernels<Real>& KernelsFor([[maybe_unused]] Simd level, [[maybe_unused]] size_t coils) {
#if defined(__x86_64__)
  if (level == Simd::kAvx512 && 2 * coils * sizeof(Real) >= 64) return Avx512Kernels<Real>();
  if (level != Simd::kBaseline) return Avx2Kernels<Real>();
#endif
  return BaselineKernels<Real>();
}

size_t RoundUp(size_t count, size_t step) { return (count + step - 1) / step * step; }

}  // namespace

template <typename Real>
Grid<Real>::Grid(Span<const AxisSpec> axes)
    : level_(ActiveSimd()),
      ndim_(axes.size()),
      axes_{Axis<Real>(Named(axes, kRow)), Axis<Real>(Named(axes, kColumn)),
            Axis<Real>(Named(axes, kSlab))},
      image_lines_(axes_[kRow].pixels() * axes_[kColumn].pixels()),
      line_pitch_(OddPitch<Real>(2 * axes_[kSlab].pixels())) {}

template <typename Real>
auto Grid<Real>::Groups(size_t coils) const -> std::vector<Group> {
  const size_t most = KernelsFor<Real>(level_, 1).lanes;
  std::vector<Group> groups;
  for (size_t first = 0; first < coils; first += groups.back().coils) {
    Group group{};
    // One empty place in a cell costs less than another group; more do not.
    const size_t left = coils - first;
    while (size_t{2} << group.order <= std::min(most, left + (left > 2))) ++group.order;
    group.kernels = &KernelsFor<Real>(level_, size_t{1} << group.order);
    const size_t lanes = group.kernels->lanes;
    while (size_t{1} << group.strip_order < lanes) ++group.strip_order;
    group.first = first;
    group.coils = std::min(left, size_t{1} << group.order);
    group.cell = size_t{2} << group.order;
    group.lines = lanes >> group.order;
    group.batch = ndim_ == 2 ? group.lines : 1;
    group.halfway_pitch = OddPitch<Real>(RoundUp(image_lines_ * group.cell, 2 * lanes));
    // The last point's run of vectors may end a vector past its last tap.
    const size_t row =
        axes_[kColumn].padded_cells() * group.cell + (group.cell < lanes ? lanes : 0);
    group.row_pitch = OddPitch<Real>(RoundUp(row, 2 * lanes));
    group.slab_pitch = OddPitch<Real>(axes_[kRow].padded_cells() * group.row_pitch);
    groups.push_back(group);
  }
  return groups;
}

template <typename Real>
Workspace<Real> Grid<Real>::Reserve(const std::vector<Group>& groups, size_t workers,
                                    Arena& arena) const {
  if (workers == 0) throw std::invalid_argument("there must be a thread");
  size_t halfway = 0, slabs = 0, lanes = 0, longest = 0;
  for (const Group& group : groups) {
    halfway = std::max(halfway, axes_[kSlab].cells() * group.halfway_pitch);
    slabs = std::max(slabs, SlabsHeld(group) * group.slab_pitch);
    lanes = std::max(lanes, group.kernels->lanes);
  }
  for (const Axis<Real>& axis : axes_) longest = std::max(longest, axis.cells());
  Workspace<Real> space{arena.Take<Real>(halfway), {}};
  for (size_t i = 0; i < workers; ++i) {
    space.workers.push_back({arena.Take<Real>(longest * 2 * lanes),
                             arena.Take<Real>(line_pitch_ * lanes), arena.Take<Real>(slabs)});
  }
  return space;
}

template <typename Real>
Real Grid<Real>::LineScale(size_t line) const {
  const size_t columns = axes_[kColumn].pixels();
  return axes_[kRow].apodisation()[line / columns * 2] *
         axes_[kColumn].apodisation()[line % columns * 2];
}

// A strip is as many image lines as fill the lanes, and one element wide in the half-way array.
// Calls visit(first line, image lines, half-way lines, FFT buffer, the strip as a Prefetch).
template <typename Real>
template <typename Visit>
void Grid<Real>::EachStrip(const Group& group, const Workspace<Real>& space, Team& team,
                           Visit visit) const {
  const size_t strips = (image_lines_ + group.lines - 1) / group.lines;
  const size_t shares = std::min(strips, 8 * space.workers.size());
  team.Run(shares, [&](size_t share, size_t worker) {
    Lines<Real> lines{{}, 2};
    for (size_t lane = 0; lane < group.kernels->lanes; ++lane) {
      lines.start[lane] = space.workers[worker].lines + lane * line_pitch_;
    }
    for (size_t strip = strips * share / shares; strip < strips * (share + 1) / shares; ++strip) {
      const Lines<Real> halfway{{space.halfway + strip * 2 * group.kernels->lanes},
                                group.halfway_pitch};
      const Prefetch column{reinterpret_cast<const char*>(halfway.start[0]),
                            group.halfway_pitch * sizeof(Real), axes_[kSlab].cells()};
      visit(strip * group.lines, lines, halfway, space.workers[worker].fft, column);
    }
  });
}

template <typename Real>
void Grid<Real>::FromImages(const Images<const Real>& images, const Group& group,
                            const Workspace<Real>& space, Team& team) const {
  const Axis<Real>& axis = axes_[kSlab];
  const bool mapped = !images.maps.empty();
  EachStrip(
      group, space, team, [&](size_t first, auto& lines, auto& halfway, Real* fft, auto ahead) {
        for (size_t lane = 0; lane < group.kernels->lanes; ++lane) {
          // A place to spare takes a copy of the last coil.
          const size_t line = first + (lane >> group.order),
                       coil = std::min(lane % (group.cell / 2), group.coils - 1);
          if (line >= image_lines_) {
            std::fill_n(lines.start[lane], 2 * axis.pixels(), Real{0});
            continue;
          }
          const size_t at = 2 * line * axis.pixels(),
                       own = at + 2 * (group.first + coil) * pixels();
          group.kernels->shade(&images.pixels[mapped ? at : own],
                               mapped ? &images.maps[own] : nullptr, axis.apodisation(),
                               LineScale(line), axis.pixels(), lines.start[lane]);
        }
        axis.Expand(*group.kernels, lines, 0, halfway, group.strip_order, axis.cells(), fft, ahead);
      });
}

template <typename Real>
void Grid<Real>::ToImages(const Images<Real>& images, const Group& group,
                          const Workspace<Real>& space, Team& team) const {
  const Axis<Real>& axis = axes_[kSlab];
  const bool mapped = !images.maps.empty();
  EachStrip(group, space, team,
            [&](size_t first, auto& lines, auto& halfway, Real* fft, auto ahead) {
              ahead.next += 2 * group.kernels->lanes * sizeof(Real);
              axis.Collapse(*group.kernels, halfway, group.strip_order, lines, 0, fft, ahead);
              for (size_t lane = 0; lane < group.kernels->lanes; ++lane) {
                const size_t line = first + (lane >> group.order), coil = lane % (group.cell / 2);
                if (line >= image_lines_ || coil >= group.coils) continue;
                const size_t at = 2 * line * axis.pixels(),
                             own = at + 2 * (group.first + coil) * pixels();
                group.kernels->unshade(lines.start[lane], mapped ? &images.maps[own] : nullptr,
                                       axis.apodisation(), LineScale(line), axis.pixels(),
                                       mapped && group.first + coil > 0,
                                       &images.pixels[mapped ? at : own]);
              }
            });
}

// Lines from `first` on, enough for one FFT. Lanes to spare repeat the last line, to no effect.
template <typename Real>
template <typename Start>
Lines<Real> Grid<Real>::Bundle(const Group& group, size_t first, size_t end, size_t stride,
                               Start start) const {
  Lines<Real> lines{{}, stride};
  for (size_t i = 0; i < group.lines; ++i) lines.start[i] = start(std::min(first + i, end - 1));
  return lines;
}

// As much of the half-way array as one FFT of the second stage takes, from a slab's `line` on.
template <typename Real>
Prefetch Grid<Real>::LinesAhead(const Group& group, const Workspace<Real>& space, size_t slab,
                                size_t line) const {
  const size_t height = axes_[kRow].pixels(), cells = axes_[kSlab].cells();
  const size_t reals = axes_[kColumn].pixels() * group.cell;
  slab += line / height, line %= height;
  const size_t count = ndim_ == 2
                           ? std::min(group.lines, cells - slab % cells) * group.halfway_pitch
                           : std::min(group.lines, height - line) * reals;
  const size_t step = std::max(kCacheLine, 2 * group.kernels->lanes * sizeof(Real));
  return {reinterpret_cast<const char*>(Halfway(group, space, slab) + line * reals), step,
          count * sizeof(Real) / step};
}

// The strip of a slab's rows after the one at `strip`. A slab is larger than the second-level
// cache.
template <typename Real>
Prefetch Grid<Real>::StripAhead(const Group& group, const Real* strip) const {
  return {reinterpret_cast<const char*>(strip + 2 * group.kernels->lanes),
          group.row_pitch * sizeof(Real), axes_[kRow].padded_cells()};
}

template <typename Real>
void Grid<Real>::ExpandSlabs(const Group& group, const Workspace<Real>& space, size_t worker,
                             size_t first, size_t count, Real* const* slabs) const {
  const Axis<Real>&rows = axes_[kRow], &columns = axes_[kColumn];
  if (ndim_ == 1) {
    std::copy_n(Halfway(group, space, first), group.cell, slabs[0]);
    return;
  }
  Real* const fft = space.workers[worker].fft;
  const size_t height = rows.pixels(), lines = count * height, cell = group.cell;
  for (size_t line = 0; line < lines; line += group.lines) {
    const auto from = Bundle(group, line, lines, cell, [&](size_t i) {
      return Halfway(group, space, first + i / height) + i % height * columns.pixels() * cell;
    });
    const auto to = Bundle(group, line, lines, cell, [&](size_t i) {
      return slabs[i / height] + i % height * group.row_pitch;
    });
    columns.Expand(*group.kernels, from, group.order, to, group.order, columns.padded_cells(), fft,
                   LinesAhead(group, space, first, line + group.lines));
  }
  if (ndim_ == 2) return;
  // Neighbouring columns fill the lanes as they lie, and the pitch has room for the last few.
  for (size_t at = 0; at < columns.padded_cells() * cell; at += 2 * group.kernels->lanes) {
    const Lines<Real> strip{{slabs[0] + at}, group.row_pitch};
    rows.Expand(*group.kernels, strip, group.strip_order, strip, group.strip_order,
                rows.padded_cells(), fft, StripAhead(group, strip.start[0]));
  }
}

template <typename Real>
void Grid<Real>::CollapseSlabs(const Group& group, const Workspace<Real>& space, size_t worker,
                               size_t first, size_t count, Real* const* slabs) const {
  const Axis<Real>&rows = axes_[kRow], &columns = axes_[kColumn];
  Real* const fft = space.workers[worker].fft;
  const size_t height = rows.pixels(), lines = count * height, cell = group.cell;
  if (ndim_ == 3) {
    group.kernels->add(slabs[0] + rows.cells() * group.row_pitch,
                       (rows.width() - 1) * group.row_pitch, slabs[0]);
    for (size_t at = 0; at < columns.padded_cells() * cell; at += 2 * group.kernels->lanes) {
      const Lines<Real> strip{{slabs[0] + at}, group.row_pitch};
      rows.Collapse(*group.kernels, strip, group.strip_order, strip, group.strip_order, fft,
                    StripAhead(group, strip.start[0]));
    }
  }
  const auto row = [&](size_t i) { return slabs[i / height] + i % height * group.row_pitch; };
  for (size_t line = 0; line < lines; ++line) {
    group.kernels->add(row(line) + columns.cells() * cell, (columns.width() - 1) * cell, row(line));
  }
  if (ndim_ == 1) std::copy_n(slabs[0], cell, Halfway(group, space, first));
  for (size_t line = 0; ndim_ > 1 && line < lines; line += group.lines) {
    const auto to = Bundle(group, line, lines, cell, [&](size_t i) {
      return Halfway(group, space, first + i / height) + i % height * columns.pixels() * cell;
    });
    columns.Collapse(*group.kernels, Bundle(group, line, lines, cell, row), group.order, to,
                     group.order, fft,
                     LinesAhead(group, space, first, ndim_ == 2 ? 0 : line + group.lines));
  }
  // The last strip is read whole, and stale bytes could be denormal numbers, which are slow.
  const size_t used = image_lines_ * cell;
  for (size_t slab = first; slab < first + count; ++slab) {
    std::fill_n(Halfway(group, space, slab) + used, -used % (2 * group.kernels->lanes), Real{0});
  }
}

template class Grid<float>;
template class Grid<double>;

}  // namespace feedline::nufft
