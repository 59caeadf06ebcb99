#include "images/align.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace firstsight {
namespace {

using Vector = std::array<float, warp_size>;
using Hessian = std::array<Vector, warp_size>;

template <class Pixel>
void warp_picture(const Pixel* picture, int side, const float* warp, float* result) {
    const float middle = (side - 1) / 2.0f, last = side - 1;
    for (int row = 0; row < side; ++row) {
        const float row_x = warp[1] * (row - middle) + warp[2] * side / 2 + middle;
        const float row_y = warp[4] * (row - middle) + warp[5] * side / 2 + middle;
        for (int column = 0; column < side; ++column, ++result) {
            float x = warp[0] * (column - middle) + row_x, y = warp[3] * (column - middle) + row_y;
            if (!(x >= -0.5f && x <= last + 0.5f && y >= -0.5f && y <= last + 0.5f)) {
                *result = NAN;
                continue;
            }
            x = std::clamp(x, 0.0f, last), y = std::clamp(y, 0.0f, last);
            const int left = std::min<int>(x, side - 2), top = std::min<int>(y, side - 2);
            const Pixel* corner = picture + top * side + left;
            const float upper = corner[0] + (x - left) * (corner[1] - corner[0]);
            const float lower = corner[side] + (x - left) * (corner[side + 1] - corner[side]);
            *result = upper + (y - top) * (lower - upper);
        }
    }
}

// Gaussian elimination, which needs no pivots for a positive definite matrix.
Vector solve(Hessian matrix, Vector target) {
    for (size_t i = 0; i < warp_size; ++i)
        for (size_t j = 0; j < warp_size; ++j) {
            if (j == i) continue;
            const float factor = matrix[j][i] / matrix[i][i];
            for (size_t k = i; k < warp_size; ++k) matrix[j][k] -= factor * matrix[i][k];
            target[j] -= factor * target[i];
        }
    for (size_t i = 0; i < warp_size; ++i) target[i] /= matrix[i][i];
    return target;
}

float dot(const float* one, const float* other, int count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; ++i) sum += one[i] * other[i];
    return sum;
}

}  // namespace

float align(const int8_t* fixed, const int8_t* moving, int side, int steps, float* warp) {
    const int count = side * side;
    // How `fixed` changes with each of the warp's numbers. It is zero along the border.
    std::vector<float> jacobian(warp_size * count), warped(count), seen(count);
    const auto slope = [&](size_t number) { return jacobian.data() + number * count; };
    for (int row = 1; row < side - 1; ++row)
        for (int column = 1; column < side - 1; ++column) {
            const int at = row * side + column;
            const float x = (2 * column + 1.0f) / side - 1, y = (2 * row + 1.0f) / side - 1;
            const float across = (fixed[at + 1] - fixed[at - 1]) * side / 4.0f;
            const float down = (fixed[at + side] - fixed[at - side]) * side / 4.0f;
            const Vector slopes = {across * x, across * y, across, down * x, down * y, down};
            for (size_t i = 0; i < warp_size; ++i) slope(i)[at] = slopes[i];
        }
    Hessian hessian;
    for (size_t i = 0; i < warp_size; ++i)
        for (size_t j = 0; j <= i; ++j) hessian[i][j] = hessian[j][i] = dot(slope(i), slope(j), count);
    // Stripes say nothing of a slide along them, and damping keeps the warp from drifting there.
    const float damping = 1e-3f * (hessian[2][2] + hessian[5][5]) + 1;
    for (size_t i = 0; i < warp_size; ++i) hessian[i][i] += damping;

    for (bool is_last = steps <= 0;; is_last |= --steps <= 0) {
        warp_picture(moving, side, warp, warped.data());
        int overlap = 0;
        for (int at = 0; at < count; ++at) {
            const bool is_inside = !std::isnan(warped[at]);
            overlap += is_inside;
            seen[at] = is_inside ? fixed[at] : 0;
            warped[at] = is_inside ? warped[at] : 0;
        }
        const float cross = dot(seen.data(), warped.data(), count), own = dot(seen.data(), seen.data(), count);
        if (3 * overlap < count || cross <= 0) return 0;
        const float power = dot(warped.data(), warped.data(), count);
        if (is_last) return cross / std::sqrt(own * power);

        const float gain = cross / own;
        for (int at = 0; at < count; ++at) warped[at] = warped[at] / gain - seen[at];
        Vector gradient;
        for (size_t i = 0; i < warp_size; ++i) gradient[i] = dot(slope(i), warped.data(), count);
        const Vector step = solve(hessian, gradient);
        for (float* line : {warp, warp + 3}) {  // warp <- warp * (identity - step)
            const float x = line[0], y = line[1];
            for (int i = 0; i < 3; ++i) line[i] -= x * step[i] + y * step[3 + i];
        }
        is_last = dot(step.data(), step.data(), warp_size) * count < 0.01f;  // a twentieth of a pixel
    }
}

void resample(const uint8_t* moving, int side, const float* warp, float* result) {
    warp_picture(moving, side, warp, result);
}

}  // namespace firstsight
