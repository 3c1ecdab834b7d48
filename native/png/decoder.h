// Decodes whole PNGs, one after another.
#pragma once

#include <memory>

#include "image/rows.h"
#include "png/samples.h"

namespace feedline::png {

// Keeps its memory from one image to the next. It serves one thread.
class Decoder {
 public:
  explicit Decoder(const Libdeflate& library) : library_(library), inflater_(library) {}

  // The pixels, until the next call. Gives nothing if anything is wrong with the file, or if it
  // cannot give what is asked for. Samples of over two bytes are opaque.
  std::optional<image::View> Decode(const Header& header, const Request& request);

 private:
  // Unlike a vector, it does not clear what it takes.
  class Memory {
   public:
    Span<uint8_t> Reserve(size_t size);

   private:
    std::shared_ptr<uint8_t[]> bytes_;  // It knows how to free them.
    size_t size_ = 0;
  };

  const uint8_t* PlainRows(const Header& header);

  const Libdeflate& library_;
  Inflater inflater_;
  std::vector<uint8_t> joined_;
  Memory rows_, converted_;
};

// About the most that a Decoder holds for this image.
size_t HeldBytes(const Header& header, const Request& request);

// About how long decoding takes, for the compressed bytes and for the samples.
double ExpectedSeconds(const Header& header);

}  // namespace feedline::png
