// Any steps on an image of any type and size. Nothing may be written outside the image's place, and
// the result may not depend on the layout, the order of the channels, or what memory held before.
#include <bitset>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "augment/program.h"
#include "fuzz/input.h"
#include "image/render.h"

using namespace feedline;
using namespace feedline::augment;
using image::Format;
using image::Plan;

namespace {

constexpr size_t kSampleSizes[] = {1, 2, 2, 4};
constexpr uint8_t kUntouched = 0xa5;

struct Size {
  int64_t height, width;
};

// Sides of 1 to 3 are common, and some are longer than two vectors.
Size AnySize(Input& input) {
  constexpr Size kLargest[] = {{3, 3}, {20, 20}, {5, 200}, {150, 4}, {40, 70}};
  const Size largest = kLargest[input.Between(0, 4)];
  return {input.Between(1, largest.height), input.Between(1, largest.width)};
}

// Usually from `low` to `high`, and now and then far outside.
double AnyAmount(double low, double high, Input& input) {
  constexpr double kExtremes[] = {0, 1, 1e-300, 1e-7, 3e4, 7e4, 3e9, 1e19, 1e300};
  const int64_t choice = input.Between(0, 255);
  if (choice <= 224) return low + (high - low) * choice / 224;
  return kExtremes[choice % std::size(kExtremes)] * (low < 0 && choice > 240 ? -1 : 1);
}

// Noise, a narrow range of levels, or one level. Floats are from 0 to 1.
Buffer AnyValues(size_t size, size_t count, Input& input) {
  constexpr uint32_t kMasks[] = {0xffff, 0xffff, 0x1717, 0};
  const uint32_t seed = input.Between(0, 255), mask = kMasks[seed % 4];
  Buffer values(count * size);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t bits = ((i + seed) * (i + 7) * 2654435761u >> 9 & mask) ^ seed * 257;
    const float share = bits / 65535.f;
    const uint32_t words[] = {bits, ~bits, seed, bits};
    std::memcpy(&values[i * size], size == 4 ? static_cast<const void*>(&share) : words, size);
  }
  return values;
}

// An image, and what to do to it.
struct Job {
  Sample sample;
  size_t sample_size, channels;
  Size source, result;
  Buffer pixels, fills;
  std::vector<double> table;
  bool is_sound = true;  // The steps suit the image, so they may not be refused.

  bool computes() const { return sample != Sample::kFloat16 && sample != Sample::kOpaque; }

  void Add(Kind kind, std::vector<double> values, Input& input) {
    values.insert(values.begin(), static_cast<int>(kind));
    values.resize(kStepFields);
    const Buffer fill = AnyValues(sample_size, channels, input);
    for (size_t c = 0; c < channels; ++c) values.push_back(fill[c] * 300.0 - 900);
    table.insert(table.end(), values.begin(), values.end());
    fills.insert(fills.end(), fill.begin(), fill.end());
  }
};

std::vector<double> AnyMatrix(Size from, Input& input) {
  const double height = from.height, width = from.width;
  const auto whole = [&](int64_t most) { return static_cast<double>(input.Between(-most, most)); };
  const auto slope = [&] { return AnyAmount(-2, 2, input); };
  const auto shift = [&](double side) { return AnyAmount(-side, side, input); };
  switch (input.Between(0, 7)) {
    case 0:  // whole pixels, as for borders
      if (input.Flag()) return {0, whole(1), width + whole(2), whole(1), 0, whole(from.height)};
      return {whole(1), 0, whole(from.width), 0, whole(1), whole(from.height)};
    case 1:
      return {1, 0, shift(width), 0, 1, 0};
    case 2:
      return {1, 0, 0, 0, 1, shift(height)};
    case 3:
      if (input.Flag()) return {1, slope(), 0, 0, 1, 0};
      return {1, 0, 0, slope(), 1, 0};
    case 4:
      return {slope(), 0, shift(width), 0, slope(), shift(height)};
    case 5: {
      const double angle = input.Between(0, 239) * M_PI / 120, x = width / 2, y = height / 2;
      const double cos = std::cos(angle), sin = std::sin(angle);
      return {cos, sin, x - cos * x - sin * y, -sin, cos, y + sin * x - cos * y};
    }
    case 6: {  // too steep for fixed point, but the diagonal stays inside
      const double steep = std::ldexp(1.0, input.Between(8, 40));
      return {steep, -steep, width / 2, 0, 1, shift(1)};
    }
    default:
      return {slope(), slope(), shift(width), slope(), slope(), shift(height)};
  }
}

// One of the eight flips and quarter turns, which keep every pixel.
void AddTurn(Job& job, Input& input) {
  const double x = input.Flag() ? -1 : 1, y = input.Flag() ? -1 : 1;
  const double height = job.result.height, width = job.result.width;
  const double left = x < 0 ? width : 0, top = y < 0 ? height : 0;
  if (input.Flag()) return job.Add(Kind::kWarp, {x, 0, left, 0, y, top, 0, height, width}, input);
  std::swap(job.result.height, job.result.width);
  job.Add(Kind::kWarp, {0, x, left, y, 0, top, 0, width, height}, input);
}

void AddWarp(Job& job, Input& input) {
  if (input.Between(0, 5) == 0) return AddTurn(job, input);
  std::vector<double> values = AnyMatrix(job.result, input);
  const int64_t resampling = job.computes() ? input.Between(0, 2) : 0;
  if (input.Flag()) job.result = AnySize(input);
  for (const int64_t value : {resampling, job.result.height, job.result.width}) {
    values.push_back(value);
  }
  job.Add(Kind::kWarp, values, input);
}

void AddChange(Job& job, Input& input) {
  constexpr double kWhite[] = {255, 65535, 1, 1, 1};
  const double white = kWhite[static_cast<int>(job.sample)];
  // Warps have the most routes, so they get the most turns.
  const int64_t choice = input.Between(0, static_cast<int>(Kind::kWarp) + 6);
  if (choice >= static_cast<int>(Kind::kWarp) || !job.computes()) return AddWarp(job, input);
  const Kind kind = static_cast<Kind>(choice);
  const bool mixes = Kind::kSaturation <= kind && kind <= Kind::kGrayscale;
  if ((mixes || kind == Kind::kContrast) && job.channels != 1 && job.channels != 3) {
    job.is_sound = false;
  }
  switch (kind) {
    case Kind::kPosterize:
      return job.Add(kind, {static_cast<double>(input.Between(0, 8))}, input);
    case Kind::kSolarize:
    case Kind::kSolarizeAdd:
      return job.Add(kind, {AnyAmount(0, white, input), AnyAmount(0, white, input)}, input);
    case Kind::kHue:
      return job.Add(kind, {input.Between(-100, 100) / 200.0}, input);
    case Kind::kBlur:
      return job.Add(kind, {std::min(AnyAmount(0, 4, input), 30.0)}, input);
    default:
      return job.Add(kind, {AnyAmount(0, 2, input)}, input);
  }
}

void AddErasure(Job& job, Input& input) {
  const int64_t top = input.Between(0, job.result.height);
  const int64_t left = input.Between(0, job.result.width);
  const int64_t values[] = {top,
                            left,
                            input.Between(0, job.result.height - top),
                            input.Between(0, job.result.width - left),
                            input.Between(0, 2),
                            input.Between(0, 255) << 45};
  job.Add(Kind::kErase, {std::begin(values), std::end(values)}, input);
}

// The output, with a margin of `margin` pixels on each side of the image.
Buffer Draw(const Job& job, const Format& format, int64_t margin, bool reversed,
            Augmenter& augmenter) {
  const auto [height, width] = job.source;
  const Plan plan{{0, height, height, 0, height},
                  {0, width, width, 0, width},
                  0,
                  job.result.height + 2 * margin,
                  job.result.width + 2 * margin,
                  1,
                  1,
                  margin,
                  margin};
  const int64_t channels = job.channels, bytes = job.sample_size, pixel = channels * bytes;
  const image::View view{job.pixels.data() + (reversed ? pixel - bytes : 0),
                         job.sample,
                         job.sample_size,
                         height,
                         width,
                         channels,
                         width * pixel,
                         pixel,
                         reversed ? -bytes : bytes};
  const auto paint = [&](const Plan& part, const Format& as, uint8_t* out) {
    image::Render(view, part, as, out);
  };
  Buffer out(plan.canvas_height * plan.canvas_width * channels * format.sample_size, kUntouched);
  const Steps steps{Readable(job.table), Readable(job.fills), job.sample, job.sample_size,
                    reversed};
  augmenter.Render(paint, plan, format, steps, Writable(out));
  return out;
}

// `planes` has a margin of one pixel, and `pixels` has none.
void Compare(const Buffer& planes, const Buffer& pixels, const Job& job, size_t bytes,
             bool reversed) {
  const auto [height, width] = job.result;
  const uint8_t* value = planes.data();
  for (size_t plane = 0; plane < job.channels; ++plane) {
    const size_t c = reversed ? job.channels - 1 - plane : plane;
    for (int64_t y = -1; y <= height; ++y) {
      for (int64_t x = -1; x <= width; ++x, value += bytes) {
        if (y < 0 || y == height || x < 0 || x == width) {
          REQUIRE(std::count(value, value + bytes, kUntouched) == static_cast<int64_t>(bytes));
        } else {
          const size_t place = (y * width + x) * job.channels + c;
          REQUIRE(std::equal(value, value + bytes, &pixels[place * bytes]));
        }
      }
    }
  }
}

// Prints a digest of all results at the end, which the runner compares between vector levels. It
// does not depend on the order of the inputs, or on how often libFuzzer repeats one.
class Digest {
 public:
  ~Digest() { std::printf("digest of results: %zx\n", std::hash<Bits>()(seen_)); }

  void Add(const Buffer& result) {
    const std::string_view bytes(reinterpret_cast<const char*>(result.data()), result.size());
    seen_.set(std::hash<std::string_view>()(bytes) % seen_.size());
  }

 private:
  using Bits = std::bitset<1 << 22>;
  Bits seen_;
};

Digest digest;

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size, size);
  constexpr Sample kSources[] = {Sample::kUint8,   Sample::kUint8,  Sample::kUint8,
                                 Sample::kUint8,   Sample::kUint16, Sample::kFloat32,
                                 Sample::kFloat16, Sample::kOpaque};
  constexpr size_t kChannels[] = {3, 3, 3, 3, 1, 1, 2, 5};
  Job job;
  job.sample = kSources[input.Between(0, 7)];
  job.sample_size = job.sample == Sample::kOpaque ? 1 << input.Between(0, 4)
                                                  : kSampleSizes[static_cast<int>(job.sample)];
  job.channels = kChannels[input.Between(0, 7)];
  job.source = job.result = AnySize(input);
  job.pixels =
      AnyValues(job.sample_size, job.source.height * job.source.width * job.channels, input);

  const Sample output = job.computes() ? Sample(input.Between(0, 3)) : job.sample;
  const size_t bytes = job.computes() ? kSampleSizes[static_cast<int>(output)] : job.sample_size;
  Format format{image::Filter::kNearest, output, bytes, job.channels, false, {}, {}};
  if (job.computes() && input.Flag()) {
    format.scale = format.bias = std::vector<float>(job.channels, 0.75f);
  }
  for (int64_t count = input.Between(0, 4); count > 0; --count) AddChange(job, input);
  const int64_t erasures = output == Sample::kOpaque ? 0 : input.Between(-2, 2);
  for (int64_t count = 0; count < erasures; ++count) AddErasure(job, input);

  Augmenter augmenter;
  Buffer pixels;
  try {
    pixels = Draw(job, format, 0, false, augmenter);
  } catch (const std::invalid_argument&) {
    REQUIRE(!job.is_sound);
    return 0;
  }
  digest.Add(pixels);
  // An erasure's values are in the order of the output, so they do not follow a reversal.
  const bool reversed = erasures <= 0 && input.Flag();
  format.planar = true;
  Compare(Draw(job, format, 1, reversed, augmenter), pixels, job, bytes, reversed);
  return 0;
}
