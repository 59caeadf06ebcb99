// softmax(queries x keys / sqrt(64)) x values, a head at a time. Where the processor multiplies pairs
// of 16-bit numbers faster than floats, both products are taken in those.
#pragma once

#include "backbone/floats.h"

namespace firstsight {
namespace {

// A matrix that is about cells * step.
struct Operand {
    Strided cells;
    float step;
};

template <class Real>
struct InFloats : Real::Dot {
    static constexpr size_t numbers_in_cell = 1;
    static float largest(Strided, size_t, size_t) { return 1; }
    static float pack_row(float*, size_t, float) { return 1; }
    static Operand pack_columns(Strided b, size_t, size_t, float*) { return {b, 1}; }
};

// Each 32-bit cell holds two neighbours along the depth. `add_pairs` sums both of their products.
template <class Real, auto add_pairs>
struct InPairs {
    using Vector = typename Real::Vector;
    using Bits = typename Real::Bits;
    using Cell = int32_t;
    using Sum = typename Real::Whole;
    typedef uint16_t Halves __attribute__((vector_size(sizeof(Vector) / 2)));
    static constexpr size_t numbers_in_cell = 2, lanes = Real::lanes;
    // So that a tile's sum fits 32 bits.
    static constexpr int row_reach = 8191, column_reach = INT32_MAX / (2 * cached_depth) / row_reach;

    static void add(Sum& sum, Sum a, Sum b) { add_pairs(sum, a, b); }

    static float largest(Strided matrix, size_t rows, size_t columns) {
        Vector tops = Real::all(1e-30f);
        for (size_t r = 0; r < rows; ++r)
            for (size_t c = 0; c < columns; c += lanes)
                tops = Real::larger(tops, Vector(Bits(Real::load(matrix.data + r * matrix.stride + c)) & INT32_MAX));
        return Real::across(tops, Real::larger);
    }

    static Bits rounded(const float* x, float factor) { return Bits(Real::load(x) * factor + Real::rounder); }

    // In place, for numbers up to `top` in size. Returns the step.
    static float pack_row(float* row, size_t depth, float top) {
        const float factor = row_reach / top;
        for (size_t i = 0; i < depth; i += lanes) {
            const Halves halves = __builtin_convertvector(rounded(row + i, factor), Halves);
            std::memcpy(row + i / 2, &halves, sizeof halves);
        }
        return 1 / factor;
    }

    static Operand pack_columns(Strided b, size_t depth, size_t columns, float* cells) {
        const float factor = column_reach / largest(b, depth, columns);
        for (size_t i = 0; i < depth; i += 2)
            for (size_t c = 0; c < columns; c += lanes) {
                const float* even = b.data + i * b.stride + c;
                const Bits pairs = (rounded(even, factor) & 0xffff) | rounded(even + b.stride, factor) << 16;
                std::memcpy(cells + i / 2 * columns + c, &pairs, sizeof pairs);
            }
        return {{cells, columns}, 1 / factor};
    }
};

// Replaces those tokens' queries by their mixtures of values.
template <class Real, class Form>
void attend(const Attention& attention, size_t width, size_t first, size_t last, float* scratch) {
    const size_t padded = attention.padded, columns = round_up(attention.count, panel_columns);
    const size_t depth = round_up(attention.count, Form::numbers_in_cell);
    float *key_cells = scratch, *value_cells = scratch + padded * head_width / 2, *scores = scratch + padded * head_width;
    for (size_t head = 0; head < width; head += head_width) {
        const Operand keys = Form::pack_columns({attention.keys + head * padded, padded}, head_width, columns, key_cells);
        const Operand values = Form::pack_columns({attention.values + head * padded, head_width}, depth, head_width, value_cells);
        for (size_t start = first; start < last; start += tokens_in_chunk) {
            const size_t count = least(tokens_in_chunk, last - start);
            float *own = attention.queries + start * width + head, steps[tokens_in_chunk];
            for (size_t t = 0; t < count; ++t) {
                float* query = own + t * width;
                steps[t] = Form::pack_row(query, head_width, Form::largest({query, 0}, 1, head_width));
            }
            Real::template multiply<Form>({own, width}, keys.cells, count, head_width / Form::numbers_in_cell, columns,
                                          false, scores, padded);
            for (size_t t = 0; t < count; ++t) {
                float* odds = scores + t * padded;
                for (size_t key = attention.count; key < columns; ++key) odds[key] = -INFINITY;
                const float total = Real::exponentiate(odds, columns, steps[t] * keys.step / 8);
                steps[t] = Form::pack_row(odds, columns, 1) * values.step / total;
            }
            Real::template multiply<Form>({scores, padded}, values.cells, count, depth / Form::numbers_in_cell, head_width,
                                          false, own, width);
            for (size_t t = 0; t < count; ++t)
                for (size_t i = t * width; i < t * width + head_width; i += Real::lanes)
                    Real::store(own + i, Real::load(own + i) * steps[t]);
        }
    }
}

}  // namespace
}  // namespace firstsight
