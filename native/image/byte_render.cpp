#include "image/byte_render.h"

#include <algorithm>
#include <memory>

#include "image/byte_writer.h"
#include "image/passes.h"
#include "image/prefetch.h"

namespace feedline::image {
namespace {

constexpr size_t kStripRows = 8;
static_assert(kStripRows % kRowBlock == 0);

// Since version 13, Pillow goes down first when that saves much work. Bilinear keeps to the order
// of earlier versions, because its pixels must not change from one release of ours to the next.
bool GoesDownFirst(const Plan& plan, Filter filter) {
  const int64_t fewer_rows = plan.y.length - plan.y.resized;
  const int64_t fewer_columns = plan.x.length - plan.x.resized;
  return filter != Filter::kAntialias && fewer_rows > std::max<int64_t>(2 * fewer_columns, 0);
}

Extent Padded(Extent extent, size_t step) {
  return {extent.rows, RoundUp(extent.width, step), extent.channels};
}

// Lines of an image, each of which holds a row of every plane. All those rows are evenly spaced.
Planes MakeLines(Scratch<uint8_t>& memory, Extent extent, size_t slack) {
  const ptrdiff_t stride = extent.width;
  const ptrdiff_t line = stride * extent.channels;
  return {memory.Reserve(extent.rows * line + slack), line, stride};
}

// An object serves one image after another, so that its memory and its weights are used again.
class ByteRenderer {
 public:
  void Render(Rows& rows, const Plan& plan, const Format& format, uint8_t* out) {
    channels_ = format.channels;
    writer_.Start(plan, format, out);
    if (!plan.Resizes()) return Crop(rows, plan);
    PrepareAcross(plan.x, format.filter, plan.mirror != 0, across_);
    PrepareDown(plan.y, format.filter, down_);
    rows.Open({down_.taps.begin, down_.taps.end, across_.taps.begin, across_.taps.end});
    const Extent source{kStripRows, static_cast<size_t>(across_.taps.end - across_.taps.begin),
                        channels_};
    const Extent result{kStripRows, across_.taps.size, channels_};
    const size_t slack = kPassSlack + across_.taps.most;
    const Planes wide = MakeLines(source_, Padded(source, kPlaneRowStep), slack);
    const Planes narrow = MakeLines(result_, Padded(result, 2 * kOutputBlock), kPassSlack);
    if (GoesDownFirst(plan, format.filter)) {
      const auto read = [&](int64_t y, size_t count, Planes lines) {
        rows.ReadPlanes(y, {count, source.width, channels_}, lines);
      };
      FilterDown(read, wide, [&](size_t count) {
        FilterAcross(wide, count, narrow);
        writer_.Write(narrow.ReadOnly(), count);
      });
    } else {
      const auto read = [&](int64_t y, size_t count, Planes lines) {
        const Extent extent{count, source.width, channels_};
        if (count == kStripRows && rows.SlackAfter(y + count - 1) >= slack) {
          return FilterLent(rows.LendPlanes(y, extent, wide), extent.width, lines);
        }
        rows.ReadPlanes(y, extent, wide);
        FilterAcross(wide, count, lines);
      };
      FilterDown(read, narrow, [&](size_t count) { writer_.Write(narrow.ReadOnly(), count); });
    }
  }

  size_t bytes() const {
    const auto weights = [](const Pass& pass) { return 16 * pass.taps.size * pass.taps.most; };
    return source_.bytes() + result_.bytes() + held_.bytes() + writer_.bytes() + weights(across_) +
           weights(down_);
  }

 private:
  void Crop(Rows& rows, const Plan& plan) {
    const int64_t top = plan.y.start + plan.y.offset, left = plan.x.start + plan.x.offset;
    const int64_t bottom = top + plan.y.size;
    rows.Open({top, bottom, left, left + plan.x.size});
    // A small image is one strip, because each has a cost of its own.
    const size_t width = plan.x.size, most = std::max(kStripRows, 4096 / (width * channels_));
    const Extent room = Padded({most, width, channels_}, kPlaneRowStep);
    const Planes spare = MakeLines(source_, room, 0), mirrored = MakeLines(result_, room, 0);
    for (int64_t y = top; y < bottom; y += most) {
      const Extent extent{std::min<size_t>(most, bottom - y), width, channels_};
      const ConstPlanes strip = rows.LendPlanes(y, extent, spare);
      if (plan.mirror) MirrorPlanes(strip, extent, mirrored);
      writer_.Write(plan.mirror ? mirrored.ReadOnly() : strip, extent.rows);
    }
  }

  void FilterAcross(Planes in, size_t count, Planes out) const {
    across_.across(across_, in.data, in.plane_stride, RoundUp(count * channels_, kRowBlock),
                   out.data, out.plane_stride);
  }

  // Filters a whole strip where it lies. The processor would not fetch the next one in time.
  void FilterLent(ConstPlanes in, size_t width, Planes out) const {
    for (size_t c = 0; c < channels_; ++c) {
      for (size_t row = 0; row < kStripRows; ++row)
        Prefetch(in.At(row, c), kStripRows * in.row_stride, width);
      across_.across(across_, in.At(0, c), in.row_stride, kStripRows, out.At(0, c), out.row_stride);
    }
  }

  // Gets lines from `read` as they are needed, and calls `use` for each strip that it has made.
  template <typename Read, typename Use>
  void FilterDown(Read read, Planes strip, Use use) {
    const FixedTaps& taps = down_.taps;
    // A ring, in which a new strip replaces lines that are no longer needed.
    const size_t capacity = RoundUp(taps.most - 1, kStripRows) + kStripRows;
    const size_t width = strip.plane_stride;
    const Planes ring = MakeLines(held_, {capacity, width, channels_}, kPassSlack);
    // The list goes round twice, so that any output's lines are a run of it.
    lines_.resize(2 * capacity + kTapBlock);
    for (size_t i = 0; i < lines_.size(); ++i) lines_[i] = ring.At(i % capacity, 0);
    const size_t height = taps.end - taps.begin;
    size_t done = 0;
    for (size_t top = 0; top < taps.size; top += kStripRows) {
      const size_t count = std::min(kStripRows, taps.size - top);
      for (size_t y = top; y < top + count; ++y) {
        const size_t first = taps.first[y];
        for (; done < first + taps.count[y]; done += kStripRows) {
          read(taps.begin + done, std::min(kStripRows, height - done), ring.From(done % capacity));
        }
        down_.down(down_, y, &lines_[first % capacity], ring.row_stride, strip.At(y - top, 0));
      }
      use(count);
    }
  }

  size_t channels_ = 0;
  Pass across_, down_;
  ByteWriter writer_;
  Scratch<uint8_t> source_, held_, result_;
  std::vector<const uint8_t*> lines_;
};

}  // namespace

void RenderBytes(Rows& rows, const Plan& plan, const Format& format, uint8_t* out) {
  thread_local std::unique_ptr<ByteRenderer> kept;
  // After an exception, which may leave its weights half made, it is not put back.
  auto renderer = kept ? std::move(kept) : std::make_unique<ByteRenderer>();
  renderer->Render(rows, plan, format, out);
  if (renderer->bytes() <= kMostKeptBytes) kept = std::move(renderer);
}

}  // namespace feedline::image
