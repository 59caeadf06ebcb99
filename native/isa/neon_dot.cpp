// Arm with the dot-product instructions of Armv8.2.
#include "isa/neon.h"

namespace firstsight {
namespace {

struct ByteL2 : FourBytes<Sums::products> {
    static void add(Sum& sum, uint8x16_t x, uint8x16_t q) { sum = vdotq_u32(sum, x, q); }
};

}  // namespace

const InstructionSet neon_dot = {
    "neon-dot", kernel<DotL1>(), kernel<ByteL2>(), kernel<WordL1>(), kernel<WordL2>(),
    pass_kernel<float, 16, 6>(), pass_kernel<double, 16, 6>(), layer_kernel<DotProducts>()};

}  // namespace firstsight
