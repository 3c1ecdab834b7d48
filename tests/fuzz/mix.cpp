// Mixup's loops over any bits and odd sizes down to 1 x 1, in place and into other memory.
#include <cmath>

#include "fuzz/input.h"
#include "mix/pairs.h"

using namespace feedline;
using namespace feedline::mix;

namespace {

struct Images {
  Buffer first, second;
};

Images Fill(Bytes bytes, size_t size) {
  Images images{Buffer(size), Buffer(size)};
  for (size_t i = 0; i < size && !bytes.empty(); ++i) {
    images.first[i] = bytes[i % bytes.size()];
    images.second[i] = bytes[(7 * i + 3) % bytes.size()];
  }
  return images;
}

template <typename Body>
Images Mixed(const Images& given, bool in_place, Body body) {
  const size_t size = given.first.size();
  Images out = in_place ? given : Images{Buffer(size, 1), Buffer(size, 2)};
  const Images& from = in_place ? out : given;
  body(Pair{from.first.data(), from.second.data(), out.first.data(), out.second.data(), size});
  return out;
}

template <typename Integer>
void CheckLevels(const Images& given, const Images& out, double share) {
  const auto at = [](const Buffer& image, size_t i) {
    return reinterpret_cast<const Integer*>(image.data())[i];
  };
  for (size_t i = 0; i < given.first.size() / sizeof(Integer); ++i) {
    const double a = at(given.first, i), b = at(given.second, i);
    REQUIRE(std::abs(at(out.first, i) - (a * share + b * (1 - share))) < 0.51);
    REQUIRE(std::abs(at(out.second, i) - (b * share + a * (1 - share))) < 0.51);
  }
}

void CheckBlend(Input& input) {
  const auto sample = static_cast<Sample>(input.Between(0, 4));
  const double share = input.Between(0, 1000) / 1000.0;
  const Images given = Fill(input.bytes(), input.Between(1, 200) * SizeOf(sample));
  const Images out = Mixed(given, input.Flag(), [&](Pair pair) { Blend(pair, sample, share); });
  if (sample == Sample::kUint8) CheckLevels<uint8_t>(given, out, share);
  if (sample == Sample::kUint16) CheckLevels<uint16_t>(given, out, share);
}

void CheckExchange(Input& input) {
  Box box{};
  box.height = input.Between(1, 9), box.width = input.Between(1, 90);
  box.top = input.Between(0, box.height), box.bottom = input.Between(box.top, box.height);
  box.left = input.Between(0, box.width), box.right = input.Between(box.left, box.width);
  const Images given = Fill(input.bytes(), input.Between(1, 3) * box.height * box.width);
  const Images out = Mixed(given, input.Flag(), [&](Pair pair) { Exchange(pair, box); });
  for (size_t i = 0; i < given.first.size(); ++i) {
    const size_t y = i / box.width % box.height, x = i % box.width;
    const bool inside = box.top <= y && y < box.bottom && box.left <= x && x < box.right;
    REQUIRE(out.first[i] == (inside ? given.second : given.first)[i]);
    REQUIRE(out.second[i] == (inside ? given.first : given.second)[i]);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  CheckBlend(input);
  CheckExchange(input);
  return 0;
}
