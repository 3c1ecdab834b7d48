// Random boxes for any image and any ranges that the arguments allow.
#include "order/boxes.h"

#include <cmath>

#include "fuzz/input.h"
#include "plans/window.h"

using namespace feedline;
using namespace feedline::order;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  const int64_t longest = int64_t{1} << input.Between(0, 32);
  const int64_t height = input.Between(1, longest), width = input.Between(1, longest);
  const double least = input.Between(0, 100) / 100.0, most = std::min(1.0, least * 3);
  const int widest_power = input.Flag() ? 1000 : 3;
  const int power = input.Between(-widest_power, widest_power);
  const BoxRanges ranges{least, most, std::ldexp(1, power),
                         std::ldexp(1, input.Between(power, widest_power))};
  const uint64_t key = input.Between(0, 1 << 20);

  const auto is_inside = [&](const Box& box) {
    return box.top >= 0 && box.top + box.height <= height && box.left >= 0 &&
           box.left + box.width <= width;
  };
  const Box window = RandomWindow(key, height, width, ranges, 3, 1);
  REQUIRE(is_inside(window) && window.height > 0 && window.width > 0);
  const Box erased = ErasedBox(key, height, width, input.Between(1, 100), ranges);
  REQUIRE(erased.top == -1 ||
          (is_inside(erased) && erased.height < height && erased.width < width));

  const auto crop = static_cast<plans::Crop>(input.Between(0, 4));
  const plans::Size wanted{input.Between(1, 300), input.Between(1, 300)};
  const int64_t border = crop == plans::Crop::kRandom ? input.Between(0, 400) : 0;
  const plans::Recipe recipe{crop, wanted, {border, border / 2}, ranges, input.Flag(), {}};
  const plans::Size resized{input.Between(1, longest), input.Between(1, longest)};
  const image::Plan plan = plans::ChooseWindow(recipe, key, {height, width}, resized).plan;
  REQUIRE(is_inside({plan.y.start, plan.x.start, plan.y.length, plan.x.length}));
  for (const image::Axis& axis : {plan.y, plan.x}) {
    REQUIRE(axis.offset >= 0 && axis.size > 0 && axis.offset + axis.size <= axis.resized);
  }
  return 0;
}
