// Runs the NUFFT and the Cartesian FFT on several threads, for a build with a sanitizer or for
// another processor. Fails if the number of threads changes a result, or an adjoint is wrong.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "native/checks.h"
#include "nufft/cartesian.h"
#include "nufft/plan.h"
#include "nufft/toeplitz.h"

using namespace feedline;
using namespace feedline::nufft;

namespace {

template <typename T>
std::vector<T> Noise(size_t count) {
  static std::mt19937 engine;
  std::vector<T> values(count);
  for (T& value : values) value = std::normal_distribution<T>()(engine);
  return values;
}

template <typename Real>
bool Check(size_t ndim, size_t coils, size_t width) {
  constexpr size_t kPoints = 500;
  const size_t cells = width <= 6 ? 12 : 32, side = cells / 2 + 1;
  const auto kernel = Noise<double>((width + 1) * width);
  const std::vector<AxisSpec> axes(ndim, {side, cells, width, Readable(kernel), {}});
  const std::vector<AxisSpec> plain(ndim, {side, cells, 1, {}, {}});
  const size_t pixels = std::pow(side, ndim);
  auto om = Noise<double>(kPoints * ndim);
  std::fill_n(om.begin(), 100 * ndim, 0.1);
  const auto x = Noise<Real>(2 * pixels), maps = Noise<Real>(2 * pixels * coils);
  const auto y = Noise<Real>(2 * kPoints * coils), spectrum = Noise<Real>(std::pow(cells, ndim));
  const Images<const Real> images{Readable(x), Readable(maps), coils};

  const auto run = [&](size_t threads) {
    const auto bytes = Points<Real>::Bytes(kPoints, ndim);
    std::vector<uint8_t> storage(bytes[0]), scratch(bytes[1]);
    const Plan<Real> plan(Readable(om), Readable(axes), Writable(storage), Writable(scratch),
                          threads);
    const Toeplitz<Real> toeplitz(Readable(plain));
    std::vector<uint8_t> memory(plan.WorkspaceBytes(coils, threads));
    std::vector<uint8_t> other(toeplitz.WorkspaceBytes(coils, threads));
    std::array<std::vector<Real>, 3> out{y, x, x};
    plan.Forward(images, Writable(out[0]), Writable(memory), threads);
    plan.Adjoint(Readable(y), {Writable(out[1]), images.maps, coils}, Writable(memory), threads);
    toeplitz.Apply(Readable(spectrum), images, Writable(out[2]), Writable(other), threads);
    return out;
  };
  const auto alone = run(1);
  const double there = std::inner_product(y.begin(), y.end(), alone[0].begin(), 0.0);
  const double back = std::inner_product(x.begin(), x.end(), alone[1].begin(), 0.0);
  return run(4) == alone && std::abs(there - back) < 1e-3 * std::abs(there);
}

template <typename Real>
bool CheckCartesian(const std::vector<CartesianAxis>& axes, size_t coils, bool has_maps) {
  size_t pixels = 1;
  for (const auto& axis : axes) pixels *= axis.size;
  std::vector<uint8_t> mask;
  for (float value : Noise<float>(pixels)) mask.push_back(value > 0 || mask.empty());
  const size_t points = std::count(mask.begin(), mask.end(), 1);
  const auto x = Noise<Real>(2 * pixels * (has_maps ? 1 : coils));
  const auto maps = Noise<Real>(2 * pixels * coils * has_maps);
  const auto y = Noise<Real>(2 * points * coils), weights = Noise<Real>(points);
  const Images<const Real> images{Readable(x), Readable(maps), coils};
  const Cartesian<Real> plan(Readable(axes), Readable(mask));

  const auto run = [&](size_t threads) {
    std::vector<uint8_t> memory(plan.WorkspaceBytes(coils, threads));
    std::array<std::vector<Real>, 3> out{y, x, x};
    plan.Forward(images, Writable(out[0]), Writable(memory), threads);
    plan.Adjoint(Readable(y), {Writable(out[1]), images.maps, coils}, Writable(memory), threads);
    plan.Normal(Readable(weights), images, Writable(out[2]), Writable(memory), threads);
    return out;
  };
  const auto alone = run(1);
  const double there = std::inner_product(y.begin(), y.end(), alone[0].begin(), 0.0);
  const double back = std::inner_product(x.begin(), x.end(), alone[1].begin(), 0.0);
  // Without maps, the squares of all lines but the first are those of the adjoint.
  std::vector<int64_t> cells;
  for (size_t i = 0; i < pixels; ++i) {
    if (mask[i]) cells.push_back(i);
  }
  std::vector<Real> grids(2 * pixels * coils, 1), squares(pixels - axes.back().size);
  for (size_t i = 0; i < y.size(); ++i) {
    grids[2 * (i / 2 / points * pixels + cells[i / 2 % points]) + i % 2] = y[i];
  }
  std::vector<uint8_t> memory(plan.WorkspaceBytes(1, 1));
  plan.SumOfSquares(Readable(grids), Readable(cells), 1, Writable(squares), Writable(memory));
  for (size_t i = 0; i < squares.size() && !has_maps; ++i) {
    double expected = 0;
    for (size_t at = 2 * (i + axes.back().size); at < x.size(); at += 2 * pixels) {
      expected += std::pow(std::hypot(alone[1][at], alone[1][at + 1]), 2);
    }
    if (std::abs(squares[i] - expected) > 1e-4 * expected) return false;
  }
  return run(2) == alone && run(5) == alone && std::abs(there - back) < 1e-3 * std::abs(there);
}

}  // namespace

int main() {
  for (size_t ndim : {1, 2, 3}) {
    for (size_t coils : {2, 3, 13}) {
      REQUIRE(Check<float>(ndim, coils, 2 + coils % 3));
      REQUIRE(Check<double>(ndim, coils, 2 + coils % 3));
    }
  }
  // Sizes of each kind of FFT, and axes that the normal operator leaves out.
  const std::vector<std::vector<CartesianAxis>> grids = {
      {{97}},       {{24}, {23}}, {{35, false}, {46}}, {{9}, {40, false}},
      {{3}, {211}}, {{211}, {5}}, {{6}, {7}, {20}},    {{5, false}, {18}, {11}}};
  for (const auto& axes : grids) {
    for (size_t coils : {1, 2, 5}) {
      for (bool has_maps : {false, true}) {
        REQUIRE(CheckCartesian<float>(axes, coils, has_maps));
        REQUIRE(CheckCartesian<double>(axes, coils, has_maps));
      }
    }
  }
  // Each width has kernels of its own, for each size of a group of coils.
  for (size_t width = 2; width <= kMaxTaps; width += width < 8 ? 1 : 2) {
    for (size_t coils : {1, 2, 4, 8}) {
      REQUIRE(width > kMaxWidth<float> || Check<float>(1 + width % 2, coils, width));
      REQUIRE(Check<double>(1 + width % 2, coils, width));
      // Images and volumes have different kernels.
      REQUIRE(width > 6 || Check<float>(2 + width % 2, coils, width));
    }
  }
}
