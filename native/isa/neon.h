// What the Arm files share. 32 registers: tiles of 5 queries x 4 vectors.
#pragma once

#include <arm_neon.h>

#include "isa/kernels.h"

namespace firstsight {
namespace {

template <Sums sums>
struct FourBytes : Shape<sums, uint8_t, 4, 4, 5, 4> {
    using Sum = uint32x4_t;
    static uint8x16_t load(const uint8_t* rows) { return vld1q_u8(rows); }
    static uint8x16_t broadcast(const void* query) {
        return vreinterpretq_u8_u32(vdupq_n_u32(read<uint32_t>(query)));
    }
};

struct WordL1 : Shape<Sums::minima, int16_t, 2, 4, 5, 4> {
    using Sum = int32x4_t;
    static int16x8_t load(const int16_t* rows) { return vld1q_s16(rows); }
    static int16x8_t broadcast(const void* query) {
        return vreinterpretq_s16_s32(vdupq_n_s32(read<int32_t>(query)));
    }
    static void add(Sum& sum, int16x8_t x, int16x8_t q) { sum = vpadalq_s16(sum, vminq_s16(x, q)); }
};

struct WordL2 : Shape<Sums::products, int16_t, 1, 4, 5, 4> {
    using Sum = int32x4_t;
    static int16x4_t load(const int16_t* rows) { return vld1_s16(rows); }
    static int16x4_t broadcast(const int16_t* query) { return vld1_dup_s16(query); }
    static void add(Sum& sum, int16x4_t x, int16x4_t q) { sum = vmlal_s16(sum, x, q); }
};

#if defined(__ARM_FEATURE_DOTPROD)

struct DotL1 : FourBytes<Sums::differences> {
    static void add(Sum& sum, uint8x16_t x, uint8x16_t q) {
        sum = vdotq_u32(sum, vabdq_u8(x, q), vdupq_n_u8(1));
    }
};

// sdot multiplies signed bytes, so activations are shifted down by 128.
struct DotProducts : ProductShape<16, 6, 4, false> {
    static constexpr int shift = 128;
    static void add(Whole& sum, Whole x, Whole w) { sum = Whole(vdotq_s32(int32x4_t(sum), int8x16_t(x), int8x16_t(w))); }
};

#endif

}  // namespace
}  // namespace firstsight
