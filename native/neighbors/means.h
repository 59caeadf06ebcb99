// Neighbouring pixels are alike, so bytes can be screened by their means in blocks of B. That is
// 1/B of the work, and only the survivors are measured in full. The last block is padded with zeros.
//
// By the triangle inequality for L1, and by Cauchy and Schwarz for L2,
//
//     |means(q) - means(x)|  <=  |q - x| / shrink,     shrink = B for L1, sqrt(B) for L2.
//
// A code is a mean rounded down, which changes each of the M gaps by less than 1. So
//
//     |code(q) - code(x)|  <=  |q - x| / shrink + slack,     slack = M for L1, sqrt(M) for L2.
//
// This holds for any bytes. Those that are not smooth cost time, never a wrong answer.
#pragma once

#include <cmath>
#include <numeric>

#include "neighbors/grid.h"
#include "neighbors/search.h"

namespace firstsight {

constexpr size_t bytes_in_mean = 4;

constexpr size_t mean_count(size_t dimensions) { return round_up(dimensions, bytes_in_mean) / bytes_in_mean; }

inline std::vector<uint8_t> block_means(const Matrix& rows) {
    std::vector<uint8_t> codes(rows.rows * mean_count(rows.columns));
    const size_t width = rows.columns, whole = width / bytes_in_mean;
    for (size_t row = 0; row < rows.rows; ++row) {
        const uint8_t* x = static_cast<const uint8_t*>(rows.data) + row * width;
        uint8_t* means = codes.data() + row * mean_count(width);
        const auto mean = [x](size_t first, size_t count) { return std::accumulate(x + first, x + first + count, 0u) / bytes_in_mean; };
        for (size_t i = 0; i < whole; ++i) means[i] = mean(i * bytes_in_mean, bytes_in_mean);
        if (width % bytes_in_mean) means[whole] = mean(whole * bytes_in_mean, width % bytes_in_mean);
    }
    return codes;
}

class ByteDistances final : public TrueDistances {
public:
    ByteDistances(const Kernel& kernel, Metric metric, Matrix rows, Matrix queries)
        : kernel_(kernel), metric_(metric), rows_(rows), queries_(queries) {}

    double between(size_t query, size_t row) const override {
        const auto at = [](const Matrix& all, size_t one) { return static_cast<const uint8_t*>(all.data) + one * all.columns; };
        return kernel_.between_bytes(at(queries_, query), at(rows_, row), rows_.columns);
    }

    double code_bound(double distance) const override {
        const auto means = static_cast<double>(mean_count(rows_.columns));
        if (metric_ == Metric::l1) return distance / bytes_in_mean + means;
        const double apart = std::sqrt(distance / bytes_in_mean) + std::sqrt(means);
        return apart * apart;
    }

private:
    const Kernel& kernel_;
    Metric metric_;
    Matrix rows_, queries_;
};

}  // namespace firstsight
