#include "nufft/blocks.h"

#include <algorithm>
#include <stdexcept>

namespace feedline::nufft {

template <typename Real>
Blocks<Real>::Blocks(const LineKernels<Real>& kernels, const CentredFft<Real>& planes,
                     const CentredFft<Real>& rows, size_t width, Bytes mask)
    : kernels_(kernels), planes_(planes), rows_(rows), step_(2 * kernels.lanes) {
  const size_t lines = planes.size() * rows.size();
  if (mask.size() % width != 0 || mask.size() / width != lines) {
    throw std::invalid_argument("the mask does not fit the shape");
  }
  if (mask.size() > UINT32_MAX || pitch() > UINT32_MAX) {
    throw std::invalid_argument("the shape is too large");
  }
  // The mask is read once, so that the lists agree even if another thread changes it.
  std::vector<uint8_t> copy(mask.begin(), mask.end()), used(width);
  std::vector<uint32_t> next(lines);  // each line's first sample that is not yet in a block
  for (size_t line = 0; line < lines; ++line) {
    uint8_t* __restrict const cells = &copy[line * width];
    uint8_t* __restrict const any = used.data();
    uint32_t count = 0;
    for (size_t column = 0; column < width; ++column) {
      cells[column] = cells[column] != 0;
      any[column] |= cells[column];
      count += cells[column];
    }
    next[line] = samples_;
    samples_ += count;
  }
  for (size_t column = 0; column < width; ++column) {
    if (used[column]) columns_.push_back(column);
  }
  for (size_t first = 0; first < columns_.size(); first += kernels.lanes) {
    blocks_.push_back(ListSamples(copy.data(), width, first, next));
  }
}

// The block of the columns from `first` on.
template <typename Real>
auto Blocks<Real>::ListSamples(const uint8_t* mask, size_t width, size_t first,
                               std::vector<uint32_t>& next) const -> Block {
  const size_t lanes = std::min(kernels_.lanes, columns_.size() - first);
  Block block;
  std::vector<uint8_t> used(rows_.size());
  for (size_t line = 0; line < next.size(); ++line, mask += width) {
    // A branch on each cell of a random mask would be guessed wrongly too often.
    uint32_t found[kMaxLanes], count = 0;
    for (size_t lane = 0; lane < lanes; ++lane) {
      found[count] = lane;
      count += mask[columns_[first + lane]];
    }
    if (count == 0) continue;
    const uint32_t after = Offset(planes_.after(), rows_.after(), line), before = Before(line);
    if (count == kernels_.lanes) {
      block.runs.push_back({next[line], after, before});
    } else {
      for (uint32_t i = 0; i < count; ++i) {
        block.singles.push_back({next[line] + i, after + found[i], before + found[i]});
      }
    }
    next[line] += count;
    used[line % rows_.size()] = true;
  }
  for (size_t row = 0; row < used.size(); ++row) {
    if (used[row]) block.rows.push_back(row);
  }
  block.singles.shrink_to_fit();
  return block;
}

template <typename Real>
void Blocks<Real>::AlongRows(Real* data, Real* scratch, Prefetch ahead) const {
  const size_t plane_pitch = plane_elements() * step_;
  for (size_t left = planes_.size(); left > 0; --left, data += plane_pitch) {
    const Prefetch next{reinterpret_cast<const char*>(data + plane_pitch), ahead.stride_bytes,
                        ahead.count};
    rows_.Run(kernels_, data, scratch, left > 1 ? next : ahead);
  }
}

template <typename Real>
void Blocks<Real>::AlongPlanes(const Block& block, const std::vector<uint32_t>& places, Real* data,
                               Real* scratch) const {
  if (planes_.is_identity()) return;
  const size_t plane_pitch = plane_elements() * step_;
  for (const size_t row : block.rows) {
    Real* const start = data + places[row] * step_;
    kernels_.copy(start, plane_pitch, planes_.size(), scratch, step_);
    planes_.Run(kernels_, scratch, scratch + planes_.size() * step_);
    kernels_.copy(scratch, step_, planes_.size(), start, plane_pitch);
  }
}

template <typename Real>
void Blocks<Real>::Forward(size_t index, Real* data, const Real* weights, Real* samples,
                           Real* scratch, Prefetch ahead) const {
  const Block& block = blocks_[index];
  AlongRows(data, scratch, ahead);
  AlongPlanes(block, rows_.after(), data, scratch);
  kernels_.take(data, block.runs.data(), block.runs.size(), weights, samples);
  const Real* const imaginary = data + kernels_.lanes;
  for (const SamplePlace& place : block.singles) {
    const Real weight = weights ? weights[place.sample] : 1;
    const Real re = data[place.after] * weight, im = imaginary[place.after] * weight;
    samples[size_t{2} * place.sample] = re;
    samples[size_t{2} * place.sample + 1] = im;
  }
}

template <typename Real>
void Blocks<Real>::Adjoint(size_t index, const Real* samples, Real* data, Real* scratch,
                           Prefetch ahead) const {
  const Block& block = blocks_[index];
  if (block.runs.size() < planes_.size() * rows_.size()) std::fill_n(data, pitch(), Real{0});
  kernels_.put(samples, block.runs.data(), block.runs.size(), data);
  Real* const imaginary = data + kernels_.lanes;
  for (const SamplePlace& place : block.singles) {
    data[place.before] = samples[size_t{2} * place.sample];
    imaginary[place.before] = samples[size_t{2} * place.sample + 1];
  }
  AlongPlanes(block, rows_.before(), data, scratch);
  AlongRows(data, scratch, ahead);
}

template class Blocks<float>;
template class Blocks<double>;

}  // namespace feedline::nufft
