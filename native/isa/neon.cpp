// Any 64-bit Arm processor.
#include "isa/neon.h"

namespace firstsight {
namespace {

struct ByteL1 : FourBytes<Sums::differences> {
    static void add(Sum& sum, uint8x16_t x, uint8x16_t q) {
        sum = vpadalq_u16(sum, vpaddlq_u8(vabdq_u8(x, q)));
    }
};

struct ByteL2 : Shape<Sums::products, uint8_t, 2, 4, 5, 4> {
    using Sum = uint32x4_t;
    static uint8x8_t load(const uint8_t* rows) { return vld1_u8(rows); }
    static uint8x8_t broadcast(const void* query) {
        return vreinterpret_u8_u16(vdup_n_u16(read<uint16_t>(query)));
    }
    static void add(Sum& sum, uint8x8_t x, uint8x8_t q) { sum = vpadalq_u16(sum, vmull_u8(x, q)); }
};

}  // namespace

const InstructionSet neon = {
    "neon", kernel<ByteL1>(), kernel<ByteL2>(), kernel<WordL1>(), kernel<WordL2>(),
    pass_kernel<float, 16, 6>(), pass_kernel<double, 16, 6>(), layer_kernel<PlainProducts>()};

}  // namespace firstsight
