// Laying one small square picture over another, by an affine warp.
//
// Both pictures span [-1, 1] in x and y. A warp (a, b, c, d, e, f) says that the first picture's
// point (x, y) is the second's point (ax + by + c, dx + ey + f).
#pragma once

#include <cstddef>
#include <cstdint>

namespace firstsight {

constexpr size_t warp_size = 6;

// Improves `warp` by inverse compositional Lucas-Kanade steps (Baker and Matthews, 2004), which
// minimise  sum (moving(warp(x)) - gain * fixed(x))^2  over the overlap. Both pictures should have
// no mean. Returns their correlation under the final warp, or 0 if they hardly overlap.
float align(const int8_t* fixed, const int8_t* moving, int side, int steps, float* warp);

// result(x) = moving(warp(x)), by bilinear interpolation, and NaN outside the picture.
void resample(const uint8_t* moving, int side, const float* warp, float* result);

}  // namespace firstsight
