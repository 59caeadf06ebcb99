// The fused pass. A block of rows is read from memory once, centred and converted, and stays in
// the cache for both products: scores = X W', then gradient += (dL/dscores)' X. BLAS would read X
// twice, and is slow on matrices as thin as ten classes.
#pragma once

#include "linear/losses.h"

namespace firstsight {
namespace {

// A register tile is up to 4 classes x `span` rows for scores, or x `span` vectors for the gradient.
template <class Real, size_t vector_bytes, size_t span>
struct Fused {
    typedef Real Vector __attribute__((vector_size(vector_bytes), may_alias));
    static constexpr size_t lanes = vector_bytes / sizeof(Real);
    static constexpr size_t blocks_between_flushes = 32;  // bounds float32's rounding in long sums

    // A row holds the features, a one for the intercept, and zeros up to whole vectors.
    static size_t vectors_in_row(size_t dimensions) { return dimensions / lanes + 1; }

    static size_t block_rows(size_t vectors) {
        const size_t cached = 256 * 1024 / (vectors * vector_bytes);
        return round_up(cached < 24 ? 24 : least(cached, 96), span);
    }

    static size_t scratch_bytes(size_t dimensions, size_t classes) {
        const size_t vectors = vectors_in_row(dimensions), rows = block_rows(vectors);
        return (rows + 2 * classes + 1) * vectors * vector_bytes + (rows + 1) * classes * sizeof(Real);
    }

    template <size_t bytes>
    static Real total(const void* vector) {
        typedef Real Half __attribute__((vector_size(bytes / 2)));
        Half halves[2];
        std::memcpy(halves, vector, bytes);
        const Half sum = halves[0] + halves[1];
        if constexpr (bytes == 2 * sizeof(Real)) return sum[0];
        else return total<bytes / 2>(&sum);
    }

    // Asks memory for the next block's rows, a line at a time, while this block is computed.
    struct Lookahead {
        const Pass& pass;
        size_t next, last;
        const char *line = nullptr, *end = nullptr;

        void fetch(size_t lines) {
            for (; lines > 0; --lines, line += 64) {
                if (line >= end) {
                    if (next >= last) return;
                    pass.features.with_row(pass.rows[next++], [&](const auto* x) {
                        line = reinterpret_cast<const char*>(x);
                        end = reinterpret_cast<const char*>(x + pass.features.columns);
                    });
                }
                __builtin_prefetch(line, 0, 2);
            }
        }
    };

    template <size_t tile>
    [[gnu::noinline]] static void score(const Vector* x, const Vector* w, size_t vectors, Real* scores,
                                        size_t classes) {
        Vector sums[span][tile] = {};
        for (size_t v = 0; v < vectors; ++v)
#pragma GCC unroll 4
            for (size_t c = 0; c < tile; ++c)
#pragma GCC unroll 8
                for (size_t r = 0; r < span; ++r) sums[r][c] += x[r * vectors + v] * w[c * vectors + v];
#pragma GCC unroll 8
        for (size_t r = 0; r < span; ++r)
#pragma GCC unroll 4
            for (size_t c = 0; c < tile; ++c) {
                const Vector sum = sums[r][c];
                scores[r * classes + c] = total<vector_bytes>(&sum);
            }
    }

    struct Pull {  // a row that pulls on the coefficients, and its loss's gradient in the scores
        const Vector* x;
        const Real* slopes;
    };

    template <size_t tile, size_t width>
    [[gnu::noinline]] static void descend(const Pull* pulls, size_t count, size_t first_class, size_t v,
                                          size_t vectors, Vector* gradient) {
        Vector sums[tile][width] = {};
        for (size_t r = 0; r < count; ++r)
#pragma GCC unroll 4
            for (size_t c = 0; c < tile; ++c)
#pragma GCC unroll 8
                for (size_t u = 0; u < width; ++u)
                    sums[c][u] += pulls[r].slopes[first_class + c] * pulls[r].x[v + u];
#pragma GCC unroll 4
        for (size_t c = 0; c < tile; ++c)
#pragma GCC unroll 8
            for (size_t u = 0; u < width; ++u) gradient[(first_class + c) * vectors + v + u] += sums[c][u];
    }

    template <size_t n>
    struct Tile {
        static constexpr size_t classes = n;
    };

    // Covers two or more classes with tiles of 4, 3 and 2, as a tile of 1 would leave units idle.
    template <class Use>
    static void for_class_tiles(size_t classes, Use use) {
        for (size_t c = 0; c < classes;) {
            const size_t left = classes - c;
            if (left == 2) use(Tile<2>{}, c), c += 2;
            else if (left == 3 || left == 5 || left == 6) use(Tile<3>{}, c), c += 3;
            else use(Tile<4>{}, c), c += 4;
        }
    }

    static Totals run(const Pass& pass, void* scratch) {
        const size_t dimensions = pass.features.columns, classes = pass.classes;
        const size_t vectors = vectors_in_row(dimensions), rows = block_rows(vectors);
        Vector* const x = static_cast<Vector*>(scratch);
        Vector* const w = x + rows * vectors;
        Vector* const gradient = w + classes * vectors;
        const auto row_of = [&](Vector* m, size_t row) { return reinterpret_cast<Real*>(m + row * vectors); };
        Real* const centre = row_of(gradient, classes);
        Real* const scores = row_of(gradient, classes + 1);
        Real* const curvature = scores + rows * classes;
        for (size_t d = 0; d < dimensions; ++d) centre[d] = static_cast<Real>(pass.centre[d]);
        for (size_t c = 0; c < classes; ++c)
            for (size_t d = 0; d <= dimensions; ++d)
                row_of(w, c)[d] = static_cast<Real>(pass.coefficients[c * (dimensions + 1) + d]);

        Totals totals;
        for (size_t first = 0, block = 1; first < pass.count; first += rows, ++block) {
            const size_t count = least(rows, pass.count - first);
            for (size_t r = 0; r < count; ++r) {
                Real* staged = row_of(x, r);
                pass.features.with_row(pass.rows[first + r], [&](const auto* source) {
                    // Float64 rows may lie too far from the origin for a float32 centre.
                    constexpr bool is_wide = sizeof *source > sizeof(Real);
#pragma omp simd
                    for (size_t d = 0; d < dimensions; ++d)
                        staged[d] = is_wide ? Real(source[d] - pass.centre[d]) : Real(source[d] - centre[d]);
                });
                staged[dimensions] = 1;
            }
            for_class_tiles(classes, [&](auto tile, size_t c) {
                for (size_t r = 0; r < count; r += span)
                    score<tile.classes>(x + r * vectors, w + c * vectors, vectors, scores + r * classes + c, classes);
            });

            const Block<Real> scored{first, count, classes, scores, curvature};
            if (pass.tags) sigmoid(pass, scored, totals);
            else if (pass.hinge) hinge(pass, scored, totals);
            else cross_entropy(pass, scored, totals);

            Pull pulls[round_up(96, span)];
            size_t pulling = 0;  // rows beyond the margin have no gradient
            for (size_t r = 0; r < count; ++r)
                if (pass.tags || scores[r * classes + pass.labels[first + r]] != 0)
                    pulls[pulling++] = {x + r * vectors, scores + r * classes};
            Lookahead lookahead{pass, first + rows, least(first + 2 * rows, pass.count)};
            const size_t lines = rows * span * vector_bytes / 64 / ((classes + 3) / 4) + 1;
            for (size_t v = 0; v < vectors; v += span)
                for_class_tiles(classes, [&](auto tile, size_t c) {
                    lookahead.fetch(lines);
                    if (v + span <= vectors) return descend<tile.classes, span>(pulls, pulling, c, v, vectors, gradient);
                    for (size_t u = v; u < vectors; ++u) descend<tile.classes, 1>(pulls, pulling, c, u, vectors, gradient);
                });

            if (block % blocks_between_flushes != 0 && first + rows < pass.count) continue;
            for (size_t c = 0; c < classes; ++c) {
                flush(row_of(gradient, c), pass.gradient + c * (dimensions + 1), dimensions + 1);
                flush(curvature + c, pass.curvature + c, 1);
            }
        }
        return totals;
    }

    static void flush(Real* partial, double* sums, size_t count) {
        for (size_t i = 0; i < count; ++i) sums[i] += partial[i], partial[i] = 0;
    }
};

template <class Real, size_t vector_bytes, size_t span>
constexpr PassKernel pass_kernel() {
    return {Fused<Real, vector_bytes, span>::scratch_bytes, Fused<Real, vector_bytes, span>::run};
}

}  // namespace
}  // namespace firstsight
