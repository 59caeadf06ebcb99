#include "neighbors/search.h"

#include <cmath>

#include "neighbors/best.h"

namespace firstsight {

Panels::Panels(const Kernel& kernel, size_t rows, size_t dimensions)
    : kernel(kernel),
      rows(rows),
      dimensions(dimensions),
      panels_(round_up(rows, kernel.panel_rows) * round_up(dimensions, kernel.depth) *
              kernel.code_bytes),
      row_terms_(round_up(rows, kernel.panel_rows)),
      partial_terms_(row_terms_.size() * most_checkpoints * 2, INFINITY) {}

void Panels::store(size_t first_row, const void* codes, size_t count) {
    for (size_t i = 0; i < count; ++i) {
        const char* row = static_cast<const char*>(codes) + i * dimensions * kernel.code_bytes;
        kernel.pack(row, first_row + i, dimensions, panels_.data(), row_terms_.data(), partial_terms_.data());
    }
}

void Panels::scan(size_t first_row, size_t last_row, const void* queries, size_t count,
                  Best& best) const {
    Aligned scratch(count * round_up(dimensions, kernel.depth) * sizeof(int16_t));
    std::vector<double> query_terms(count), partial_terms(count * most_checkpoints);
    std::vector<float> limits(partial_terms.size());
    kernel.scan({panels_.data(), row_terms_.data(), first_row, last_row, dimensions, queries, count,
                 scratch.data(), query_terms.data(), best.bounds(), &best, partial_terms_.data(),
                 partial_terms.data(), limits.data()});
}

void offer(Best& best, size_t query, size_t row, double code_distance) {
    best.offer(query, row, code_distance);
}

}  // namespace firstsight
