// Takes the place of jpeg.cpp in a build without libjpeg-turbo.
#include "image/jpeg.h"

namespace feedline::image {

int JpegLibraryVersion() { return 0; }

void RenderJpeg(Bytes, const JpegOptions&, const Plan&, const Format&, uint8_t*) {
  throw std::logic_error("this build has no JPEG decoder");
}

}  // namespace feedline::image
