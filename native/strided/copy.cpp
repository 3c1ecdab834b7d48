#include "strided/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace feedline::strided {
namespace {

constexpr size_t kVectorBytes = 16;
// A transposition takes at most this many of the source's lines at once, so that they stay cached.
constexpr ptrdiff_t kLines = 256;

struct Views {
  const uint8_t* source;
  uint8_t* target;
  std::vector<Axis> axes;

  // Walking an axis backwards in both views copies the same items.
  void Reverse(Axis& axis) {
    source += (axis.size - 1) * axis.source_step;
    target += (axis.size - 1) * axis.target_step;
    axis = {axis.size, -axis.source_step, -axis.target_step};
  }

  Axis Take(size_t place) {
    const Axis axis = axes[place];
    axes.erase(axes.begin() + place);
    return axis;
  }

  // Calls `body(source, target)` for each position along the axes that are left.
  template <typename Body>
  void ForEach(const Body& body) const {
    std::vector<ptrdiff_t> position(axes.size());
    for (ptrdiff_t from = 0, to = 0;;) {
      body(source + from, target + to);
      size_t n = axes.size();
      for (; n > 0 && ++position[n - 1] == axes[n - 1].size; --n) {
        position[n - 1] = 0;
        from -= (axes[n - 1].size - 1) * axes[n - 1].source_step;
        to -= (axes[n - 1].size - 1) * axes[n - 1].target_step;
      }
      if (n == 0) return;
      from += axes[n - 1].source_step;
      to += axes[n - 1].target_step;
    }
  }
};

template <typename T>
struct Vectors {
  typedef T Vector __attribute__((vector_size(kVectorBytes)));
  static constexpr ptrdiff_t kLanes = kVectorBytes / sizeof(T);

  // The lanes of the first halves of `a` and `b` in turn, or those of the second halves.
  template <size_t kHalf, size_t... kLane>
  static Vector Interleave(Vector a, Vector b, std::index_sequence<kLane...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (kLane % 2 * kLanes + (kHalf * kLanes + kLane) / 2)...);
#else
    return __builtin_shuffle(a, b, Vector{(kLane % 2 * kLanes + (kHalf * kLanes + kLane) / 2)...});
#endif
  }

  // Transposes a square. Its rows begin at `source + lines[n]`, and go `step` bytes apart.
  static void Transpose(const uint8_t* source, const ptrdiff_t* lines, uint8_t* target,
                        ptrdiff_t step) {
    constexpr auto kAll = std::make_index_sequence<kLanes>();
    Vector rows[kLanes], next[kLanes];
#pragma GCC unroll 16
    for (ptrdiff_t n = 0; n < kLanes; ++n) std::memcpy(&rows[n], source + lines[n], kVectorBytes);
#pragma GCC unroll 4
    for (ptrdiff_t done = 1; done < kLanes; done *= 2) {
#pragma GCC unroll 8
      for (ptrdiff_t n = 0; n < kLanes / 2; ++n) {
        next[2 * n] = Interleave<0>(rows[n], rows[n + kLanes / 2], kAll);
        next[2 * n + 1] = Interleave<1>(rows[n], rows[n + kLanes / 2], kAll);
      }
#pragma GCC unroll 16
      for (ptrdiff_t n = 0; n < kLanes; ++n) rows[n] = next[n];
    }
#pragma GCC unroll 16
    for (ptrdiff_t n = 0; n < kLanes; ++n) std::memcpy(target + n * step, &rows[n], kVectorBytes);
  }
};

// Copies in squares, if the items are neighbours along one axis of the source and others of the
// target. Otherwise it says no.
template <typename T>
bool CopyTransposed(Views views) {
  constexpr ptrdiff_t kItem = sizeof(T), kLanes = Vectors<T>::kLanes;
  const auto found = std::find_if(views.axes.begin(), views.axes.end(), [](const Axis& axis) {
    return std::abs(axis.source_step) == kItem && axis.size >= kLanes;
  });
  if (found == views.axes.end()) return false;
  if (found->source_step < 0) views.Reverse(*found);
  const Axis along = views.Take(found - views.axes.begin());
  // Where the source holds each item of a run of the target. A few channels make no run alone.
  std::vector<ptrdiff_t> lines{0};
  const auto count = [&] { return static_cast<ptrdiff_t>(lines.size()); };
  while (!views.axes.empty() && views.axes.back().target_step == count() * kItem &&
         count() < 2 * kLanes) {
    const Axis axis = views.Take(views.axes.size() - 1);
    const ptrdiff_t inner = count();
    for (ptrdiff_t n = inner; n < inner * axis.size; ++n) {
      lines.push_back(lines[n - inner] + axis.source_step);
    }
  }
  if (count() < kLanes) return false;
  views.ForEach([&](const uint8_t* source, uint8_t* target) {
    // The last square of each axis overlaps the one before it.
    for (ptrdiff_t first = 0; first < count(); first += kLines) {
      for (ptrdiff_t i = 0; i < along.size; i += kLanes) {
        const ptrdiff_t item = std::min(i, along.size - kLanes);
        for (ptrdiff_t j = first; j < std::min(first + kLines, count()); j += kLanes) {
          const ptrdiff_t line = std::min(j, count() - kLanes);
          Vectors<T>::Transpose(source + item * kItem, &lines[line],
                                target + item * along.target_step + line * kItem,
                                along.target_step);
        }
      }
    }
  });
  return true;
}

// With a constant number of channels, the compiler turns this into vector interleaves.
template <typename T, ptrdiff_t kChannels>
void InterleaveLine(const uint8_t* __restrict source, ptrdiff_t channel_step,
                    uint8_t* __restrict target, ptrdiff_t size) {
  constexpr ptrdiff_t kItem = sizeof(T);
  for (ptrdiff_t n = 0; n < size; ++n) {
    for (ptrdiff_t channel = 0; channel < kChannels; ++channel) {
      std::memcpy(target + (n * kChannels + channel) * kItem,
                  source + channel * channel_step + n * kItem, kItem);
    }
  }
}

// Moves a few channels last, if each is made of lines in the source. Otherwise it says no.
template <typename T, ptrdiff_t kChannels>
bool CopyInterleaved(Views& views) {
  constexpr ptrdiff_t kItem = sizeof(T);
  const size_t count = views.axes.size();
  if (count < 2) return false;
  const Axis line = views.axes[count - 2], channels = views.axes[count - 1];
  if (channels.size != kChannels || channels.target_step != kItem || line.source_step != kItem ||
      line.target_step != kChannels * kItem) {
    return false;
  }
  views.axes.resize(count - 2);
  views.ForEach([&](const uint8_t* source, uint8_t* target) {
    InterleaveLine<T, kChannels>(source, channels.source_step, target, line.size);
  });
  return true;
}

// With a constant `size` and constant steps, the compiler turns this into vector moves.
inline void CopyLine(const uint8_t* __restrict source, uint8_t* __restrict target, Axis axis,
                     size_t size) {
  for (ptrdiff_t n = 0; n < axis.size; ++n) {
    std::memcpy(target + n * axis.target_step, source + n * axis.source_step, size);
  }
}

// The innermost loop runs along the last axis, unless that is only a few channels.
Axis TakeInnermost(Views& views) {
  const size_t count = views.axes.size();
  if (count == 0) return {1, 0, 0};
  return views.Take(count > 1 && views.axes.back().size < 8 ? count - 2 : count - 1);
}

template <typename T>
void CopyItems(Views& views) {
  if (CopyInterleaved<T, 2>(views) || CopyInterleaved<T, 3>(views) ||
      CopyInterleaved<T, 4>(views) || CopyTransposed<T>(views)) {
    return;
  }
  constexpr ptrdiff_t kItem = sizeof(T);
  const Axis axis = TakeInnermost(views);
  views.ForEach([axis](const uint8_t* source, uint8_t* target) {
    if (axis.source_step == -kItem && axis.target_step == kItem) {
      CopyLine(source, target, {axis.size, -kItem, kItem}, kItem);
    } else {
      CopyLine(source, target, axis, kItem);
    }
  });
}

}  // namespace

void Copy(const uint8_t* source, uint8_t* target, std::vector<Axis> axes, size_t item_size) {
  Views views{source, target, {}};
  for (Axis& axis : axes) {
    if (axis.size == 0) return;
    if (axis.target_step < 0) views.Reverse(axis);
    if (axis.size > 1) views.axes.push_back(axis);
  }
  std::sort(views.axes.begin(), views.axes.end(),
            [](const Axis& a, const Axis& b) { return a.target_step > b.target_step; });
  // Items that are neighbours in both views move as one.
  ptrdiff_t size = item_size;
  while (!views.axes.empty() && views.axes.back().source_step == size &&
         views.axes.back().target_step == size) {
    size *= views.Take(views.axes.size() - 1).size;
  }
  switch (size) {
    case 1:
      return CopyItems<uint8_t>(views);
    case 2:
      return CopyItems<uint16_t>(views);
    case 4:
      return CopyItems<uint32_t>(views);
    case 8:
      return CopyItems<uint64_t>(views);
    default:
      const Axis axis = TakeInnermost(views);
      views.ForEach([&](const uint8_t* from, uint8_t* to) { CopyLine(from, to, axis, size); });
  }
}

}  // namespace feedline::strided
