// The float32 parts of a layer, on vectors of any width.
#pragma once

#include <cmath>
#include <cstring>

#include "backbone/layer.h"

namespace firstsight {
namespace {

// A matrix of 32-bit cells.
struct Strided {
    const float* data;
    size_t stride;
};

constexpr size_t cached_depth = 96;  // that many rows of a tile's columns stay in the L1 cache

template <class Type>
Type read_as(const void* from) {
    Type value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

// A register tile is `rows` x `vectors`.
template <size_t vector_bytes, size_t rows, size_t vectors>
struct Floats {
    typedef float Vector __attribute__((vector_size(vector_bytes)));
    typedef int32_t Whole __attribute__((vector_size(vector_bytes)));
    typedef uint32_t Bits __attribute__((vector_size(vector_bytes)));
    typedef float Four __attribute__((vector_size(16)));
    static constexpr size_t lanes = vector_bytes / sizeof(float);
    static constexpr float rounder = 12582912;  // 1.5 * 2^23: adding it to x leaves round(x) in the low bits

    static Vector load(const float* from) {
        Vector vector;
        std::memcpy(&vector, from, sizeof vector);
        return vector;
    }
    static void store(float* to, Vector vector) { std::memcpy(to, &vector, sizeof vector); }
    static Vector all(float value) { return value - Vector{}; }
    static constexpr auto plus = [](auto a, auto b) { return a + b; };
    static constexpr auto larger = [](auto a, auto b) { return a > b ? a : b; };

    // Lane i of the result combines the lanes that are i modulo 4.
    template <size_t bytes = vector_bytes, class Combine>
    static Four folded(const void* vector, Combine combine) {
        if constexpr (bytes == sizeof(Four)) {
            return read_as<Four>(vector);
        } else {
            typedef float Half __attribute__((vector_size(bytes / 2)));
            Half halves[2];
            std::memcpy(halves, vector, bytes);
            const Half half = combine(halves[0], halves[1]);
            return folded<bytes / 2>(&half, combine);
        }
    }

    template <class Combine>
    static float across(Vector vector, Combine combine) {
        const Four four = folded(&vector, combine);
        return combine(combine(four[0], four[1]), combine(four[2], four[3]));
    }

    // 2^x for x <= 60, within 1e-5: 2^round(x) times a polynomial in the rest.
    static Vector power_of_two(Vector x) {
        x = larger(x, all(-60));
        const Vector shifted = x + rounder, r = x - (shifted - rounder);
        const Vector near_one = 1 + r * (0.69312420f + r * (0.24022099f + r * (0.05590643f + r * 0.00968280f)));
        return Vector(Bits(near_one) + (Bits(shifted) << 23));
    }

    // x * sigmoid(2 sqrt(2/pi) (x + 0.044715 x^3)), which is GELU's form with tanh.
    static Vector gelu(Vector x) {
        return x / (1 + power_of_two(-larger(x * (2.3022082f + 0.10294324f * x * x), all(-60))));
    }

    // (x - mean) / sqrt(variance + epsilon)
    static void norm(const float* x, size_t width, float epsilon, float* normed) {
        Vector sums = {}, squares = {};
        for (size_t i = 0; i < width; i += lanes) sums += load(x + i);
        const float mean = across(sums, plus) / width;
        for (size_t i = 0; i < width; i += lanes) squares += (load(x + i) - mean) * (load(x + i) - mean);
        const float factor = 1 / __builtin_sqrtf(across(squares, plus) / width + epsilon);
        for (size_t i = 0; i < width; i += lanes) store(normed + i, (load(x + i) - mean) * factor);
    }

    // Replaces x by exp(scale * (x - max x)), and returns the sum.
    static float exponentiate(float* x, size_t count, float scale) {
        Vector tops = load(x + count - lanes), sums = {};
        for (size_t i = 0; i + lanes < count; i += 2 * lanes) tops = larger(tops, larger(load(x + i), load(x + i + lanes)));
        const float top = across(tops, larger), in_bits = scale * 1.44269504f;
        for (size_t i = 0; i < count; i += lanes) {
            const Vector odds = power_of_two((load(x + i) - top) * in_bits);
            store(x + i, odds);
            sums += odds;
        }
        return across(sums, plus);
    }

    // How a tile multiplies its cells, if each is a float.
    struct Dot {
        using Cell = float;
        using Sum = Vector;
        static void add(Sum& sum, Sum a, Sum b) { sum += a * b; }
    };

    // Not inlined, so that the compiler has every register for the sums.
    template <class Form, size_t width>
    [[gnu::noinline]] static void tile(Strided a, Strided b, size_t depth, bool adds, float* out, size_t stride) {
        using Sum = typename Form::Sum;
        Sum sums[rows][width] = {};
        for (size_t i = 0; i < depth; ++i) {
            Sum row[width];
#pragma GCC unroll 4
            for (size_t v = 0; v < width; ++v) row[v] = read_as<Sum>(b.data + i * b.stride + v * lanes);
#pragma GCC unroll 6
            for (size_t r = 0; r < rows; ++r) {
                const Sum cell = read_as<typename Form::Cell>(a.data + r * a.stride + i) - Sum{};
#pragma GCC unroll 4
                for (size_t v = 0; v < width; ++v) Form::add(sums[r][v], cell, row[v]);
            }
        }
#pragma GCC unroll 6
        for (size_t r = 0; r < rows; ++r)
#pragma GCC unroll 4
            for (size_t v = 0; v < width; ++v) {
                float* to = out + r * stride + v * lanes;
                const Vector sum = __builtin_convertvector(sums[r][v], Vector);
                store(to, adds ? load(to) + sum : sum);
            }
    }

    // out (count, columns) = or += a (count, depth) times b (depth, columns). 16 divides `columns`.
    template <class Form = Dot>
    static void multiply(Strided a, Strided b, size_t count, size_t depth, size_t columns, bool adds, float* out,
                         size_t stride) {
        for (size_t c = 0, width; c < columns; c += width * lanes) {
            width = columns - c >= vectors * lanes ? vectors : 1;
            for (size_t i = 0; i < depth; i += cached_depth)
                for (size_t r = 0; r < count; r += rows)
                    (width == vectors ? tile<Form, vectors> : tile<Form, 1>)(
                        {a.data + r * a.stride + i, a.stride}, {b.data + i * b.stride + c, b.stride},
                        least(cached_depth, depth - i), adds || i > 0, out + r * stride + c, stride);
        }
    }
};

}  // namespace
}  // namespace firstsight
