// Floats are screened as 16-bit or 8-bit codes, and only the survivors are measured in float64.
//
// A row x has the code round(P((x - centre) / step)). P projects onto a convex set: the ball of
// radius `reach` for L2, and the cube of that half-width for L1. For bytes it is a smaller cube.
// In its own norm, P brings no two points farther apart, and rounding moves each coordinate by at
// most 1/2. So in D dimensions
//
//     |code(q) - code(x)|  <=  |q - x| / step + slack,     slack = sqrt(D) for L2, D for L1.
//
// The kernels compute the left side exactly. A row whose code distance exceeds the right side, at
// the query's k-th best distance, cannot be a neighbour. This holds for any centre and step: a poor
// choice costs time, never a wrong answer. Cosine distance is half the squared L2 distance between
// the rows at unit length, so it is screened as L2.
#pragma once

#include <vector>

#include "matrix.h"

namespace firstsight {

enum class Metric { l1, l2, cosine };

struct Grid {
    static constexpr double reach = 32000;  // keeps codes in 16 bits and their products in 31

    Metric metric;
    std::vector<double> centre;
    double step;
    bool in_bytes;  // from 1 to 255, in place of signed words
    // The codes' order. With the columns that vary most first, a far tile is abandoned sooner.
    std::vector<int64_t> columns;

    // Writes each row's codes, and the factor that gives it unit length (1 unless cosine).
    void snap(const Matrix& rows, void* codes, double* scales) const;
};

// What settles the order of the rows that pass a screen. Distances are squared for L2.
struct TrueDistances {
    virtual double between(size_t query, size_t row) const = 0;
    // The largest code distance of a row at most `distance` away.
    virtual double code_bound(double distance) const = 0;
    virtual ~TrueDistances() = default;
};

// The definition of a float distance: eight interleaved float64 sums, added pairwise at the end.
// This file is built once, with no fused multiply-add, so every machine gets the same bits.
struct FloatDistances final : TrueDistances {
    const Grid& grid;
    Matrix rows, queries;
    const double *row_scales, *query_scales;

    FloatDistances(const Grid& grid, Matrix rows, Matrix queries, const double* row_scales, const double* query_scales)
        : grid(grid), rows(rows), queries(queries), row_scales(row_scales), query_scales(query_scales) {}
    double between(size_t query, size_t row) const override;
    double code_bound(double distance) const override;
};

}  // namespace firstsight
