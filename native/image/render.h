// Crops, resizes, mirrors, normalises and lays out an image in one pass over its rows.
#pragma once

#include "common/span.h"
#include "image/rows.h"

namespace feedline::image {

// Throws std::invalid_argument unless the plan makes sense and its canvas fits in `out`.
void CheckPlan(const Plan& plan, const Format& format, Span<uint8_t> out);

// `rows` has `format.channels` channels, and the plan has been checked against `out`.
void Render(Rows& rows, const Plan& plan, const Format& format, uint8_t* out);
void Render(const View& view, const Plan& plan, const Format& format, uint8_t* out);

}  // namespace feedline::image
