#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstring>

#include "bindings/gil.h"
#include "mix/pairs.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;

namespace {

// A row of bytes for each image.
using Images = nb::ndarray<const uint8_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Output = nb::ndarray<uint8_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Pairs = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::c_contig, nb::device::cpu>;

// `out` may be `images` itself. An image that is paired with itself stays as it is.
template <typename Body>
void EachPair(const Images& images, const Pairs& pairs, const Output& out, Body body) {
  const size_t count = images.shape(0), size = images.shape(1);
  if (out.shape(0) != count || out.shape(1) != size) throw nb::value_error("shapes differ");
  const int64_t* rows = pairs.data();
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (static_cast<size_t>(rows[i]) >= count) throw nb::index_error("a row is outside the batch");
  }
  if (size == 0) return;
  GilReleased released;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const size_t first = rows[i] * size, second = rows[i + 1] * size;
    const mix::Pair pair{images.data() + first, images.data() + second, out.data() + first,
                         out.data() + second, size};
    if (first != second) {
      body(pair);
    } else if (pair.first != pair.first_out) {
      std::memcpy(pair.first_out, pair.first, size);
    }
  }
}

void Blend(const Images& images, const Pairs& pairs, const Output& out, mix::Sample sample,
           double share) {
  const auto start = [](const void* data) { return reinterpret_cast<uintptr_t>(data); };
  if ((start(images.data()) | start(out.data()) | images.shape(1)) % mix::SizeOf(sample)) {
    throw nb::value_error("the images are not aligned");
  }
  if (!(0 <= share && share <= 1)) throw nb::value_error("the share is not from 0 to 1");
  EachPair(images, pairs, out, [&](const mix::Pair& pair) { mix::Blend(pair, sample, share); });
}

void Exchange(const Images& images, const Pairs& pairs, const Output& out, size_t height,
              size_t width, size_t top, size_t bottom, size_t left, size_t right) {
  const size_t size = images.shape(1);
  if (size != 0 && (height == 0 || width == 0 || size % height || size / height % width)) {
    throw nb::value_error("the images are not made of such planes");
  }
  if (top > bottom || bottom > height || left > right || right > width) {
    throw nb::value_error("the box is outside the images");
  }
  const mix::Box box{height, width, top, bottom, left, right};
  EachPair(images, pairs, out, [&](const mix::Pair& pair) { mix::Exchange(pair, box); });
}

}  // namespace

NB_MODULE(mix, module) {
  nb::enum_<mix::Sample>(module, "Sample")
      .value("UINT8", mix::Sample::kUint8)
      .value("UINT16", mix::Sample::kUint16)
      .value("FLOAT16", mix::Sample::kFloat16)
      .value("FLOAT32", mix::Sample::kFloat32)
      .value("FLOAT64", mix::Sample::kFloat64);
  module.def("blend", Blend, "images"_a.noconvert(), "pairs"_a, "out"_a.noconvert(), "sample"_a,
             "share"_a);
  module.def("exchange", Exchange, "images"_a.noconvert(), "pairs"_a, "out"_a.noconvert(),
             "height"_a, "width"_a, "top"_a, "bottom"_a, "left"_a, "right"_a);
}
