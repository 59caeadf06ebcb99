// The packing and scanning loops, written once. An instruction set supplies a `Step`: how to load
// rows, broadcast a query, and add one group of dimensions to a vector of sums.
//
// A distance only grows with more dimensions. So at a few checkpoints a tile looks at its partial
// distances, and is abandoned if all of them are already past their queries' bounds.
#pragma once

#include <cstring>

#include "neighbors/search.h"

namespace firstsight {
namespace {

// What a Step sums over the dimensions, and how that becomes a distance.
enum class Sums {
    differences,  // L1 = sum |q - x|
    minima,       // L1 = sum q + sum x - 2 sum min(q, x)
    products,     // squared L2 = sum q^2 + sum x^2 - 2 sum q x
};

template <Sums sums_, class Code_, size_t group_, size_t lanes_, size_t queries_, size_t vectors_>
struct Shape {
    using Code = Code_;
    using Query = Code_;   // a Step may want queries wider, or signed
    using Lane = int32_t;  // of the vector of sums
    static constexpr Sums sums = sums_;
    static constexpr size_t group = group_, lanes = lanes_, queries = queries_, vectors = vectors_;
    static constexpr size_t panel_rows = lanes * vectors;
    static constexpr int query_shift = 0;  // subtracted from queries, to make bytes signed
    static constexpr size_t queries_in_step = 1;
    static constexpr size_t depth = group;                        // dimensions are padded to a multiple of this
    static constexpr size_t least_checkpoint_stride = 32 * group;  // or looking would cost more than it saves
};

constexpr size_t dimensions_in_31_bits = 32768;  // 32768 * 255^2 < 2^31
constexpr size_t cached_panel_bytes = 192 * 1024;

template <class Step>
constexpr size_t checkpoint_stride(size_t dimensions) {
    const size_t even = round_up(round_up(dimensions, most_checkpoints) / most_checkpoints, Step::depth);
    return even < Step::least_checkpoint_stride ? Step::least_checkpoint_stride : even;
}

template <class Word>
Word read(const void* from) {
    Word word;
    std::memcpy(&word, from, sizeof word);
    return word;
}

// The part of a distance that depends on one side alone.
template <class Step>
double own_term(const typename Step::Code* codes, size_t dimensions, int shift) {
    int64_t total = 0;
    if (Step::sums == Sums::differences) return 0;
    for (size_t i = 0; i < dimensions; ++i)
        total += Step::sums == Sums::minima ? codes[i] : codes[i] * (codes[i] - 2 * shift);
    return static_cast<double>(total);
}

// Calls `use(checkpoint, term)` with the own term of the dimensions up to each checkpoint.
template <class Step, class Use>
double own_terms(const typename Step::Code* codes, size_t dimensions, int shift, Use use) {
    const size_t stride = checkpoint_stride<Step>(dimensions);
    double total = 0;
    for (size_t start = 0; start < dimensions; start += stride) {
        total += own_term<Step>(codes + start, least(stride, dimensions - start), shift);
        use(start / stride, total);
    }
    return total;
}

template <class Step>
void pack(const void* source, size_t row, size_t dimensions, void* panels, double* row_terms, float* partial_terms) {
    using Code = typename Step::Code;
    constexpr size_t rows = Step::panel_rows, group = Step::group;
    const auto* codes = static_cast<const Code*>(source);
    Code* lane = static_cast<Code*>(panels) + (row - row % rows) * round_up(dimensions, Step::depth) +
                 row % rows * group;
    size_t i = 0;
    for (; i + group <= dimensions; i += group)
        std::memcpy(lane + i * rows, codes + i, group * sizeof(Code));
    if (i < dimensions) std::memcpy(lane + i * rows, codes + i, (dimensions - i) * sizeof(Code));
    constexpr size_t slots = sizeof(typename Step::Lane) / 4;
    float* own = partial_terms + ((row - row % rows) * most_checkpoints + row % rows) * slots;
    row_terms[row] = own_terms<Step>(codes, dimensions, Step::query_shift,
                                     [&](size_t checkpoint, double term) { own[checkpoint * rows * slots] = term; });
}

struct Checkpoints {
    size_t stride;
    const float* row_terms;  // (checkpoints, the tile's sums as 32-bit slots); infinite where there is no row
    const float* limits;     // (queries, checkpoints): the bound, less the query's own term
};

template <class Step, size_t queries>
[[gnu::always_inline]] inline bool any_within(const typename Step::Sum* sums, const Checkpoints& at, size_t checkpoint) {
    constexpr size_t bytes = sizeof(typename Step::Sum), slots = bytes / 4;
    constexpr float factor = Step::sums == Sums::differences ? 1 : -2;
    typedef int32_t Whole __attribute__((vector_size(bytes)));
    typedef float Real __attribute__((vector_size(bytes)));
    Whole within = {};  // a sign bit is set where a partial distance is under its limit
#pragma GCC unroll 8
    for (size_t q = 0; q < queries; ++q)
#pragma GCC unroll 8
        for (size_t v = 0; v < Step::vectors; ++v) {
            const auto sum = sums[q * Step::vectors + v];
            const Real terms = read<Real>(at.row_terms + (checkpoint * Step::vectors + v) * slots);
            const Real partial = __builtin_convertvector(read<Whole>(&sum), Real) * factor + terms;
            within |= Whole(partial - at.limits[q * most_checkpoints + checkpoint]);
        }
    uint64_t words[(slots + 1) / 2] = {}, signs = 0;
    std::memcpy(words, &within, bytes);
#pragma GCC unroll 8
    for (const uint64_t word : words) signs |= word;
    return signs & 0x8000000080000000;
}

// False if the tile was abandoned. Not inlined, so that the compiler has every register for the sums.
template <class Step, size_t queries>
[[gnu::noinline]] bool sum_tile(const typename Step::Code* panel, const typename Step::Query* query, size_t stride,
                                size_t dimensions, const Checkpoints* checkpoints, typename Step::Lane* out) {
    constexpr size_t vectors = Step::vectors;
    typename Step::Sum sums[round_up(queries, Step::queries_in_step) * vectors] = {};
    for (size_t i = 0, checkpoint = 0; i < dimensions; ++checkpoint) {
        const size_t end = checkpoints ? least(i + checkpoints->stride, dimensions) : dimensions;
        for (; i < end; i += Step::group) {
            decltype(Step::load(panel)) rows[Step::vectors];
#pragma GCC unroll 8
            for (size_t v = 0; v < Step::vectors; ++v)
                rows[v] = Step::load(panel + i * Step::panel_rows + v * Step::lanes * Step::group);
#pragma GCC unroll 8
            for (size_t q = 0; q < queries; q += Step::queries_in_step) {
                const auto* own = query + q * stride + i;
                if constexpr (Step::queries_in_step == 1) {
                    const auto spread = Step::broadcast(own);
#pragma GCC unroll 8
                    for (size_t v = 0; v < vectors; ++v) Step::add(sums[q * vectors + v], rows[v], spread);
                } else {
                    const auto pair = Step::broadcast(own, q + 1 < queries ? own + stride : own);
#pragma GCC unroll 8
                    for (size_t v = 0; v < vectors; ++v)
                        Step::add(sums[q * vectors + v], sums[(q + 1) * vectors + v], rows[v], pair);
                }
            }
        }
        if (checkpoints && !any_within<Step, queries>(sums, *checkpoints, checkpoint)) return false;
    }
    if constexpr (Step::queries_in_step == 2)
#pragma GCC unroll 32
        for (size_t s = 0; s < queries * vectors; ++s)
            if (s / vectors % 2 == 0) Step::untangle(sums[s], sums[s + vectors]);
#pragma GCC unroll 32
    for (size_t s = 0; s < queries * Step::vectors; ++s) {
        const auto sum = sums[s];
        std::memcpy(out + s * Step::lanes, &sum, sizeof sum);
    }
    return true;
}

// Checkpoints are in float32, so a limit leaves room for its rounding of numbers up to 2^33.
template <class Step>
void set_limits(const Scan& scan, size_t query) {
    const double bound = scan.bounds[query] * (1 + 1e-6) + (Step::sums == Sums::differences ? 4 : 8192);
    for (size_t at = query * most_checkpoints; at < (query + 1) * most_checkpoints; ++at)
        scan.limits[at] = bound < 1e30 ? bound - scan.partial_query_terms[at] : 1e30;
}

template <class Step, size_t queries>
void scan_tile(const Scan& scan, size_t first_query, size_t first_row) {
    constexpr size_t rows = Step::panel_rows;
    constexpr double factor = Step::sums == Sums::differences ? 1 : -2;
    const size_t padded = round_up(scan.dimensions, Step::depth);
    const auto* panel = static_cast<const typename Step::Code*>(scan.panels) + first_row * padded;
    const auto* query = static_cast<typename Step::Query*>(scan.query_scratch) + first_query * padded;

    constexpr size_t slots = sizeof(typename Step::Lane) / 4;
    const Checkpoints checkpoints{checkpoint_stride<Step>(scan.dimensions),
                                  scan.partial_row_terms + first_row * most_checkpoints * slots,
                                  scan.limits + first_query * most_checkpoints};
    const bool can_abandon = padded <= dimensions_in_31_bits && Step::queries_in_step == 1;

    double distances[queries][rows];  // whole numbers, exact below 2^53
    for (size_t start = 0; start < padded; start += dimensions_in_31_bits) {
        alignas(64) typename Step::Lane sums[queries * rows];
        if (!sum_tile<Step, queries>(panel + start * rows, query + start, padded, least(dimensions_in_31_bits, padded - start),
                                     can_abandon ? &checkpoints : nullptr, sums))
            return;
        for (size_t q = 0; q < queries; ++q)
#pragma omp simd
            for (size_t r = 0; r < rows; ++r)
                distances[q][r] = factor * static_cast<int32_t>(sums[q * rows + r]) +
                                  (start ? distances[q][r] : scan.query_terms[first_query + q] + scan.row_terms[first_row + r]);
    }
    for (size_t q = 0; q < queries; ++q) {
        const double& bound = scan.bounds[first_query + q];
        int64_t within = 0;
#pragma omp simd reduction(+ : within)
        for (size_t r = 0; r < rows; ++r) within += distances[q][r] <= bound;
        if (!within) continue;
        for (size_t r = 0; r < least(rows, scan.last_row - first_row); ++r)
            if (distances[q][r] <= bound)
                offer(*scan.best, first_query + q, first_row + r, distances[q][r]);
        set_limits<Step>(scan, first_query + q);
    }
}

template <class Step>
void scan(const Scan& scan) {
    constexpr size_t rows = Step::panel_rows;
    const size_t padded = round_up(scan.dimensions, Step::depth);
    for (size_t q = 0; q < scan.query_count; ++q) {
        const auto* codes = static_cast<const typename Step::Code*>(scan.queries) + q * scan.dimensions;
        auto* query = static_cast<typename Step::Query*>(scan.query_scratch) + q * padded;
        for (size_t i = 0, count = scan.dimensions; i < count; ++i)
            query[i] = static_cast<typename Step::Query>(codes[i] - Step::query_shift);
        scan.query_terms[q] = own_terms<Step>(codes, scan.dimensions, 0, [&](size_t checkpoint, double term) {
            scan.partial_query_terms[q * most_checkpoints + checkpoint] = term;
        });
        set_limits<Step>(scan, q);
    }
    // A band of panels stays in the L2 cache while all the queries pass over it.
    const size_t band = round_up(1 + cached_panel_bytes / (padded * sizeof(typename Step::Code)), rows);
    for (size_t first = scan.first_row; first < scan.last_row; first += band) {
        const size_t last = least(first + band, scan.last_row);
        size_t q = 0;
        for (; q + Step::queries <= scan.query_count; q += Step::queries)
            for (size_t row = first; row < last; row += rows) scan_tile<Step, Step::queries>(scan, q, row);
        for (; q < scan.query_count; ++q)
            for (size_t row = first; row < last; row += rows) scan_tile<Step, 1>(scan, q, row);
    }
}

// In the forms that compilers know how to vectorise.
template <Sums sums>
double between_bytes(const uint8_t* a, const uint8_t* b, size_t dimensions) {
    double total = 0;
    for (size_t start = 0; start < dimensions; start += dimensions_in_31_bits) {
        int32_t sum = 0;
        for (size_t i = start, end = least(dimensions, start + dimensions_in_31_bits); i < end; ++i) {
            const int16_t gap = a[i] - b[i];
            sum += sums == Sums::products ? gap * gap : __builtin_abs(a[i] - b[i]);
        }
        total += sum;
    }
    return total;
}

template <class Step>
constexpr Kernel kernel() {
    static_assert(row_alignment % Step::panel_rows == 0);
    static_assert(sizeof(typename Step::Sum) == Step::lanes * sizeof(typename Step::Lane));
    return {Step::panel_rows, Step::depth, sizeof(typename Step::Code), pack<Step>, scan<Step>, between_bytes<Step::sums>};
}

}  // namespace
}  // namespace firstsight
