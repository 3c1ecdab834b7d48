#pragma once

#include <nanobind/nanobind.h>

namespace feedline::image {

// Adds `Headers`, which sorts a column of encoded images by their decoder and draws its PNGs.
void BindHeaders(nanobind::module_& module);

}  // namespace feedline::image
