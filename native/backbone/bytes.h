// The 8-bit products. An instruction set supplies a `Step`: how to add four inputs' products to a
// vector of sums, in which each 32-bit lane is one column.
#pragma once

#include "backbone/attention.h"

namespace firstsight {
namespace {

template <size_t vector_bytes_, size_t rows_, size_t vectors_, bool narrow_>
struct ProductShape {
    using Real = Floats<vector_bytes_, rows_, vectors_>;
    using Whole = typename Real::Whole;
    using AttentionForm = InFloats<Real>;
    typedef uint16_t Halves __attribute__((vector_size(vector_bytes_)));
    static constexpr size_t rows = rows_, vectors = vectors_;
    static constexpr bool narrow = narrow_;  // whether it sums in 16 bits, and has `widen`
    static constexpr int shift = 0;          // subtracted from activations, to make bytes signed
};

// Tokens in 8 bits.
struct Coded {
    uint8_t* codes;
    float* steps;
    int32_t* zeros;
};

template <class Step>
struct Bytes {
    using Real = typename Step::Real;
    using Vector = typename Real::Vector;
    using Whole = typename Step::Whole;
    using Halves = typename Step::Halves;
    static constexpr size_t lanes = Real::lanes, rows = Step::rows, vectors = Step::vectors;
    static constexpr size_t columns = vectors * lanes;

    static void quantise(const float* x, size_t count, const Coded& coded, size_t token) {
        Vector highs = {}, depths = {};
        float loudest = 0;
        for (size_t run = 0; run < count; run += run_inputs) {
            Vector high = Real::load(x + run), low = high, squares = high * high;
#pragma GCC unroll 16
            for (size_t i = lanes; i < run_inputs; i += lanes) {
                const Vector values = Real::load(x + run + i);
                high = Real::larger(high, values), low = low < values ? low : values;
                squares += values * values;
            }
            highs = Real::larger(highs, high), depths = Real::larger(depths, -low);
            const auto four = Real::folded(&squares, Real::plus);
            loudest = Real::larger(loudest, Real::larger(four[0] + four[1], four[2] + four[3]));
        }
        const float depth = Real::across(depths, Real::larger), range = depth + Real::across(highs, Real::larger);
        // Rounding 32 numbers adds less than 3 to their norm.
        const float step = Real::larger(range / 253, __builtin_sqrtf(loudest) / (activation_norm - 3)) + 1e-30f;
        const int32_t zero = depth / step < 254 ? int32_t(depth / step) + 1 : 254;
        const float factor = 1 / step, offset = zero + 0.5f;
        uint8_t* codes = coded.codes + token * count;
#pragma omp simd
        for (size_t i = 0; i < count; ++i) codes[i] = uint8_t(int32_t(x[i] * factor + offset) - Step::shift);
        coded.steps[token] = step, coded.zeros[token] = zero - Step::shift;
    }

    // Vector v of a tile, in an array that gives each panel `depth` groups of 4 bytes a column.
    static const char* at(const void* tile, size_t depth, size_t v, size_t group) {
        const size_t column = v * lanes;
        return static_cast<const char*>(tile) +
               4 * ((column / panel_columns * depth + group) * panel_columns + column % panel_columns);
    }

    // totals = codes x weights, less the zeros' share if the sums are narrow. It also asks memory
    // for `ahead`, `pace` bytes a group. Not inlined, so that the compiler has every register for the sums.
    [[gnu::noinline]] static void tile(const uint8_t* codes, const int32_t* zeros, const char* weights,
                                       const char* half_sums, size_t inputs, const char* ahead, size_t pace,
                                       Whole* totals) {
        const size_t run = Step::narrow ? run_inputs : inputs;
        for (size_t start = 0; start < inputs; start += run) {
            Whole sums[rows * vectors];
#pragma GCC unroll 24
            for (size_t s = 0; s < rows * vectors; ++s) {
                sums[s] = Whole{};
                if constexpr (Step::narrow)  // partial sums may wrap, but the last one fits
                    sums[s] = Whole(read_as<Halves>(at(half_sums, inputs / run_inputs, s % vectors, start / run_inputs)) *
                                    uint16_t(-zeros[s / vectors]));
            }
            const size_t last_group = (start + run) / 4;
#pragma GCC unroll 1
            for (size_t group = start / 4; group < last_group; ++group) {
                __builtin_prefetch(ahead + pace * group, 0, 2);
                Whole w[vectors];
#pragma GCC unroll 4
                for (size_t v = 0; v < vectors; ++v) w[v] = read_as<Whole>(at(weights, inputs / 4, v, group));
#pragma GCC unroll 6
                for (size_t r = 0; r < rows; ++r) {
                    const Whole x = read_as<int32_t>(codes + r * inputs + 4 * group) - Whole{};
#pragma GCC unroll 4
                    for (size_t v = 0; v < vectors; ++v) Step::add(sums[r * vectors + v], x, w[v]);
                }
            }
#pragma GCC unroll 24
            for (size_t s = 0; s < rows * vectors; ++s) {
                if constexpr (Step::narrow) totals[s] += Step::widen(sums[s]);
                else totals[s] = sums[s];
            }
        }
    }

    static Vector scaled(Whole total, const Coded& coded, size_t token, const Dense& dense, size_t column) {
        Vector sum = __builtin_convertvector(total, Vector);
        if (!Step::narrow) sum -= float(coded.zeros[token]) * Real::load(dense.sums + column);
        return sum * coded.steps[token] * Real::load(dense.steps + column) + Real::load(dense.bias + column);
    }

    // Calls `use(token, column, vector)` with each vector of tokens x dense + bias.
    template <class Use>
    static void multiply(const Coded& coded, size_t count, const Dense dense, Use use) {
        constexpr size_t panels = round_up(columns, panel_columns) / panel_columns;
        const size_t inputs = dense.inputs, tiles = round_up(count, rows) / rows;
        // The tiles share the fetching of the next panels evenly, since memory cannot keep up with a burst.
        const size_t pace = least(64, 64 * panels / tiles);
        for (size_t first = 0; first < dense.outputs; first += columns) {
            const char* weights = at(dense.codes, inputs / 4, first / lanes, 0);
            const char* half_sums = at(dense.half_sums, inputs / run_inputs, first / lanes, 0);
            const size_t next = (first / panel_columns + panels) * panel_columns % dense.outputs;
            for (size_t token = 0; token < count; token += rows) {
                const char* ahead = at(dense.codes, inputs / 4, next / lanes, 0) + token / rows * pace * inputs / 4;
                Whole totals[rows * vectors];
#pragma GCC unroll 24
                for (size_t s = 0; Step::narrow && s < rows * vectors; ++s) totals[s] = Whole{};
                tile(coded.codes + token * inputs, coded.zeros + token, weights, half_sums, inputs, ahead, pace, totals);
                for (size_t r = 0; r < rows; ++r)
#pragma GCC unroll 4
                    for (size_t v = 0; v < vectors; ++v) {
                        const size_t column = first + v * lanes;
                        use(token + r, column, scaled(totals[r * vectors + v], coded, token + r, dense, column));
                    }
            }
        }
    }
};

// With no intrinsics: the even and the odd bytes are multiplied apart, in 16 bits.
struct PlainProducts : ProductShape<16, 3, 2, true> {
    typedef int16_t Signed __attribute__((vector_size(16)));
    static void add(Whole& sum, Whole x, Whole w) {
        const auto even = Halves(Signed(Halves(w) << 8) >> 8), odd = Halves(Signed(w) >> 8);
        sum = Whole(Halves(sum) + (Halves(x) & 255) * even + (Halves(x) >> 8) * odd);
    }
    static Whole widen(Whole sum) { return (Whole(Real::Bits(sum) << 16) >> 16) + (sum >> 16); }
};

}  // namespace
}  // namespace firstsight
