// One layer of a vision transformer, with its large products in 8 bits:
//
//     x += output(attention(qkv(norm(x))))
//     x += contract(gelu(expand(norm(x))))
//
// A weight is step[column] * code, and an activation step[token] * (code - zero[token]). Each token
// has its own scale, so any range of tokens can go to any thread with the same result.
//
// Without VNNI, the fastest way to multiply bytes is to sum them in 16 bits. So a product is cut
// into runs of 64 inputs, and each run into the two halves that the 16-bit lanes sum apart. By
// Cauchy and Schwarz, a half's sum is at most the product of its two norms, and both sides choose
// steps that keep that under 2^15. Every instruction set therefore gets the same integers.
#pragma once

#include "matrix.h"

namespace firstsight {

constexpr size_t run_inputs = 64;
constexpr size_t panel_columns = 16;
constexpr size_t token_alignment = 6;  // every kernel's rows divide this
constexpr int weight_reach = 64;       // so that two products of bytes cannot saturate 16 bits
constexpr int weight_norm = 150, activation_norm = 32767 / weight_norm;

// Inputs and outputs are multiples of 64.
struct Dense {
    const int8_t* codes;       // (outputs / 16, inputs / 4, 16, 4)
    const int16_t* half_sums;  // (outputs / 16, inputs / 64, 16, 2), of the codes
    const float *sums, *steps, *bias;  // (outputs,)
    size_t inputs, outputs;
};

struct Layer {
    Dense qkv, output, expand, contract;
    // A few hidden units are so large that they would take the whole of a token's scale. They stay
    // in float32: (width + 1, outliers), with the bias last, and (outliers, width). 16 divides `outliers`.
    const float *outlier_expand, *outlier_contract;
    size_t outliers;
    float epsilon;
};

// What the tokens of one image tell each other. Heads are 64 wide, and the padding is zero.
constexpr size_t head_width = 64;
struct Attention {
    size_t count, padded;  // tokens; `padded` is a multiple of 48
    float* queries;        // (padded, width), until attention puts its results in their place
    float* keys;           // (heads, 64, padded)
    float* values;         // (heads, padded, 64)
};

// `tokens` has `padded` rows. `first` is a multiple of token_alignment.
using LayerStep = void (*)(const Layer&, const Attention&, float* tokens, size_t first, size_t last, void* scratch);

struct LayerKernel {
    LayerStep project;  // writes the tokens' queries, keys and values
    LayerStep update;   // the rest of the layer, once every token has been projected
};

// Each chunk reads all the weights from memory. Its own hidden units should stay in the L2 cache.
constexpr size_t tokens_in_chunk = 96;

static constexpr size_t layer_scratch_bytes(const Layer& layer, const Attention& attention) {
    const size_t width = layer.qkv.inputs, widest = layer.qkv.outputs + layer.expand.outputs;
    return tokens_in_chunk * (4 * (width + widest + attention.padded + layer.outliers) + widest + 16) +
           4 * head_width * attention.padded;
}

}  // namespace firstsight
