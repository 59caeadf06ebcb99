// Arm with the 8-bit matrix instructions of Armv8.6, as in Graviton 3.
#include "isa/neon.h"

namespace firstsight {
namespace {

// ummla multiplies 2 queries by 2 rows, over 8 dimensions. So a vector here is two registers, which
// hold four rows, and a step adds to the sums of two queries.
struct ByteL2 : Shape<Sums::products, uint8_t, 8, 4, 10, 2> {
    using Sum = uint32x4_t;
    static constexpr size_t queries_in_step = 2;
    static uint8x16x2_t load(const uint8_t* rows) { return {{vld1q_u8(rows), vld1q_u8(rows + 16)}}; }
    static uint8x16_t broadcast(const uint8_t* query, const uint8_t* next) {
        return vcombine_u8(vld1_u8(query), vld1_u8(next));
    }
    static void add(Sum& left, Sum& right, uint8x16x2_t x, uint8x16_t q) {
        left = vmmlaq_u32(left, q, x.val[0]);
        right = vmmlaq_u32(right, q, x.val[1]);
    }
    // From both queries' sums for two rows, to each query's sums for four.
    static void untangle(Sum& left, Sum& right) {
        const Sum first = vcombine_u32(vget_low_u32(left), vget_low_u32(right));
        right = vcombine_u32(vget_high_u32(left), vget_high_u32(right));
        left = first;
    }
};

}  // namespace

const InstructionSet neon_i8mm = {
    "neon-i8mm", kernel<DotL1>(), kernel<ByteL2>(), kernel<WordL1>(), kernel<WordL2>(),
    pass_kernel<float, 16, 6>(), pass_kernel<double, 16, 6>(), layer_kernel<DotProducts>()};

}  // namespace firstsight
