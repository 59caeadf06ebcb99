// The memory behind a layer's weights and an image's attention.
#pragma once

#include <cstring>
#include <vector>

#include "aligned.h"
#include "backbone/layer.h"

namespace firstsight {

// Copies arrays to the start of cache lines, and keeps them.
class Storage {
public:
    Storage() = default;
    Storage(const Storage&) = delete;

    template <class Number>
    Number* zeros(size_t count) {
        return static_cast<Number*>(blocks_.emplace_back(count * sizeof(Number)).data());
    }

    template <class Number>
    const Number* copy(const Number* from, size_t count) {
        Number* to = zeros<Number>(count);
        if (count) std::memcpy(to, from, count * sizeof(Number));
        return to;
    }

    Dense dense(const int8_t* codes, const float* steps, const float* bias, size_t inputs, size_t outputs) {
        constexpr size_t row = 4 * panel_columns, rows_in_run = run_inputs / 4;
        const size_t runs = inputs / run_inputs;
        auto* half_sums = zeros<int16_t>(2 * outputs * runs);
        auto* sums = zeros<float>(outputs);
        for (size_t block = 0; block < outputs / panel_columns * runs; ++block) {
            int16_t totals[row] = {};
            for (size_t group = 0; group < rows_in_run; ++group)
                for (size_t i = 0; i < row; ++i) totals[i] += codes[(block * rows_in_run + group) * row + i];
            for (size_t i = 0; i < row; i += 2)
                sums[block / runs * panel_columns + i / 4] += half_sums[(block * row + i) / 2] = totals[i] + totals[i + 1];
        }
        return {copy(codes, inputs * outputs), half_sums, sums, copy(steps, outputs), copy(bias, outputs), inputs, outputs};
    }

    Attention attention(size_t count, size_t width) {
        const size_t padded = round_up(count, 48), size = padded * width;
        return {count, padded, zeros<float>(size), zeros<float>(size), zeros<float>(size)};
    }

private:
    std::vector<Aligned> blocks_;
};

}  // namespace firstsight
