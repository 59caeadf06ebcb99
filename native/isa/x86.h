// What the x86 files share. Each first defines FIRSTSIGHT_BITS as its vectors' width.
#pragma once

#if defined(FIRSTSIGHT_EMULATE)  // for tests on processors without these instructions
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
// SIMDe 0.7 misspells the first of these, and lacks the second.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16(x) _mm512_and_si512(_mm512_cvtepi8_epi16(x), _mm512_set1_epi16(255))
#else
#include <immintrin.h>
#endif

#include "isa/kernels.h"

namespace firstsight {
namespace {

#if FIRSTSIGHT_BITS == 512  // 32 registers: tiles of 6 x 4 vectors
#define WIDE(operation) _mm512_##operation
using Register = __m512i;
using HalfRegister = __m256i;
constexpr size_t across = 4;
#else  // 16 registers: tiles of 6 x 2 vectors
#define WIDE(operation) _mm256_##operation
using Register = __m256i;
using HalfRegister = __m128i;
constexpr size_t across = 2;
#endif

constexpr size_t bytes = sizeof(Register), lanes = bytes / 4;
typedef int32_t Words __attribute__((vector_size(bytes)));
typedef int64_t Longs __attribute__((vector_size(bytes)));

// The additions are spelt out, or the compiler computes all of a tile's terms first, and then
// spills the sums or copies them between registers.
#if defined(FIRSTSIGHT_EMULATE)
inline void add_32(Words& sum, Register terms) { sum += Words(terms); }
[[maybe_unused]] inline void add_16(Words& sum, Register terms) { sum = Words(WIDE(add_epi16)(Register(sum), terms)); }
#else
inline void add_32(Words& sum, Register terms) { asm("vpaddd %1, %0, %0" : "+v"(sum) : "v"(terms)); }
[[maybe_unused]] inline void add_16(Words& sum, Register terms) { asm("vpaddw %1, %0, %0" : "+v"(sum) : "v"(terms)); }
#endif

inline void add_words(Words& sum, Register x, Register q);
void add_pairs(Words& sum, Words a, Words b) { add_words(sum, Register(a), Register(b)); }

struct Vectors {
    using Sum = Words;
    static Register load(const void* rows) { return read<Register>(rows); }
    static Register broadcast(const void* query) { return WIDE(set1_epi32)(read<int32_t>(query)); }
};

struct ByteL1 : Vectors, Shape<Sums::differences, uint8_t, 8, lanes / 2, 6, across> {
    using Lane = int64_t;
    static Register broadcast(const void* query) { return Register(read<int64_t>(query) - Longs{}); }
    static void add(Sum& sum, Register x, Register q) { add_32(sum, WIDE(sad_epu8)(x, q)); }
};

#if defined(FIRSTSIGHT_VNNI)  // one instruction multiplies and adds

inline void add_bytes(Words& sum, Register x, Register signed_) {
    sum = Words(FIRSTSIGHT_VNNI(dpbusd)(Register(sum), x, signed_));
}
inline void add_words(Words& sum, Register x, Register q) {
    sum = Words(FIRSTSIGHT_VNNI(dpwssd)(Register(sum), x, q));
}

// vpdpbusd multiplies unsigned bytes by signed ones, so queries are shifted down by 128.
struct ByteL2 : Vectors, Shape<Sums::products, uint8_t, 4, lanes, 6, across> {
    using Query = int8_t;
    static constexpr int query_shift = 128;
    static void add(Sum& sum, Register x, Register q) { add_bytes(sum, x, q); }
};

struct Products : ProductShape<bytes, 6, across, false> {
    using AttentionForm = InPairs<Real, add_pairs>;
    static void add(Whole& sum, Whole x, Whole w) { add_bytes(sum, Register(x), Register(w)); }
};

#else

inline void add_words(Words& sum, Register x, Register q) { add_32(sum, WIDE(madd_epi16)(x, q)); }

// vpmaddubsw would saturate on full bytes, so they are widened as they are loaded.
struct ByteL2 : Vectors, Shape<Sums::products, uint8_t, 2, lanes, 6, across> {
    using Query = int16_t;
    static Register load(const void* rows) { return WIDE(cvtepu8_epi16)(read<HalfRegister>(rows)); }
    static void add(Sum& sum, Register x, Register q) { add_words(sum, x, q); }
};

struct Products : ProductShape<bytes, 6, across, true> {
    using AttentionForm = InPairs<Real, add_pairs>;
    static void add(Whole& sum, Whole x, Whole w) { add_16(sum, WIDE(maddubs_epi16)(Register(x), Register(w))); }
    static Whole widen(Whole sum) { return Whole(WIDE(madd_epi16)(Register(sum), WIDE(set1_epi16)(1))); }
};

#endif

struct WordL1 : Vectors, Shape<Sums::minima, int16_t, 2, lanes, 5, across> {
    static void add(Sum& sum, Register x, Register q) { add_words(sum, WIDE(min_epi16)(x, q), WIDE(set1_epi16)(1)); }
};

struct WordL2 : Vectors, Shape<Sums::products, int16_t, 2, lanes, 6, across> {
    static void add(Sum& sum, Register x, Register q) { add_words(sum, x, q); }
};

constexpr InstructionSet x86_kernels(const char* name) {
    constexpr size_t span = 3 * across / 2;
    return {name, kernel<ByteL1>(), kernel<ByteL2>(), kernel<WordL1>(), kernel<WordL2>(),
            pass_kernel<float, bytes, span>(), pass_kernel<double, bytes, span>(), layer_kernel<Products>()};
}

}  // namespace
}  // namespace firstsight
