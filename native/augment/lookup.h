// Passes over planes of bytes: looking up new levels, and counting the present ones.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "augment/picture.h"

namespace feedline::augment {

using Table = std::array<uint8_t, 256>;
using Histogram = std::array<int64_t, 256>;

// Replaces each level with its entry. It may overwrite the plane's slack.
void LookUp(const Table& table, uint8_t* plane, int64_t count);

// `Blend` for every level of the picture.
void BlendLevels(int base, float factor, const Picture& picture);

Histogram CountLevels(const uint8_t* plane, int64_t count);

// The lowest and the highest level.
std::pair<int, int> FindExtremes(const uint8_t* plane, int64_t count);

}  // namespace feedline::augment
