// Renders 8-bit images that are resized with one of Pillow's filters, or not at all.
//
// They stay bytes, with a plane for each channel, until they are written. A strip of rows at a time
// goes through all the steps, so that it stays in the first cache.
#pragma once

#include "image/rows.h"

namespace feedline::image {

// `out` is the place of the image's first pixel in the canvas.
void RenderBytes(Rows& rows, const Plan& plan, const Format& format, uint8_t* out);

}  // namespace feedline::image
