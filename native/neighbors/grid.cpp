#include "neighbors/grid.h"

#include <algorithm>
#include <cmath>

namespace firstsight {
namespace {

template <class Term>
double ordered_sum(size_t count, Term term) {
    double sums[8] = {};
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (size_t lane = 0; lane < 8; ++lane) sums[lane] += term(i + lane);
    for (size_t lane = 0; i + lane < count; ++lane) sums[lane] += term(i + lane);
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

double square(double x) { return x * x; }

template <class Number>
double length(const Number* x, size_t count) {
    return std::sqrt(ordered_sum(count, [&](size_t i) { return square(x[i]); }));
}

}  // namespace

void Grid::snap(const Matrix& rows, void* codes, double* scales) const {
    const size_t dimensions = rows.columns;
    std::vector<double> offset(dimensions);
    for (size_t row = 0; row < rows.rows; ++row) {
        rows.with_row(row, [&](const auto* x) {
            const double size = metric == Metric::cosine ? length(x, dimensions) : 1;
            const double scale = scales[row] = size > 0 ? 1 / size : 0;
            for (size_t i = 0; i < dimensions; ++i) offset[i] = x[columns[i]] * scale - centre[columns[i]];
        });
        const double radius = metric == Metric::l1 || in_bytes ? 0 : length(offset.data(), dimensions);
        const double factor = 1 / std::max(step, radius / reach);
        const auto write = [&](auto* own, double limit, int32_t middle) {
            for (size_t i = 0; i < dimensions; ++i) {
                const double inside = std::min(limit, std::max(-limit, offset[i] * factor));
                // Truncating a positive number rounds down, and needs no call into the C library.
                own[row * dimensions + i] = static_cast<int32_t>(inside + 32768.5) - 32768 + middle;
            }
        };
        in_bytes ? write(static_cast<uint8_t*>(codes), 127, 128) : write(static_cast<int16_t*>(codes), reach, 0);
    }
}

double FloatDistances::code_bound(double distance) const {
    const double margin = 1 + 1e-6;  // far more than float64 loses in snapping and summing
    const auto dimensions = static_cast<double>(rows.columns);
    if (grid.metric == Metric::l1) return margin * (distance / grid.step + dimensions);
    const double apart = std::sqrt(grid.metric == Metric::cosine ? 2 * distance : distance);
    return margin * square(apart / grid.step + std::sqrt(dimensions));
}

double FloatDistances::between(size_t query, size_t row) const {
    const size_t count = rows.columns;
    const double q_scale = query_scales[query], x_scale = row_scales[row];
    if (q_scale == 0 || x_scale == 0) return 1;  // a zero row is at a right angle to every row
    return queries.with_row(query, [&](const auto* q) {
        return rows.with_row(row, [&](const auto* x) {
            const auto gap = [&](size_t i) { return double(q[i]) - double(x[i]); };
            if (grid.metric == Metric::l1)
                return ordered_sum(count, [&](size_t i) { return std::abs(gap(i)); });
            if (grid.metric == Metric::l2)
                return ordered_sum(count, [&](size_t i) { return square(gap(i)); });
            const auto unit_gap = [&](size_t i) { return square(q[i] * q_scale - x[i] * x_scale); };
            return ordered_sum(count, unit_gap) / 2;
        });
    });
}

}  // namespace firstsight
