#include "nufft/points.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "nufft/team.h"

namespace feedline::nufft {
namespace {

// Turns angles into positions on one axis.
template <typename Real>
class Locator {
 public:
  Locator() = default;
  explicit Locator(const AxisSpec& axis) : cells_(axis.cells), middle_((axis.width - 1) / 2.0) {
    constexpr double kHigh = 0.15915494309189535, kLow = -9.839338337591243e-18;  // 1 / (2 pi)
    scale_ = cells_ * kHigh;
    scale_error_ = std::fma(cells_, kHigh, -scale_) + cells_ * kLow;
  }

  // The first cell that a point reaches, and the argument of the kernel's polynomials.
  void Locate(double angle, uint32_t& cell, Real& offset) const {
    if (!(std::abs(angle) < 1e4)) {
      // Callers refuse what is not finite. Here it need only stay on the grid.
      angle = std::isfinite(angle) ? std::atan2(std::sin(angle), std::cos(angle)) : 0;
    }
    // A point on a grid line may round either way: both ends of the polynomials are sound.
    constexpr double kRounder = 0x1.8p52;
    const double position = angle * scale_, first = position - middle_ + kRounder - kRounder;
    double distance = first - position;
    if constexpr (sizeof(Real) == 8) {
      // On a long axis the product's rounding would be the largest error of all.
      distance = std::fma(-angle, scale_, first) - angle * scale_error_;
    }
    offset = 2 * (distance + middle_);
    int64_t index = static_cast<int64_t>(first);
    index += index < 0 ? cells_ : 0;
    cell = index >= 0 && index < cells_ ? index : (index % cells_ + cells_) % cells_;
  }

 private:
  int64_t cells_;
  double middle_, scale_, scale_error_;
};

template <typename Real, size_t kAxes>
struct Record {
  std::array<Real, kAxes> offsets;
  // The slab is known from the record's place, so its entry holds the sample's number.
  std::array<uint32_t, kAxes> cells;
};

// A stable counting sort of `order` into `sorted`.
template <typename Key>
void SortBy(Key key, const uint32_t* order, size_t count, Span<uint32_t> next, uint32_t* sorted) {
  std::fill(next.begin(), next.end(), 0);
  for (size_t i = 0; i < count; ++i) ++next[key(order[i])];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), uint32_t{0});
  for (size_t i = 0; i < count; ++i) sorted[next[key(order[i])]++] = order[i];
}

}  // namespace

template <typename Real>
Points<Real>::Points(size_t points, size_t ndim, Arena& arena) : count(points) {
  if (count > UINT32_MAX - kLookAhead) throw std::invalid_argument("too many points");
  if (ndim < 1 || ndim > 3) throw std::invalid_argument("a grid has 1 to 3 axes");
  samples = arena.Take<uint32_t>(count + kLookAhead);
  for (size_t name = 3 - ndim; name < 3; ++name) {
    offsets[name] = arena.Take<Real>(count + kLookAhead);
    if (name != kSlab) cells[name] = arena.Take<uint32_t>(count);
  }
}

template <typename Real>
std::array<size_t, 2> Points<Real>::Bytes(size_t count, size_t ndim) {
  Arena storage, scratch;
  [[maybe_unused]] const Points measured(count, ndim, storage);
  scratch.Take<Record<Real, 1>>(count * ndim);
  return {storage.needed(), scratch.needed()};
}

template <typename Real>
Points<Real>::Points(Span<const double> om, Span<const AxisSpec> axes, Span<uint8_t> storage,
                     Span<uint8_t> scratch, size_t threads)
    : Points([&] {
        Arena arena(storage);
        return Points(om.size() / std::max<size_t>(axes.size(), 1), axes.size(), arena);
      }()) {
  if (threads == 0) throw std::invalid_argument("there must be a thread");
  if (axes.size() == 1) Sort<1>(om, axes, Arena(scratch), threads);
  if (axes.size() == 2) Sort<2>(om, axes, Arena(scratch), threads);
  if (axes.size() == 3) Sort<3>(om, axes, Arena(scratch), threads);
  std::fill_n(samples + count, kLookAhead, 0);
  for (Real* offset : offsets) {
    if (offset != nullptr) std::fill_n(offset + count, kLookAhead, Real{0});
  }
  FindCrowds();
}

// First into slabs, and then within each slab while it is in cache.
template <typename Real>
template <size_t kAxes>
void Points<Real>::Sort(Span<const double> om, Span<const AxisSpec> axes, Arena scratch,
                        size_t threads) {
  constexpr size_t kLast = kAxes - 1, kMissing = 3 - kAxes;
  auto* const records = scratch.Take<Record<Real, kAxes>>(count);
  std::array<Locator<Real>, kAxes> locators;
  for (size_t k = 0; k < kAxes; ++k) locators[k] = Locator<Real>(axes[k]);
  const size_t slabs = axes[kLast].cells;
  Team team(threads);

  // The slab is worked out once and kept, so that counting and placing cannot disagree.
  std::vector<std::vector<uint32_t>> next(threads, std::vector<uint32_t>(slabs));
  team.Run(threads, [&](size_t share, size_t) {
    const Locator<Real> locator = locators[kLast];
    for (size_t i = count * share / threads, end = count * (share + 1) / threads; i < end; ++i) {
      locator.Locate(om[i * kAxes + kLast], samples[i], offsets[kSlab][i]);
      ++next[share][samples[i]];
    }
  });
  slab_starts.resize(slabs + 1);
  for (size_t slab = 0; slab < slabs; ++slab) {
    uint32_t at = slab_starts[slab];
    for (std::vector<uint32_t>& counts : next) at += std::exchange(counts[slab], at);
    slab_starts[slab + 1] = at;
  }
  team.Run(threads, [&](size_t share, size_t) {
    const auto locator = locators;
    for (size_t i = count * share / threads, end = count * (share + 1) / threads; i < end; ++i) {
      Record<Real, kAxes>& record = records[next[share][samples[i]]++];
      for (size_t k = 0; k + 1 < kAxes; ++k) {
        locator[k].Locate(om[i * kAxes + k], record.cells[k], record.offsets[k]);
      }
      record.cells[kLast] = i;
      record.offsets[kLast] = offsets[kSlab][i];
    }
  });

  for (std::vector<uint32_t>& counts : next) {
    for (size_t k = 0; k + 1 < kAxes; ++k) counts.resize(std::max(counts.size(), axes[k].cells));
  }
  const size_t shares = std::min(slabs, 8 * threads);
  team.Run(shares, [&](size_t share, size_t worker) {
    for (size_t slab = slabs * share / shares; slab < slabs * (share + 1) / shares; ++slab) {
      const size_t begin = slab_starts[slab], end = slab_starts[slab + 1];
      if (begin == end) continue;
      // The arrays that are about to be filled hold the order meanwhile.
      uint32_t *order = samples, *spare = cells[kColumn];
      std::iota(order + begin, order + end, begin);
      for (size_t k = kLast; k-- > 0; std::swap(order, spare)) {
        SortBy([&](uint32_t i) { return records[i].cells[k]; }, order + begin, end - begin,
               {next[worker].data(), axes[k].cells}, spare + begin);
      }
      for (size_t i = begin; i < end; ++i) {
        const Record<Real, kAxes>& record = records[order[i]];
        for (size_t k = 0; k < kAxes; ++k) {
          offsets[k + kMissing][i] = record.offsets[k];
          (k == kLast ? samples : cells[k + kMissing])[i] = record.cells[k];
        }
      }
    }
  });
}

template <typename Real>
void Points<Real>::FindCrowds() {
  const auto together = [&](size_t a, size_t b) {
    return (!cells[kColumn] || cells[kColumn][a] == cells[kColumn][b]) &&
           (!cells[kRow] || cells[kRow][a] == cells[kRow][b]);
  };
  for (size_t slab = 0; slab + 1 < slab_starts.size(); ++slab) {
    const size_t start = slab_starts[slab], stop = slab_starts[slab + 1];
    // Every crowd holds two probes in a row.
    for (size_t probe = start; probe + kCrowd / 2 < stop; probe += kCrowd / 2) {
      if (!together(probe, probe + kCrowd / 2)) continue;
      uint32_t begin = probe, end = probe + kCrowd / 2;
      while (begin > start && together(begin - 1, probe)) --begin;
      while (end < stop && together(probe, end)) ++end;
      if (end - begin > kCrowd) crowds.push_back({begin, end});
      probe = end - kCrowd / 2;
    }
  }
}

template class Points<float>;
template class Points<double>;

}  // namespace feedline::nufft
