// Every kernel of every instruction set against plain loops, on odd shapes. It needs no Python, so
// it also runs under the sanitizers, under qemu, and with AVX-512 emulated.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

#include "images/align.h"
#include "instruction_set.h"
#include "neighbors/best.h"

using namespace firstsight;

namespace {

std::mt19937 generator(0);
using Ranked = std::vector<std::pair<double, int64_t>>;

template <class Distance, class Search>
bool finds_nearest(size_t rows, size_t queries, Distance distance, Search search) {
    const size_t k = std::min<size_t>(rows, 4);
    std::vector<double> distances(queries * k, INFINITY);
    std::vector<int64_t> nearest(queries * k, INT64_MAX);
    search(Heaps{distances.data(), nearest.data(), queries, k});
    for (size_t q = 0; q < queries; ++q) {
        Ranked expected, found;
        for (size_t row = 0; row < rows; ++row) expected.emplace_back(distance(q, row), row);
        for (size_t i = q * k; i < (q + 1) * k; ++i) found.emplace_back(distances[i], nearest[i]);
        std::sort(expected.begin(), expected.end());
        std::sort(found.begin(), found.end());
        if (!std::equal(found.begin(), found.end(), expected.begin())) return false;
    }
    return true;
}

bool check_bytes(const Kernel& kernel, bool l2, size_t rows, size_t queries, size_t width) {
    std::vector<uint8_t> x(rows * width), q(queries * width);
    for (auto& value : x) value = generator();
    for (auto& value : q) value = generator();
    std::fill_n(x.begin(), width, 255);  // the largest sums, and the largest products
    std::fill_n(q.begin(), width, 0);
    std::fill_n(q.end() - width, width, 255);
    Panels panels(kernel, rows, width);
    panels.store(0, x.data(), rows);
    const auto distance = [&](size_t query, size_t row) {
        double sum = 0;
        for (size_t i = 0; i < width; ++i) {
            const int gap = q[query * width + i] - x[row * width + i];
            sum += l2 ? gap * gap : std::abs(gap);
        }
        return sum;
    };
    return finds_nearest(rows, queries, distance, [&](Heaps heaps) {
        Best best(heaps, {}, nullptr);
        panels.scan(0, rows, q.data(), queries, best);
    });
}

bool check_floats(const Kernel& kernel, Metric metric, double step, size_t rows, size_t queries, size_t width) {
    std::normal_distribution<float> normal;
    std::vector<float> x(rows * width), q(queries * width);
    for (auto& value : x) value = normal(generator);
    for (auto& value : q) value = normal(generator);
    const Grid grid{metric, std::vector<double>(width, 0.0), step};
    const Matrix xs{x.data(), Matrix::Type::single, rows, width}, qs{q.data(), Matrix::Type::single, queries, width};
    std::vector<int16_t> x_codes(x.size()), q_codes(q.size());
    std::vector<double> x_scales(rows), q_scales(queries);
    grid.snap(xs, x_codes.data(), x_scales.data());
    grid.snap(qs, q_codes.data(), q_scales.data());
    const ExactDistances exact{grid, xs, qs, x_scales.data(), q_scales.data()};
    Panels panels(kernel, rows, width);
    panels.store(0, x_codes.data(), rows);
    const auto distance = [&](size_t query, size_t row) { return exact.between(query, row); };
    return finds_nearest(rows, queries, distance, [&](Heaps heaps) {
        Best best(heaps, {}, &exact);
        panels.scan(0, rows, q_codes.data(), queries, best);
    });
}

bool check_pass(const PassKernel& kernel, bool svm, double tolerance, size_t count, size_t classes, size_t width) {
    std::normal_distribution<double> normal;
    std::vector<double> x(count * width), w(classes * (width + 1)), centre(width, 0.25), weights(count, 1.0 / count);
    for (auto& value : x) value = normal(generator);
    for (auto& value : w) value = normal(generator) / std::sqrt(width);
    std::vector<int64_t> rows(count);
    std::vector<int32_t> labels(count);
    std::vector<double> expected(w.size()), gradient(w.size()), curvature(classes);
    double loss = 0;
    for (size_t i = 0; i < count; ++i) {
        const size_t row = rows[i] = count - 1 - i, label = labels[i] = generator() % classes;
        const auto feature = [&](size_t d) { return d < width ? x[row * width + d] - centre[d] : 1; };
        std::vector<double> scores(classes), slopes(classes);
        double total = 0;
        for (size_t c = 0; c < classes; ++c) {
            for (size_t d = 0; d <= width; ++d) scores[c] += w[c * (width + 1) + d] * feature(d);
            total += std::exp(scores[c]);
        }
        if (!svm) loss += (std::log(total) - scores[label]) / count;
        for (size_t c = 0; c < classes; ++c) {
            if (c == label) continue;
            const double margin = std::max(0.0, scores[c] - scores[label] + 1);
            if (svm) loss += margin / count;
            slopes[label] -= slopes[c] = svm ? std::min(1.0, 2 * margin) : std::exp(scores[c]) / total;
        }
        for (size_t at = 0; at < w.size(); ++at)
            expected[at] += slopes[at / (width + 1)] * feature(at % (width + 1)) / count;
    }
    std::vector<float> multipliers(count * classes);
    const Hinge hinge{1, 0, 2, multipliers.data(), true};
    const Aligned scratch(kernel.scratch_bytes(width, classes));
    const Totals totals = kernel.run({{x.data(), Matrix::Type::double_, count, width}, centre.data(), count, rows.data(),
                                      labels.data(), weights.data(), classes, w.data(), svm ? &hinge : nullptr,
                                      gradient.data(), curvature.data()},
                                     scratch.data());
    const auto close = [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); };
    return close(totals.loss, loss) && std::equal(gradient.begin(), gradient.end(), expected.begin(), close);
}

// Waves that were shifted by a pixel and a half, from a start that may be sound or not.
bool check_alignment(int side, float start) {
    std::vector<int8_t> fixed(side * side), moving(side * side);
    const auto waves = [](float x, float y) { return 60 * std::sin(x / 2) + 60 * std::cos(y / 3); };
    for (int at = 0; at < side * side; ++at) {
        fixed[at] = waves(at % side, at / side);
        moving[at] = waves(at % side - 1.5f, at / side);
    }
    float warp[warp_size] = {1, 0, start, 0, 1, 0};
    const float correlation = align(fixed.data(), moving.data(), side, 20, warp);
    return start == 0 ? correlation > 0.99 && std::abs(warp[2] * side / 2 - 1.5) < 0.1 : correlation == 0;
}

}  // namespace

int main() {
    const size_t shapes[][3] = {{1, 2, 1}, {7, 3, 3}, {65, 13, 17}, {131, 7, 100}, {3300, 6, 33}, {3, 7, 224 * 224 * 3}};
    int passed = 0, failed = 0;
    for (const InstructionSet* set : available_instruction_sets()) {
        std::printf("%s\n", set->name);
        for (const auto& [rows, others, width] : shapes) {
            const auto expect = [&, rows = rows, width = width](bool holds, const char* what) {
                if (!holds) std::printf("  wrong: %s, %zu rows of %zu\n", what, rows, width);
                ++(holds ? passed : failed);
            };
            expect(check_bytes(set->byte_l1, false, rows, others, width), "byte L1");
            expect(check_bytes(set->byte_l2, true, rows, others, width), "byte L2");
            for (const double step : {1e-9, 1e-3, 1.0}) {  // all rows clipped; a good grid; a coarse one
                expect(check_floats(set->word_l1, Metric::l1, step, rows, others, width), "float L1");
                expect(check_floats(set->word_l2, Metric::l2, step, rows, others, width), "float L2");
                expect(check_floats(set->word_l2, Metric::cosine, step, rows, others, width), "cosine");
            }
            for (const bool svm : {false, true}) {
                expect(check_pass(set->single_pass, svm, 2e-4, rows, others, width), "float32 pass");
                expect(check_pass(set->double_pass, svm, 1e-10, rows, others, width), "float64 pass");
            }
        }
    }
    for (const int side : {17, 64})
        for (const float start : {0.0f, 1e30f, NAN}) ++(check_alignment(side, start) ? passed : failed);
    std::printf("%d passed, %d failed\n", passed, failed);
    return failed > 0;
}
