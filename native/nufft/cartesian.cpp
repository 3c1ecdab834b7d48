#include "nufft/cartesian.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "common/simd.h"
#include "nufft/arena.h"
#include "nufft/team.h"

namespace feedline::nufft {
namespace {

// The blocks of a group of coils take at most this, unless one coil's take more.
constexpr size_t kGroupBytes = 4 << 20;
constexpr size_t kCacheLine = 64;

template <typename Real>
const LineKernels<Real>& ActiveKernels() {
  [[maybe_unused]] const Simd level = ActiveSimd();
#if defined(__x86_64__)
  if (level == Simd::kAvx512) return Avx512LineKernels<Real>();
  if (level == Simd::kAvx2) return Avx2LineKernels<Real>();
#endif
  return BaselineLineKernels<Real>();
}

// Missing axes come first, and have one pixel.
template <typename Real>
CentredFft<Real> FftAlong(Span<const CartesianAxis> axes, size_t index) {
  if (axes.empty() || axes.size() > 3) throw std::invalid_argument("a grid has 1 to 3 axes");
  const auto axis = index + axes.size() < 3 ? CartesianAxis{} : axes[index + axes.size() - 3];
  return {axis.size, axis.transformed};
}

}  // namespace

// One call's way through its coils.
//
// A group of coils may go in two halves, which are summed apart. Two threads then take a half each
// through all the stages, and their caches need not trade the blocks. Neither groups nor halves
// depend on the number of threads, so results do not.
template <typename Real>
class Cartesian<Real>::Call {
 public:
  Call(const Cartesian& plan, Span<const Real> maps, size_t coils, size_t threads, Arena& arena)
      : plan_(plan),
        kernels_(plan.kernels_),
        blocks_(plan.blocks_),
        maps_(maps.empty() ? nullptr : maps.data()),
        coils_(coils),
        lines_(plan.planes_.size() * plan.rows_.size()),
        width_(plan.columns_.size()),
        step_(2 * kernels_.lanes),
        coil_pitch_(blocks_.count() * blocks_.pitch()) {
    if (threads == 0) throw std::invalid_argument("there must be a thread");
    if (coils == 0) throw std::invalid_argument("there must be a coil");
    const size_t most = kGroupBytes / (coil_pitch_ * sizeof(Real) + 1);
    group_ = std::min(coils, most < 2 ? 1 : most / 2 * 2);
    halfway_ = arena.Take<Real>(group_ * coil_pitch_);
    // A second sum pays if the blocks are several times as large as it is.
    if (group_ > 1 && group_ * blocks_.columns().size() >= 3 * width_) {
      second_sum_ = arena.Take<Real>(2 * plan.pixels());
    }
    const size_t scratch = std::max(blocks_.scratch_elements(), plan.columns_.scratch_elements());
    for (size_t i = 0; i < threads; ++i) {
      // The element to spare takes the last block's empty lanes.
      const auto buffer = [&] { return arena.Take<Real>((width_ + 1) * step_); };
      workers_.push_back({buffer(), buffer(), buffer(), buffer(), arena.Take<Real>(scratch * step_),
                          arena.Take<Real>(2 * blocks_.samples())});
    }
  }

  void CheckSamples(size_t reals) const {
    if (reals % (2 * coils_) != 0 || reals / (2 * coils_) != blocks_.samples()) {
      throw std::invalid_argument("wrong count of samples");
    }
  }

  // Calls visit(first coil, end) for each group.
  template <typename Visit>
  void EachGroup(Visit visit) const {
    for (size_t first = 0; first < coils_; first += group_) {
      visit(first, std::min(coils_, first + group_));
    }
  }

  // The first stage, and its adjoint.
  void FromImages(const Real* images, size_t first, size_t end, Team& team) const {
    EachStrip(first, end, true, team, [&](const Strip& strip, const Worker& worker) {
      Load(images, strip, worker);
      plan_.columns_.Run(kernels_, worker.fft, worker.scratch, Ahead(images, strip));
      kernels_.to_blocks(worker.fft, plan_.after_.data(), blocks_.count(),
                         Halfway<&Blocks<Real>::Before>(strip));
    });
  }

  void ToImages(Real* images, size_t first, size_t end, Team& team) const {
    const bool halved = maps_ && second_sum_;
    EachStrip(first, end, halved, team, [&](const Strip& strip, const Worker& worker) {
      Clear(worker.fft);
      kernels_.from_blocks(Halfway<&Blocks<Real>::AfterInverse>(strip), blocks_.count(),
                           plan_.before_.data(), worker.fft);
      plan_.columns_.Run(kernels_, worker.fft, worker.scratch,
                         Memory(maps_ ? maps_ : images, strip.line));
      Store(worker.fft, strip, worker, images);
    });
    if (!halved || end < coils_) return;
    Share(lines_, team, [&](size_t line, const Worker&) {
      for (size_t i = line * 2 * width_; i < (line + 1) * 2 * width_; ++i)
        images[i] += second_sum_[i];
    });
  }

  // The normal operator when only the last axis is transformed, which needs no blocks.
  void ConvolveLines(const Real* weights, const Real* images, Real* out, Team& team) const {
    EachStrip(0, coils_, false, team, [&](const Strip& strip, const Worker& worker) {
      Load(images, strip, worker);
      plan_.columns_.Run(kernels_, worker.fft, worker.scratch);
      Clear(worker.inverse);
      kernels_.scale(worker.fft, plan_.after_.data(), weights, blocks_.columns().size(),
                     plan_.before_.data(), worker.inverse);
      plan_.columns_.Run(kernels_, worker.inverse, worker.scratch, Ahead(images, strip));
      Store(worker.inverse, strip, worker, out);
    });
  }

  // Adds the squared sizes of some lines of one coil's adjoint to sums[strip][place][lane].
  void AddSquares(const Real* grid, Span<const int64_t> cells, size_t first, size_t end,
                  Real* sums) const {
    const Worker& worker = workers_[0];
    for (size_t i = 0; i < cells.size(); ++i) {
      std::memcpy(worker.samples + 2 * i, grid + 2 * cells[i], 2 * sizeof(Real));
    }
    for (size_t block = 0; block < blocks_.count(); ++block) {
      blocks_.Adjoint(block, worker.samples, halfway_ + block * blocks_.pitch(), worker.scratch,
                      {});
    }
    const size_t lanes = kernels_.lanes;
    for (size_t line = first; line < end; line += lanes, sums += width_ * lanes) {
      const Strip strip{line, std::min(lanes, end - line), 0, 0, 1};
      Clear(worker.fft);
      kernels_.from_blocks(Halfway<&Blocks<Real>::AfterInverse>(strip), blocks_.count(),
                           plan_.before_.data(), worker.fft);
      plan_.columns_.Run(kernels_, worker.fft, worker.scratch);
      kernels_.add_squares(worker.fft, width_, sums);
    }
  }

  // Calls visit(coil, block, the block's data, worker, the next block as a Prefetch).
  template <typename Visit>
  void EachBlock(size_t first, size_t end, Team& team, Visit visit) const {
    const size_t count = blocks_.count(), total = (end - first) * count;
    Share(total, team, [&](size_t i, const Worker& worker) {
      Real* const data = halfway_ + i * blocks_.pitch();
      visit(first + i / count, i % count, data, worker,
            Fetching(data + blocks_.pitch(), plan_.rows_.size()));
    });
  }

 private:
  // The lines for one FFT, counted through all coils.
  struct Strip {
    size_t line, count;
    size_t group;                 // the first coil of its group
    size_t first_coil, end_coil;  // of its half of the group
  };

  template <typename Visit>
  void Share(size_t count, Team& team, Visit visit) const {
    const size_t shares = std::min(count, 8 * workers_.size());
    team.Run(shares, [&](size_t share, size_t worker) {
      for (size_t i = count * share / shares; i < count * (share + 1) / shares; ++i) {
        visit(i, workers_[worker]);
      }
    });
  }

  // With maps, one worker takes the same lines of all the coils of a half, in order. Without, a
  // strip may go on into the next coil, so that small images fill the lanes too.
  template <typename Visit>
  void EachStrip(size_t first, size_t end, bool halved, Team& team, Visit visit) const {
    const size_t lanes = kernels_.lanes, lines = maps_ ? lines_ : (end - first) * lines_;
    const size_t strips = (lines + lanes - 1) / lanes;
    const size_t middle = halved ? (first + end + 1) / 2 : end;
    const size_t edges[] = {first, maps_ ? middle : first + 1, end};
    const size_t halves = maps_ && middle < end ? 2 : 1;
    Share(halves * strips, team, [&](size_t i, const Worker& worker) {
      const size_t half = i / strips, line = i % strips * lanes;
      for (size_t coil = edges[half]; coil < edges[half + 1]; ++coil) {
        visit({coil * lines_ + line, std::min(lanes, lines - line), first, edges[half],
               edges[half + 1]},
              worker);
      }
    });
  }

  // Lanes to spare repeat the last line, to no effect.
  Lines<Real> LinesOf(const Real* images, size_t line, size_t count) const {
    Lines<Real> lines{{}, 2};
    for (size_t lane = 0; lane < kernels_.lanes; ++lane) {
      lines.start[lane] =
          const_cast<Real*>(images) + (line + std::min(lane, count - 1)) * 2 * width_;
    }
    return lines;
  }

  template <auto kOffset>
  Lines<Real> Halfway(const Strip& strip) const {
    Lines<Real> lines{{}, blocks_.pitch()};
    // Without blocks there is no memory to point into.
    for (size_t lane = 0; lane < kernels_.lanes && coil_pitch_ > 0; ++lane) {
      const size_t line = strip.line + std::min(lane, strip.count - 1);
      lines.start[lane] = halfway_ + (line / lines_ - strip.group) * coil_pitch_ +
                          (blocks_.*kOffset)(line % lines_);
    }
    return lines;
  }

  Prefetch Fetching(const Real* start, size_t elements) const {
    const size_t stride = std::max(kCacheLine, step_ * sizeof(Real));
    return {reinterpret_cast<const char*>(start), stride, elements * step_ * sizeof(Real) / stride};
  }

  Prefetch Memory(const Real* images, size_t line) const {
    return line < coils_ * lines_ ? Fetching(images + line * 2 * width_, width_) : Prefetch{};
  }

  // What the next strip will read.
  Prefetch Ahead(const Real* images, const Strip& strip) const {
    if (!maps_) return Memory(images, strip.line + strip.count);
    if (strip.line / lines_ + 1 < strip.end_coil) return Memory(maps_, strip.line + lines_);
    return Memory(maps_, strip.first_coil * lines_ + strip.line % lines_ + strip.count);
  }

  // The columns without a sample are zero.
  void Clear(Real* buffer) const {
    if (blocks_.columns().size() < width_) std::fill_n(buffer, width_ * step_, Real{0});
  }

  void Load(const Real* images, const Strip& strip, const Worker& worker) const {
    if (maps_ && strip.line / lines_ == strip.first_coil) {
      kernels_.load(LinesOf(images, strip.line % lines_, strip.count), width_, nullptr,
                    plan_.in_order_.data(), worker.image);
    }
    kernels_.load(LinesOf(maps_ ? maps_ : images, strip.line, strip.count), width_,
                  maps_ ? worker.image : nullptr, plan_.columns_.before().data(), worker.fft);
  }

  void Store(const Real* buffer, const Strip& strip, const Worker& worker, Real* images) const {
    const uint32_t* const places = plan_.columns_.after_inverse().data();
    if (!maps_)
      return kernels_.store(buffer, places, width_, LinesOf(images, strip.line, strip.count));
    const size_t coil = strip.line / lines_;
    Real* const sum = strip.first_coil == strip.group ? images : second_sum_;
    const Lines<Real> image = LinesOf(sum, strip.line % lines_, strip.count);
    if (coil == strip.first_coil && strip.group == 0) {
      std::fill_n(worker.sums, width_ * step_, Real{0});
    } else if (coil == strip.first_coil) {
      kernels_.load(image, width_, nullptr, plan_.in_order_.data(), worker.sums);
    }
    kernels_.accumulate(buffer, places, LinesOf(maps_, strip.line, strip.count), width_,
                        worker.sums);
    if (coil + 1 == strip.end_coil)
      kernels_.store(worker.sums, plan_.in_order_.data(), width_, image);
  }

  const Cartesian& plan_;
  const LineKernels<Real>& kernels_;
  const Blocks<Real>& blocks_;
  const Real* maps_;
  size_t coils_, lines_, width_, step_, coil_pitch_, group_;
  Real* halfway_;               // [coil of the group][block]
  Real* second_sum_ = nullptr;  // the image of the groups' second halves
  std::vector<Worker> workers_;
};

template <typename Real>
Cartesian<Real>::Cartesian(Span<const CartesianAxis> axes, Bytes mask)
    : kernels_(ActiveKernels<Real>()),
      planes_(FftAlong<Real>(axes, 0)),
      rows_(FftAlong<Real>(axes, 1)),
      columns_(FftAlong<Real>(axes, 2)),
      blocks_(kernels_, planes_, rows_, columns_.size(), mask),
      in_order_(columns_.size()) {
  for (const size_t column : blocks_.columns()) {
    after_.push_back(columns_.after()[column]);
    before_.push_back(columns_.before()[column]);
  }
  after_.resize(blocks_.count() * kernels_.lanes, 0);
  before_.resize(after_.size(), columns_.size());
  std::iota(in_order_.begin(), in_order_.end(), 0);
}

template <typename Real>
size_t Cartesian<Real>::WorkspaceBytes(size_t coils, size_t threads) const {
  Arena arena;
  Call(*this, {}, coils, threads, arena);
  return arena.needed();
}

template <typename Real>
void Cartesian<Real>::Forward(const Images<const Real>& images, Span<Real> samples,
                              Span<uint8_t> memory, size_t threads) const {
  Arena arena(memory);
  const Call call(*this, images.maps, images.coils, threads, arena);
  images.Check(pixels());
  call.CheckSamples(samples.size());
  Team team(threads);
  call.EachGroup([&](size_t first, size_t end) {
    call.FromImages(images.pixels.data(), first, end, team);
    call.EachBlock(first, end, team,
                   [&](size_t coil, size_t block, Real* data, const Worker& worker, Prefetch next) {
                     Real* const own = samples.data() + coil * 2 * blocks_.samples();
                     blocks_.Forward(block, data, nullptr, own, worker.scratch, next);
                   });
  });
}

template <typename Real>
void Cartesian<Real>::Adjoint(Span<const Real> samples, const Images<Real>& images,
                              Span<uint8_t> memory, size_t threads) const {
  Arena arena(memory);
  const Call call(*this, images.maps, images.coils, threads, arena);
  images.Check(pixels());
  call.CheckSamples(samples.size());
  Team team(threads);
  call.EachGroup([&](size_t first, size_t end) {
    call.EachBlock(first, end, team,
                   [&](size_t coil, size_t block, Real* data, const Worker& worker, Prefetch next) {
                     const Real* const own = samples.data() + coil * 2 * blocks_.samples();
                     blocks_.Adjoint(block, own, data, worker.scratch, next);
                   });
    call.ToImages(images.pixels.data(), first, end, team);
  });
}

template <typename Real>
void Cartesian<Real>::Normal(Span<const Real> weights, const Images<const Real>& images,
                             Span<Real> out, Span<uint8_t> memory, size_t threads) const {
  Arena arena(memory);
  const Call call(*this, images.maps, images.coils, threads, arena);
  images.Check(pixels());
  Images<Real>{out, images.maps, images.coils}.Check(pixels());
  if (weights.size() != blocks_.samples()) throw std::invalid_argument("wrong count of weights");
  Team team(threads);
  // Then every line has the mask and the weights of the first.
  if (planes_.is_identity() && rows_.is_identity()) {
    return call.ConvolveLines(weights.data(), images.pixels.data(), out.data(), team);
  }
  call.EachGroup([&](size_t first, size_t end) {
    call.FromImages(images.pixels.data(), first, end, team);
    call.EachBlock(first, end, team,
                   [&](size_t, size_t block, Real* data, const Worker& worker, Prefetch next) {
                     blocks_.Forward(block, data, weights.data(), worker.samples, worker.scratch,
                                     {});
                     blocks_.Adjoint(block, worker.samples, data, worker.scratch, next);
                   });
    call.ToImages(out.data(), first, end, team);
  });
}

template <typename Real>
void Cartesian<Real>::SumOfSquares(Span<const Real> grids, Span<const int64_t> cells,
                                   size_t first_line, Span<Real> out, Span<uint8_t> memory) const {
  Arena arena(memory);
  const Call call(*this, {}, 1, 1, arena);
  call.CheckSamples(2 * cells.size());
  const size_t width = columns_.size(), lanes = kernels_.lanes, lines = out.size() / width;
  const auto is_outside = [&](int64_t cell) { return static_cast<size_t>(cell) >= pixels(); };
  if (grids.size() % (2 * pixels()) != 0 || out.size() % width != 0 || out.size() > pixels() ||
      first_line > pixels() / width - lines ||
      std::any_of(cells.begin(), cells.end(), is_outside)) {
    throw std::invalid_argument("the grids or the lines do not fit the plan");
  }
  std::vector<Real> sums((lines + lanes - 1) / lanes * width * lanes);
  for (size_t start = 0; start < grids.size(); start += 2 * pixels()) {
    call.AddSquares(grids.data() + start, cells, first_line, first_line + lines, sums.data());
  }
  for (size_t line = 0; line < lines; ++line) {
    const Real* const own = sums.data() + line / lanes * width * lanes + line % lanes;
    for (size_t i = 0; i < width; ++i)
      out[line * width + i] = own[columns_.after_inverse()[i] * lanes];
  }
}

template class Cartesian<float>;
template class Cartesian<double>;

}  // namespace feedline::nufft
