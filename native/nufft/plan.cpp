#include "nufft/plan.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace feedline::nufft {
namespace {

// `pitch` is the count of reals in one coil's samples.
template <typename Pixel>
void CheckSizes(const Images<Pixel>& images, size_t pixels, size_t reals, size_t pitch) {
  images.Check(pixels);
  if (reals != images.coils * pitch) throw std::invalid_argument("wrong count of samples");
}

}  // namespace

// One worker's way through a band of slabs, which it holds in a ring.
//
// In the adjoint a worker adds only to its own slabs, but from every point that reaches them, in
// sorted order. So each cell has the same sum however the slabs are divided.
template <typename Real>
class Plan<Real>::Sweep {
 public:
  Sweep(const Plan& plan, const Group& group, const Space& space, size_t worker, Real* samples)
      : plan_(plan),
        grid_(plan.grid_),
        points_(plan.points_),
        group_(group),
        space_(space),
        worker_(worker),
        samples_(samples),
        width_(grid_.axis(kSlab).width()),
        held_(grid_.SlabsHeld(group)) {
    // Also for interpolation, which multiplies the rows' unused ends by zero.
    std::fill_n(space.workers[worker].slabs, held_ * group.slab_pitch, Real{0});
    if (points_.offsets[kColumn] == nullptr) {
      const size_t step = group.cell < group.kernels->lanes ? kWeightPitch<Real> : 1;
      for (size_t p = 0; p < kBlock; ++p) Weights(kColumn)[p * step] = 1;
    }
  }

  void Interpolate(size_t begin, size_t end) {
    const Taps taps = group_.kernels->interpolate[group_.order][grid_.axis(kColumn).width()];
    for (size_t slab = begin, ready = begin; slab < end; ++slab) {
      const size_t first = points_.slab_starts[slab], stop = points_.slab_starts[slab + 1];
      if (first == stop) continue;
      for (ready = std::max(ready, slab); ready < slab + width_;) {
        const size_t count = std::min(group_.batch, end + width_ - 1 - ready);
        grid_.ExpandSlabs(group_, space_, worker_, ready, count, WindowAt(ready, 0, count).slabs);
        ready += count;
      }
      Apply(taps, WindowAt(slab, 0, width_), first, stop);
    }
  }

  void Spread(size_t begin, size_t end) {
    const Taps taps = group_.kernels->spread[group_.order][grid_.axis(kColumn).width()];
    // Slabs are counted from one period earlier, so that none is negative.
    const size_t period = grid_.axis(kSlab).cells();
    begin += period, end += period;
    std::fill_n(space_.waste[worker_], group_.row_pitch, Real{0});
    for (size_t slab = begin + 1 - width_, done = begin; slab < end; ++slab) {
      const auto window =
          WindowAt(slab, begin - std::min(begin, slab), std::min(width_, end - slab));
      size_t first = points_.slab_starts[slab % period];
      const size_t stop = points_.slab_starts[slab % period + 1];
      auto crowd = std::partition_point(points_.crowds.begin(), points_.crowds.end(),
                                        [&](const auto& other) { return other.begin < first; });
      for (; crowd != points_.crowds.end() && crowd->begin < stop; first = crowd++->end) {
        Apply(taps, window, first, crowd->begin);
        SpreadCrowd(taps, window, crowd->begin, crowd->end);
      }
      Apply(taps, window, first, stop);
      if (slab + 1 == std::min(end, done + group_.batch)) {
        const auto finished = WindowAt(done, 0, slab + 1 - done);
        grid_.CollapseSlabs(group_, space_, worker_, done, finished.end_slab, finished.slabs);
        for (size_t i = 0; i < finished.end_slab; ++i) {
          std::fill_n(finished.slabs[i], group_.slab_pitch, Real{0});
        }
        done = slab + 1;
      }
    }
  }

 private:
  using Taps = typename Kernels<Real>::Taps;

  Window<Real> WindowAt(size_t slab, size_t first, size_t end) const {
    Window<Real> window{
        {}, first, end, grid_.axis(kRow).width(), group_.row_pitch, space_.waste[worker_]};
    for (size_t i = 0, slot = slab % held_; i < end; ++i, slot = slot + 1 < held_ ? slot + 1 : 0) {
      window.slabs[i] = space_.workers[worker_].slabs + slot * group_.slab_pitch;
    }
    return window;
  }

  Real* Weights(size_t name) { return weights_[name] + kWeightPitch<Real>; }

  const uint32_t* Cells(size_t name, size_t first) const {
    return points_.cells[name] ? points_.cells[name] + first : kOrigin;
  }

  // The grid's rows keep the hardware's prefetchers too busy to follow the points as well.
  void Fetch(size_t first, size_t end) const {
    for (; first < end; first += 64 / sizeof(Real)) {
      __builtin_prefetch(points_.samples + first);
      for (size_t name : {kRow, kColumn, kSlab}) {
        if (points_.offsets[name]) __builtin_prefetch(points_.offsets[name] + first);
        if (points_.cells[name]) __builtin_prefetch(points_.cells[name] + first);
      }
    }
  }

  // Takes the points as lying at the window's origin if `at_origin`.
  void Apply(Taps taps, const Window<Real>& window, size_t first, size_t stop,
             bool at_origin = false) {
    for (; first < stop; first += kBlock) {
      const size_t count = std::min(kBlock, stop - first);
      Fetch(first + count, std::min(first + count + kBlock, points_.count));
      for (size_t name : {kRow, kColumn, kSlab}) {
        if (points_.offsets[name] == nullptr) continue;
        const bool by_point = name == kColumn && group_.cell < group_.kernels->lanes;
        grid_.axis(name).Weights(*group_.kernels, points_.offsets[name] + first, count, by_point,
                                 Weights(name));
      }
      taps(window,
           {count, at_origin ? kOrigin : Cells(kRow, first),
            at_origin ? kOrigin : Cells(kColumn, first), &points_.samples[first], Weights(kSlab),
            Weights(kRow), Weights(kColumn)},
           samples_);
    }
  }

  // Adding thousands of like values one by one would lose digits, so a few at a time go to a small
  // patch, and the patches are added up in double precision.
  void SpreadCrowd(Taps taps, const Window<Real>& window, size_t first, size_t stop) {
    Real* const patch = space_.patches[worker_];
    double* const total = space_.totals[worker_];
    const size_t pitch = plan_.PatchPitch(group_), reals = plan_.PatchReals(group_);
    const size_t corner =
        *Cells(kRow, first) * group_.row_pitch + *Cells(kColumn, first) * group_.cell;
    Window<Real> local = window;
    local.row_pitch = pitch;
    for (size_t s = 0; s < width_; ++s) local.slabs[s] = patch + s * window.row_taps * pitch;
    std::fill_n(total, reals, 0.0);
    for (; first < stop; first += Points<Real>::kCrowd) {
      std::fill_n(patch, reals, Real{0});
      Apply(taps, local, first, std::min(stop, first + Points<Real>::kCrowd), true);
      for (size_t i = 0; i < reals; ++i) total[i] += patch[i];
    }
    const size_t run = grid_.axis(kColumn).width() * group_.cell;
    for (size_t s = window.first_slab; s < window.end_slab; ++s) {
      for (size_t r = 0; r < window.row_taps; ++r) {
        const double* from = total + (s * window.row_taps + r) * pitch;
        Real* to = window.slabs[s] + corner + r * group_.row_pitch;
        for (size_t i = 0; i < run; ++i) to[i] += static_cast<Real>(from[i]);
      }
    }
  }

  static constexpr uint32_t kOrigin[kBlock + kLookAhead] = {};

  const Plan& plan_;
  const Grid<Real>& grid_;
  const Points<Real>& points_;
  const Group& group_;
  const Space& space_;
  size_t worker_;
  Real* samples_;
  size_t width_, held_;
  // With zeros before the first point and after the last.
  alignas(64) Real weights_[3][(kBlock + 2) * kWeightPitch<Real>] = {};
};

template <typename Real>
Plan<Real>::Plan(Span<const double> om, Span<const AxisSpec> axes, Span<uint8_t> storage,
                 Span<uint8_t> scratch, size_t threads)
    : grid_(axes), points_(om, axes, storage, scratch, threads) {}

template <typename Real>
size_t Plan<Real>::PatchPitch(const Group& group) const {
  const size_t lanes = group.kernels->lanes;
  return (grid_.axis(kColumn).width() * group.cell / lanes + 2) * lanes;
}

template <typename Real>
size_t Plan<Real>::PatchReals(const Group& group) const {
  return grid_.axis(kSlab).width() * grid_.axis(kRow).width() * PatchPitch(group);
}

template <typename Real>
auto Plan<Real>::Reserve(const std::vector<Group>& groups, size_t threads, Arena& arena) const
    -> Space {
  if (groups.empty()) throw std::invalid_argument("there must be a coil");
  const Group& widest = groups.front();
  Space space{grid_.Reserve(groups, threads, arena), nullptr, {}, {}, {}};
  // One coil's samples are cells already.
  if (widest.order > 0) space.staged = arena.Take<Real>(points_.count * widest.cell);
  for (size_t i = 0; i < threads; ++i) {
    space.waste.push_back(arena.Take<Real>(widest.row_pitch));
    space.patches.push_back(arena.Take<Real>(PatchReals(widest)));
    space.totals.push_back(arena.Take<double>(PatchReals(widest)));
  }
  return space;
}

template <typename Real>
size_t Plan<Real>::WorkspaceBytes(size_t coils, size_t threads) const {
  Arena arena;
  Reserve(grid_.Groups(coils), threads, arena);
  return arena.needed();
}

// The edges of bands of about equal work. A slab's own points are those `lag` slabs before it.
template <typename Real>
std::vector<size_t> Plan<Real>::Bands(size_t threads, size_t lag) const {
  const Axis<Real>&slabs = grid_.axis(kSlab), &rows = grid_.axis(kRow);
  const Axis<Real>& columns = grid_.axis(kColumn);
  // More bands even out the threads, but each repeats a kernel's width of work.
  const size_t each = std::clamp<size_t>(slabs.cells() / (16 * slabs.width() * threads), 1, 4);
  const size_t bands = threads == 1 ? 1 : threads * each;
  const double per_point = 3.0 * slabs.width() * rows.width() * columns.width() + 40;
  const double area = rows.cells() * columns.cells(), per_slab = 5 * area * std::log2(2 * area);
  const double total = per_point * points_.count + per_slab * slabs.cells();
  std::vector<size_t> edges{0};
  double work = 0;
  for (size_t slab = 0; slab + 1 < slabs.cells() && edges.size() < bands; ++slab) {
    const size_t own = slab >= lag ? slab - lag : slab + slabs.cells() - lag;
    work += per_slab + per_point * (points_.slab_starts[own + 1] - points_.slab_starts[own]);
    if (work * bands >= total * edges.size()) edges.push_back(slab + 1);
  }
  edges.push_back(slabs.cells());
  return edges;
}

// Copies between the group's `samples` and the staged cells, in the direction of `copy`.
template <typename Real>
void Plan<Real>::Restack(typename Kernels<Real>::Restack copy, const Group& group, Real* samples,
                         const Space& space, Team& team) const {
  constexpr size_t kRun = 128;
  const size_t count = points_.count, runs = (count + kRun - 1) / kRun;
  const size_t shares = std::min(runs, 8 * space.workers.size());
  team.Run(shares, [&](size_t share, size_t) {
    const size_t first = runs * share / shares * kRun;
    const size_t end = std::min(count, runs * (share + 1) / shares * kRun);
    // A place to spare holds a copy of the last coil.
    Real* lines[kMaxLanes];
    for (size_t coil = 0; coil < group.cell / 2; ++coil) {
      lines[coil] = samples + 2 * (std::min(coil, group.coils - 1) * count + first);
    }
    copy(lines, end - first, space.staged + first * group.cell);
  });
}

template <typename Real>
void Plan<Real>::Forward(const Images<const Real>& images, Span<Real> samples, Span<uint8_t> memory,
                         size_t threads) const {
  const size_t pitch = 2 * points_.count;
  CheckSizes(images, grid_.pixels(), samples.size(), pitch);
  const std::vector<Group> groups = grid_.Groups(images.coils);
  Arena arena(memory);
  const Space space = Reserve(groups, threads, arena);
  const std::vector<size_t> edges = Bands(threads, 0);
  Team team(threads);
  for (const Group& group : groups) {
    Real* const out = samples.data() + group.first * pitch;
    grid_.FromImages(images, group, space, team);
    team.Run(edges.size() - 1, [&](size_t band, size_t worker) {
      Sweep(*this, group, space, worker, group.order == 0 ? out : space.staged)
          .Interpolate(edges[band], edges[band + 1]);
    });
    if (group.order > 0) Restack(group.kernels->from_cells[group.order], group, out, space, team);
  }
}

template <typename Real>
void Plan<Real>::Adjoint(Span<const Real> samples, const Images<Real>& images, Span<uint8_t> memory,
                         size_t threads) const {
  const size_t pitch = 2 * points_.count;
  CheckSizes(images, grid_.pixels(), samples.size(), pitch);
  const std::vector<Group> groups = grid_.Groups(images.coils);
  Arena arena(memory);
  const Space space = Reserve(groups, threads, arena);
  const std::vector<size_t> edges = Bands(threads, grid_.axis(kSlab).width() / 2);
  Team team(threads);
  for (const Group& group : groups) {
    // The adjoint only reads the samples.
    Real* const in = const_cast<Real*>(samples.data()) + group.first * pitch;
    if (group.order > 0) Restack(group.kernels->to_cells[group.order], group, in, space, team);
    team.Run(edges.size() - 1, [&](size_t band, size_t worker) {
      Sweep(*this, group, space, worker, group.order == 0 ? in : space.staged)
          .Spread(edges[band], edges[band + 1]);
    });
    grid_.ToImages(images, group, space, team);
  }
}

template class Plan<float>;
template class Plan<double>;

}  // namespace feedline::nufft
