// No intrinsics: short loops of a fixed length, which compilers vectorise as they can.
#include "isa/kernels.h"

namespace firstsight {
namespace {

template <Sums sums, class Code>
struct Plain : Shape<sums, Code, 32, 1, 2, 4> {
    using Sum = int32_t;
    static const Code* load(const Code* row) { return row; }
    static const Code* broadcast(const Code* query) { return query; }
    static void add(Sum& sum, const Code* x, const Code* q) {
        for (size_t i = 0; i < Plain::group; ++i) {
            if (sums == Sums::differences) sum += __builtin_abs(x[i] - q[i]);
            if (sums == Sums::minima) sum += x[i] < q[i] ? x[i] : q[i];
            if (sums == Sums::products) sum += x[i] * q[i];
        }
    }
};

}  // namespace

const InstructionSet portable = {
    "portable",
    kernel<Plain<Sums::differences, uint8_t>>(), kernel<Plain<Sums::products, uint8_t>>(),
    kernel<Plain<Sums::minima, int16_t>>(), kernel<Plain<Sums::products, int16_t>>(),
    pass_kernel<float, 16, 3>(), pass_kernel<double, 16, 3>(), layer_kernel<PlainProducts>()};

}  // namespace firstsight
