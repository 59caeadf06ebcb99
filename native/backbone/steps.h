// A layer's two steps. A chunk of tokens goes through each whole, with the norm, the GELU and the
// residual applied while its numbers are still in the cache.
#pragma once

#include "backbone/bytes.h"

namespace firstsight {
namespace {

template <class Step>
struct Chunk {
    using Real = typename Step::Real;
    using Vector = typename Real::Vector;

    const Layer& layer;
    const Attention& attention;
    const size_t first, count, width;
    float* const x;
    float *narrow, *wide, *outliers;  // each has a row for each token
    Coded coded;

    Chunk(const Layer& layer, const Attention& attention, float* tokens, size_t first, size_t count, void* scratch)
        : layer(layer), attention(attention), first(first), count(count), width(layer.qkv.inputs),
          x(tokens + first * width) {
        narrow = static_cast<float*>(scratch);
        wide = narrow + tokens_in_chunk * width;
        outliers = wide + tokens_in_chunk * (layer.qkv.outputs + layer.expand.outputs);
        coded.steps = outliers + tokens_in_chunk * layer.outliers;
        coded.zeros = reinterpret_cast<int32_t*>(coded.steps + tokens_in_chunk);
        coded.codes = reinterpret_cast<uint8_t*>(coded.zeros + tokens_in_chunk);
    }

    void norm() const {
        for (size_t t = 0; t < count; ++t) Real::norm(x + t * width, width, layer.epsilon, narrow + t * width);
    }

    template <class Use>
    void multiply(const float* rows, const Dense& dense, Use use) const {
        for (size_t t = 0; t < count; ++t) Bytes<Step>::quantise(rows + t * dense.inputs, dense.inputs, coded, t);
        Bytes<Step>::multiply(coded, count, dense, use);
    }

    void add_to_tokens(const float* rows, const Dense& dense) const {
        multiply(rows, dense, [x = x, width = width](size_t t, size_t column, Vector change) {
            Real::store(x + t * width + column, Real::load(x + t * width + column) + change);
        });
    }

    void project() const {
        norm();
        // The keys go through `wide`, and are then transposed.
        const size_t padded = attention.padded;
        float* const homes[] = {attention.queries + first * width, wide, attention.values + first * head_width};
        multiply(narrow, layer.qkv, [homes, padded, width = width](size_t t, size_t column, Vector value) {
            const size_t which = (column >= width) + (column >= 2 * width), own = column - which * width;
            const size_t head = own - own % head_width, rows = which == 1 ? tokens_in_chunk : padded;
            const size_t by_head = head * rows + t * head_width + own % head_width;
            Real::store(homes[which] + (which == 0 ? t * width + own : by_head), value);
        });
        for (size_t i = 0; i < width; ++i) {
            const float* from = wide + (i - i % head_width) * tokens_in_chunk + i % head_width;
            float* to = attention.keys + i * padded + first;
            for (size_t t = 0; t < count; t += token_alignment)
#pragma GCC unroll 6
                for (size_t u = t; u < t + token_alignment; ++u) to[u] = from[u * head_width];
        }
    }

    void add_outlier_units() const {
        const size_t units = layer.outliers;
        Real::multiply({narrow, width}, {layer.outlier_expand, units}, count, width, units, false, outliers, units);
        for (size_t i = 0; i < count * units; i += Real::lanes) {
            const Vector bias = Real::load(layer.outlier_expand + width * units + i % units);
            Real::store(outliers + i, Real::gelu(Real::load(outliers + i) + bias));
        }
        Real::multiply({outliers, units}, {layer.outlier_contract, width}, count, units, width, true, x, width);
    }

    void update() const {
        add_to_tokens(attention.queries + first * width, layer.output);
        norm();
        multiply(narrow, layer.expand, [wide = wide, stride = layer.expand.outputs](size_t t, size_t column, Vector value) {
            Real::store(wide + t * stride + column, Real::gelu(value));
        });
        add_to_tokens(wide, layer.contract);
        add_outlier_units();
    }

    template <void (Chunk::*step)() const>
    static void each(const Layer& layer, const Attention& attention, float* tokens, size_t first, size_t last,
                     void* scratch) {
        last = round_up(last, token_alignment);
        for (; first < last; first += tokens_in_chunk)
            (Chunk(layer, attention, tokens, first, least(tokens_in_chunk, last - first), scratch).*step)();
    }
};

template <class Step>
void update(const Layer& layer, const Attention& attention, float* tokens, size_t first, size_t last, void* scratch) {
    attend<typename Step::Real, typename Step::AttentionForm>(
        attention, layer.qkv.inputs, first, round_up(last, token_alignment), static_cast<float*>(scratch));
    Chunk<Step>::template each<&Chunk<Step>::update>(layer, attention, tokens, first, last, scratch);
}

template <class Step>
constexpr LayerKernel layer_kernel() {
    static_assert(token_alignment % Step::rows == 0 && tokens_in_chunk % token_alignment == 0);
    return {Chunk<Step>::template each<&Chunk<Step>::project>, update<Step>};
}

}  // namespace
}  // namespace firstsight
