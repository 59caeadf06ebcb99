// Exact neighbour search with no distance matrix.
//
// Rows are integer codes: bytes as they are, their means in blocks (means.h), or floats snapped to a
// grid (grid.h). They are packed once into panels, in which each vector lane is one row. A kernel
// holds a tile of queries x rows in registers, and offers to `Best` only the rows that come within a
// query's current bound.
#pragma once

#include <vector>

#include "aligned.h"
#include "matrix.h"

namespace firstsight {

class Best;

constexpr size_t most_checkpoints = 8;

struct Scan {
    const void* panels;
    const double* row_terms;
    size_t first_row, last_row, dimensions;
    const void* queries;  // codes, (query_count, dimensions)
    size_t query_count;
    void* query_scratch;  // zeroed, with room for the padded queries as 16-bit numbers
    double* query_terms;
    const double* bounds;  // for each query; `best` lowers them as it is offered rows
    Best* best;
    const float* partial_row_terms;  // the terms up to each checkpoint
    double* partial_query_terms;     // room for (query_count, most_checkpoints)
    float* limits;                   // likewise
};

struct Kernel {
    size_t panel_rows;  // rows that one tile covers
    size_t depth;       // dimensions that it takes at one step
    size_t code_bytes;
    void (*pack)(const void* codes, size_t row, size_t dimensions, void* panels, double* row_terms, float* partial_terms);
    void (*scan)(const Scan&);
    double (*between_bytes)(const uint8_t*, const uint8_t*, size_t dimensions);  // one pair, unpacked
};

// Every kernel's panel_rows divides this, so a scan may start at any multiple of it.
constexpr size_t row_alignment = 64;

class Panels {
public:
    Panels(const Kernel& kernel, size_t rows, size_t dimensions);
    // Threads may store different rows at once.
    void store(size_t first_row, const void* codes, size_t count);
    void scan(size_t first_row, size_t last_row, const void* queries, size_t count, Best&) const;

    const Kernel& kernel;
    const size_t rows, dimensions;

private:
    Aligned panels_;
    std::vector<double> row_terms_;
    std::vector<float> partial_terms_;  // with room for lanes of 64 bits
};

void offer(Best&, size_t query, size_t row, double code_distance);

}  // namespace firstsight
