#include "nufft/points.h"

#include <algorithm>
#include <cmath>
#include <cstring>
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

  // For every kStride-th angle, the first cell that it reaches and the argument of the kernel's
  // polynomials.
  template <size_t kStride>
  void Locate(const double* angles, size_t count, uint32_t* __restrict cells,
              Real* __restrict offsets) const {
    // Angles within a turn of zero need no branch, so that this loop is vectorised.
    const uint32_t period = cells_;
    uint64_t far = 0;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t index = Place(angles[i * kStride], offsets[i]);
      far |= ((index + period) | (period - 1 - index)) >> 32;
      cells[i] = static_cast<uint32_t>(index) + (static_cast<int32_t>(index) < 0 ? period : 0);
    }
    for (size_t i = 0; far && i < count; ++i) {
      double angle = angles[i * kStride];
      if (!(std::abs(angle) < 1e4)) {
        // Callers refuse what is not finite. Here it need only stay on the grid.
        angle = std::isfinite(angle) ? std::atan2(std::sin(angle), std::cos(angle)) : 0;
      }
      cells[i] = (static_cast<int64_t>(Place(angle, offsets[i])) % cells_ + cells_) % cells_;
    }
  }

 private:
  // The first cell before it is wrapped, modulo 2^64. Far from the grid if the angle is huge.
  uint64_t Place(double angle, Real& offset) const {
    // Adding this rounds to a whole number, which is then in the lowest bits.
    constexpr double kRounder = 0x1.8p52;
    constexpr uint64_t kRounderBits = 0x4338000000000000;
    // A point on a grid line may round either way: both ends of the polynomials are sound.
    const double position = angle * scale_, rounded = position - middle_ + kRounder;
    const double first = rounded - kRounder;
    double distance = first - position;
    if constexpr (sizeof(Real) == 8) {
      // On a long axis the product's rounding would be the largest error of all.
      distance = std::fma(-angle, scale_, first) - angle * scale_error_;
    }
    offset = 2 * (distance + middle_);
    uint64_t bits;
    std::memcpy(&bits, &rounded, sizeof bits);
    return bits - kRounderBits;
  }

  int64_t cells_;
  double middle_, scale_, scale_error_;
};

template <typename Real, size_t kAxes>
struct Record {
  std::array<Real, kAxes> offsets;
  // The slab is known from the record's place, so its entry holds the sample's number.
  std::array<uint32_t, kAxes> cells;
};

// A stable counting sort of the numbers from `begin` to `end`, which calls move(number, place).
template <typename Key, typename Move>
void SortBy(uint32_t begin, uint32_t end, Span<uint32_t> next, Key key, Move move) {
  std::fill(next.begin(), next.end(), 0);
  for (uint32_t i = begin; i < end; ++i) ++next[key(i)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), begin);
  for (uint32_t i = begin; i < end; ++i) move(i, next[key(i)]++);
}

}  // namespace

template <typename Real>
Points<Real>::Points(size_t points, size_t ndim, Arena& arena) : count(points) {
  if (count > UINT32_MAX - kLookAhead) throw std::invalid_argument("too many points");
  if (ndim < 1 || ndim > 3) throw std::invalid_argument("a grid has 1 to 3 axes");
  samples = arena.Take<uint32_t>(count + kLookAhead);
  for (size_t name = 3 - ndim; name < 3; ++name) {
    offsets[name] = arena.Take<Real>(count + kLookAhead);
    if (name != kSlab) cells[name] = arena.Take<uint32_t>(count + kLookAhead);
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
  for (uint32_t* numbers : {samples, cells[kRow], cells[kColumn]}) {
    if (numbers != nullptr) std::fill_n(numbers + count, kLookAhead, 0);
  }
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
  // Calls visit(first, size, the share's counters) on runs of points that fit the first cache.
  const auto each_run = [&](auto visit) {
    team.Run(threads, [&](size_t share, size_t) {
      const size_t end = count * (share + 1) / threads;
      for (size_t first = count * share / threads; first < end; first += kBlock) {
        visit(first, std::min(kBlock, end - first), next[share].data());
      }
    });
  };
  each_run([&](size_t first, size_t size, uint32_t* counts) {
    uint32_t* const own = samples + first;
    locators[kLast].template Locate<kAxes>(&om[first * kAxes + kLast], size, own,
                                           offsets[kSlab] + first);
    for (size_t i = 0; i < size; ++i) ++counts[own[i]];
  });
  slab_starts.resize(slabs + 1);
  for (size_t slab = 0; slab < slabs; ++slab) {
    uint32_t at = slab_starts[slab];
    for (std::vector<uint32_t>& counts : next) at += std::exchange(counts[slab], at);
    slab_starts[slab + 1] = at;
  }
  each_run([&](size_t first, size_t size, uint32_t* places) {
    uint32_t found[kAxes][kBlock];
    Real between[kAxes][kBlock];
    for (size_t k = 0; k + 1 < kAxes; ++k) {
      locators[k].template Locate<kAxes>(&om[first * kAxes + k], size, found[k], between[k]);
    }
    std::iota(found[kLast], found[kLast] + size, first);
    std::copy_n(offsets[kSlab] + first, size, between[kLast]);
    const uint32_t* const own = samples + first;
    for (size_t i = 0; i < size; ++i) {
      Record<Real, kAxes>& record = records[places[own[i]]++];
      // The processor's own prefetchers cannot follow hundreds of slabs at once.
      __builtin_prefetch(reinterpret_cast<const char*>(&record) + 64, 1);
      for (size_t k = 0; k < kAxes; ++k) {
        record.cells[k] = found[k][i];
        record.offsets[k] = between[k][i];
      }
    }
  });

  for (std::vector<uint32_t>& counts : next) {
    for (size_t k = 0; k + 1 < kAxes; ++k) counts.resize(std::max(counts.size(), axes[k].cells));
  }
  const auto put = [&](size_t from, size_t to) {
    const Record<Real, kAxes> record = records[from];
    for (size_t k = 0; k < kAxes; ++k) {
      offsets[k + kMissing][to] = record.offsets[k];
      (k == kLast ? samples : cells[k + kMissing])[to] = record.cells[k];
    }
  };
  const size_t shares = std::min(slabs, 8 * threads);
  team.Run(shares, [&](size_t share, size_t worker) {
    for (size_t slab = slabs * share / shares; slab < slabs * (share + 1) / shares; ++slab) {
      const size_t begin = slab_starts[slab], end = slab_starts[slab + 1];
      if (begin == end) continue;
      [[maybe_unused]] const auto sort = [&](size_t k, auto from, auto move) {
        const auto key = [&](uint32_t i) { return records[from(i)].cells[k]; };
        SortBy(begin, end, {next[worker].data(), axes[k].cells}, key, move);
      };
      [[maybe_unused]] const auto same = [](uint32_t i) { return i; };
      if constexpr (kAxes == 1) {
        for (size_t i = begin; i < end; ++i) put(i, i);
      } else if constexpr (kAxes == 2) {
        sort(0, same, put);
      } else {
        // The arrays that are about to be filled hold the order meanwhile.
        uint32_t *const by_column = cells[kColumn], *const order = samples;
        sort(1, same, [=](uint32_t i, uint32_t place) { by_column[place] = i; });
        sort(
            0, [=](uint32_t i) { return by_column[i]; },
            [=](uint32_t i, uint32_t place) { order[place] = by_column[i]; });
        for (size_t i = begin; i < end; ++i) put(order[i], i);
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
