// Strided copies of any small shape, order of axes, direction and padding, against a plain loop.
#include <cstring>
#include <numeric>

#include "fuzz/input.h"
#include "strided/copy.h"

using namespace feedline;

namespace {

struct View {
  std::vector<ptrdiff_t> steps;
  ptrdiff_t first = 0;
  // It ends with the last item, so that the sanitizer sees a byte too many.
  size_t bytes = 0;
};

View ChooseView(Input& input, const std::vector<ptrdiff_t>& shape, ptrdiff_t item) {
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (int64_t n = input.Between(0, 23); n > 0; --n) {
    std::next_permutation(order.begin(), order.end());
  }
  const int64_t reversed = input.Between(0, 15), padded = input.Between(0, 15);
  View view{std::vector<ptrdiff_t>(shape.size()), 0, static_cast<size_t>(item)};
  ptrdiff_t step = item;
  for (size_t axis : order) {
    const bool backwards = reversed >> axis & 1;
    view.steps[axis] = backwards ? -step : step;
    view.first += backwards ? (shape[axis] - 1) * step : 0;
    view.bytes += (shape[axis] - 1) * step;
    step *= shape[axis] + (padded >> axis & 1);
  }
  return view;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  const ptrdiff_t item = input.Between(1, 8);
  std::vector<ptrdiff_t> shape(input.Between(0, 4));
  ptrdiff_t count = 1;
  for (ptrdiff_t& length : shape) {
    count *= length = input.Between(1, std::min<ptrdiff_t>(count < 20 ? 300 : 20, 6000 / count));
  }
  const View from = ChooseView(input, shape, item), to = ChooseView(input, shape, item);
  Buffer source(from.bytes), target(to.bytes), expected(to.bytes);
  for (size_t n = 0; n < source.size(); ++n) source[n] = n * 7 + n / 256;
  for (ptrdiff_t n = 0; n < count; ++n) {
    ptrdiff_t rest = n, read = from.first, written = to.first;
    for (size_t axis = 0; axis < shape.size(); rest /= shape[axis++]) {
      read += rest % shape[axis] * from.steps[axis];
      written += rest % shape[axis] * to.steps[axis];
    }
    std::memcpy(&expected[written], &source[read], item);
  }
  std::vector<strided::Axis> axes;
  for (size_t n = 0; n < shape.size(); ++n) axes.push_back({shape[n], from.steps[n], to.steps[n]});
  strided::Copy(&source[from.first], &target[to.first], axes, item);
  REQUIRE(target == expected);
  return 0;
}
