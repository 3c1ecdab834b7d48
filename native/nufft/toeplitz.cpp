#include "nufft/toeplitz.h"

#include <algorithm>
#include <stdexcept>

namespace feedline::nufft {

template <typename Real>
size_t Toeplitz<Real>::WorkspaceBytes(size_t coils, size_t threads) const {
  Arena arena;
  grid_.Reserve(grid_.Groups(coils), threads, arena);
  return arena.needed();
}

template <typename Real>
void Toeplitz<Real>::Apply(Span<const Real> spectrum, const Images<const Real>& in, Span<Real> out,
                           Span<uint8_t> memory, size_t threads) const {
  const size_t slabs = grid_.axis(kSlab).cells(), rows = grid_.axis(kRow).cells();
  const size_t columns = grid_.axis(kColumn).cells();
  in.Check(grid_.pixels());
  Images<Real>{out, in.maps, in.coils}.Check(grid_.pixels());
  if (spectrum.size() != slabs * rows * columns) throw std::invalid_argument("wrong spectrum size");
  const auto groups = grid_.Groups(in.coils);
  Arena arena(memory);
  const Workspace<Real> space = grid_.Reserve(groups, threads, arena);
  Team team(threads);
  for (const auto& group : groups) {
    grid_.FromImages(in, group, space, team);
    const size_t batches = (slabs + group.batch - 1) / group.batch;
    const size_t shares = std::min(batches, 4 * threads);
    team.Run(shares, [&](size_t share, size_t worker) {
      Real* held[kMaxLanes];
      for (size_t i = 0; i < group.batch; ++i) {
        held[i] = space.workers[worker].slabs + i * group.slab_pitch;
        std::fill_n(held[i], group.slab_pitch, Real{0});
      }
      for (size_t batch = batches * share / shares; batch < batches * (share + 1) / shares;
           ++batch) {
        const size_t first = batch * group.batch, count = std::min(group.batch, slabs - first);
        grid_.ExpandSlabs(group, space, worker, first, count, held);
        for (size_t line = 0; line < count * rows; ++line) {
          group.kernels->scale_cells[group.order](
              &spectrum[(first * rows + line) * columns], columns,
              held[line / rows] + line % rows * group.row_pitch);
        }
        grid_.CollapseSlabs(group, space, worker, first, count, held);
      }
    });
    grid_.ToImages({out, in.maps, in.coils}, group, space, team);
  }
}

template class Toeplitz<float>;
template class Toeplitz<double>;

}  // namespace feedline::nufft
