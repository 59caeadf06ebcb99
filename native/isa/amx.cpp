// Intel's servers since Sapphire Rapids. The products of bytes go to AMX's matrix registers, and
// give the same integers. All else is AVX-512 with VNNI.
#define FIRSTSIGHT_BITS 512
#define FIRSTSIGHT_VNNI(operation) _mm512_##operation##_epi32
#include "isa/x86.h"
#if defined(FIRSTSIGHT_EMULATE)
#include "tests/emulated_amx.h"
#endif

namespace firstsight {
namespace {

// As LDTILECFG reads it.
struct alignas(64) Configuration {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

// (2 * height, depth) times (depth, 32), 64 of the depth at a step. Registers 0 to 3 hold the sums,
// 4 and 5 the left side's rows, and 6 and 7 the right side's columns, in groups of four bytes.
template <uint8_t height, bool is_left_signed>
struct MatrixUnit {
    static constexpr size_t columns = 32, depth_in_step = 64;
    // A constant, as GCC before 14 thinks that LDTILECFG reads only the first 8 bytes.
    static constexpr Configuration configuration{
        1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {height, height, height, height, height, height, 16, 16}};

    MatrixUnit() { _tile_loadconfig(&configuration); }
    ~MatrixUnit() { _tile_release(); }

    static void clear() {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
        asm volatile("" ::: "memory");  // nor does it know that TILELOADD reads memory
    }

    static void add(const void* upper, const void* lower, size_t left_stride, const void* first_columns,
                    const void* last_columns, size_t right_stride) {
        _tile_loadd(4, upper, left_stride);
        _tile_loadd(6, first_columns, right_stride);
        _tile_loadd(7, last_columns, right_stride);
        _tile_loadd(5, lower, left_stride);
        if constexpr (is_left_signed) {
            _tile_dpbsud(0, 4, 6);
            _tile_dpbsud(1, 4, 7);
            _tile_dpbsud(2, 5, 6);
            _tile_dpbsud(3, 5, 7);
        } else {
            _tile_dpbusd(0, 4, 6);
            _tile_dpbusd(1, 4, 7);
            _tile_dpbusd(2, 5, 6);
            _tile_dpbusd(3, 5, 7);
        }
    }

    // (2 * height, 32)
    static void store(int32_t* sums) {
        _tile_stored(0, sums, 4 * columns);
        _tile_stored(1, sums + 16, 4 * columns);
        _tile_stored(2, sums + height * columns, 4 * columns);
        _tile_stored(3, sums + height * columns + 16, 4 * columns);
    }
};

struct MatrixProducts : Products {};

// The last step may run past `count`, into rows of the scratch whose sums are never used.
template <>
template <class Use>
void Bytes<MatrixProducts>::multiply(const Coded& coded, size_t count, const Dense dense, Use use) {
    using Unit = MatrixUnit<16, false>;
    static_assert(tokens_in_chunk % 32 == 0);
    const Unit unit;
    const size_t inputs = dense.inputs, panel = panel_columns * inputs;
    for (size_t first = 0; first < dense.outputs; first += Unit::columns) {
        const int8_t *weights = dense.codes + first * inputs,
                     *next = dense.codes + (first + Unit::columns) % dense.outputs * inputs;
        for (size_t token = 0; token < count; token += 32) {
            const uint8_t* codes = coded.codes + token * inputs;
            Unit::clear();
            for (size_t i = 0; i < inputs; i += Unit::depth_in_step) {
                const size_t at = panel_columns * i;
                // The first two passes each fetch one of the panels that come next.
                for (size_t line = 0; token < 64 && line < 16; ++line)
                    __builtin_prefetch(next + token / 32 * panel + at + 64 * line, 0, 2);
                Unit::add(codes + i, codes + 16 * inputs + i, inputs, weights + at, weights + panel + at, 64);
            }
            alignas(64) int32_t sums[32 * Unit::columns];
            Unit::store(sums);
            for (size_t r = 0; r < least(32, count - token); ++r)
                for (size_t c = 0; c < Unit::columns; c += lanes)
                    use(token + r, first + c, scaled(read_as<Whole>(sums + r * Unit::columns + c), coded, token + r, dense, first + c));
        }
    }
}

using NeighborUnit = MatrixUnit<15, true>;

// Queries that fill no whole tile go through VNNI, one at a time.
struct MatrixL2 : Vectors, Shape<Sums::products, uint8_t, 4, lanes, 30, 2> {
    using Query = int8_t;
    static constexpr int query_shift = 128;
    static constexpr size_t depth = NeighborUnit::depth_in_step, least_checkpoint_stride = 6 * depth;
    static void add(Sum& sum, Register x, Register q) { add_bytes(sum, x, q); }
};

template <>
bool sum_tile<MatrixL2, MatrixL2::queries>(const uint8_t* panel, const int8_t* query, size_t stride, size_t dimensions,
                                           const Checkpoints* checkpoints, int32_t* out) {
    constexpr size_t rows = MatrixL2::panel_rows, queries = MatrixL2::queries;
    NeighborUnit::clear();
    for (size_t i = 0, checkpoint = 0; i < dimensions; ++checkpoint) {
        const size_t end = checkpoints ? least(i + checkpoints->stride, dimensions) : dimensions;
        for (; i < end; i += MatrixL2::depth)
            NeighborUnit::add(query + i, query + queries / 2 * stride + i, stride, panel + i * rows, panel + i * rows + 64, 4 * rows);
        NeighborUnit::store(out);
        if (checkpoints && !any_within<MatrixL2, queries>(reinterpret_cast<const Words*>(out), *checkpoints, checkpoint))
            return false;
    }
    return true;
}

constexpr InstructionSet with_matrix_unit(InstructionSet set) {
    set.byte_l2 = kernel<MatrixL2>();
    set.byte_l2.scan = [](const Scan& one) {
        const NeighborUnit unit;
        scan<MatrixL2>(one);
    };
    set.layer = layer_kernel<MatrixProducts>();
    return set;
}

}  // namespace
}  // namespace firstsight

const firstsight::InstructionSet firstsight::amx = with_matrix_unit(x86_kernels("amx"));
