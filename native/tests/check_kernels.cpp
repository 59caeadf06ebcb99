// Every kernel of every instruction set against plain loops, on odd shapes. It needs no Python, so
// it also runs under the sanitizers, under qemu, and with AVX-512 emulated.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

#include "backbone/storage.h"
#include "images/align.h"
#include "instruction_set.h"
#include "neighbors/best.h"
#include "neighbors/means.h"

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
    for (size_t i = 0; rows > 100 && i < x.size(); ++i) x[i] >>= i / width / 64 % 4;  // far tiles, to abandon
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
    const auto in_full = [&](Heaps heaps) {
        Best best(heaps, {}, nullptr);
        panels.scan(0, rows, q.data(), queries, best);
    };
    const auto by_means = [&](Heaps heaps) {
        const Matrix xs{x.data(), Matrix::Type::byte, rows, width}, qs{q.data(), Matrix::Type::byte, queries, width};
        const ByteDistances exact(kernel, l2 ? Metric::l2 : Metric::l1, xs, qs);
        Panels means(kernel, rows, mean_count(width));
        means.store(0, block_means(xs).data(), rows);
        Best best(heaps, {}, &exact);
        means.scan(0, rows, block_means(qs).data(), queries, best);
    };
    return finds_nearest(rows, queries, distance, in_full) && finds_nearest(rows, queries, distance, by_means);
}

bool check_floats(const Kernel& kernel, Metric metric, double step, size_t rows, size_t queries, size_t width) {
    std::normal_distribution<float> normal;
    std::vector<float> x(rows * width), q(queries * width);
    for (auto& value : x) value = normal(generator);
    for (auto& value : q) value = normal(generator);
    std::vector<int64_t> backwards(width);
    for (size_t i = 0; i < width; ++i) backwards[i] = width - 1 - i;
    const Grid grid{metric, std::vector<double>(width, 0.0), step, kernel.code_bytes == 1, backwards};
    const Matrix xs{x.data(), Matrix::Type::single, rows, width}, qs{q.data(), Matrix::Type::single, queries, width};
    std::vector<int16_t> x_codes(x.size()), q_codes(q.size());
    std::vector<double> x_scales(rows), q_scales(queries);
    grid.snap(xs, x_codes.data(), x_scales.data());
    grid.snap(qs, q_codes.data(), q_scales.data());
    const FloatDistances exact{grid, xs, qs, x_scales.data(), q_scales.data()};
    Panels panels(kernel, rows, width);
    panels.store(0, x_codes.data(), rows);
    const auto distance = [&](size_t query, size_t row) { return exact.between(query, row); };
    return finds_nearest(rows, queries, distance, [&](Heaps heaps) {
        Best best(heaps, {}, &exact);
        panels.scan(0, rows, q_codes.data(), queries, best);
    });
}

enum class Loss { softmax, svm, sigmoid };

bool check_pass(const PassKernel& kernel, Loss kind, double tolerance, size_t count, size_t classes, size_t width) {
    const bool svm = kind == Loss::svm, has_tags = kind == Loss::sigmoid;
    std::vector<int8_t> tags(count * classes);
    for (auto& tag : tags) tag = static_cast<int8_t>(int(generator() % 3) - 1);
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
        if (kind == Loss::softmax) loss += (std::log(total) - scores[label]) / count;
        for (size_t c = 0; c < classes && has_tags; ++c) {
            const int tag = tags[i * classes + c];
            if (tag < 0) continue;
            loss += (std::log1p(std::exp(scores[c])) - tag * scores[c]) / count;
            slopes[c] = 1 / (1 + std::exp(-scores[c])) - tag;
        }
        for (size_t c = 0; c < classes && !has_tags; ++c) {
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
                                      gradient.data(), curvature.data(), has_tags ? tags.data() : nullptr},
                                     scratch.data());
    const auto close = [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); };
    return close(totals.loss, loss) && std::equal(gradient.begin(), gradient.end(), expected.begin(), close);
}

// A transformer layer against the same in float64, to within what 8 bits lose.
bool check_layer(const LayerKernel& kernel, size_t count, size_t width) {
    using Rows = std::vector<std::vector<double>>;
    std::normal_distribution<float> normal;
    Storage storage;
    const size_t hidden = 2 * width, outliers = 16;
    const auto random_floats = [&](size_t size, float spread) {
        float* values = storage.zeros<float>(size);
        std::generate_n(values, size, [&] { return spread * normal(generator); });
        return values;
    };
    const auto random_dense = [&](size_t inputs, size_t outputs) {
        std::vector<int8_t> codes(inputs * outputs);
        for (auto& code : codes) code = int(generator() % 51) - 25;
        const std::vector<float> steps(outputs, 0.07 / std::sqrt(inputs));
        return storage.dense(codes.data(), steps.data(), random_floats(outputs, 0.1), inputs, outputs);
    };
    const Layer layer{random_dense(width, 3 * width), random_dense(width, width), random_dense(width, hidden),
                      random_dense(hidden, width), random_floats((width + 1) * outliers, 0.1), random_floats(outliers * width, 0.2),
                      outliers, 1e-6};
    const Attention attention = storage.attention(count, width);
    float* tokens = storage.zeros<float>(attention.padded * width);
    std::copy_n(random_floats(count * width, 1), count * width, tokens);

    const auto times = [](const std::vector<double>& x, const Dense& dense) {
        std::vector<double> y(dense.bias, dense.bias + dense.outputs);
        for (size_t o = 0; o < y.size(); ++o)
            for (size_t i = 0; i < x.size(); ++i)
                y[o] += x[i] * dense.steps[o] * dense.codes[((o / 16 * x.size() / 4 + i / 4) * 16 + o % 16) * 4 + i % 4];
        return y;
    };
    const auto normed = [](std::vector<double> x) {
        double mean = 0, square = 0;
        for (const double value : x) mean += value / x.size(), square += value * value / x.size();
        for (double& value : x) value = (value - mean) / std::sqrt(square - mean * mean);
        return x;
    };
    const auto gelu = [](double x) { return x * (1 + std::erf(x / std::sqrt(2))) / 2; };
    Rows expected, qkv;
    for (size_t t = 0; t < count; ++t)
        qkv.push_back(times(normed(expected.emplace_back(tokens + t * width, tokens + (t + 1) * width)), layer.qkv));
    for (size_t t = 0; t < count; ++t) {
        std::vector<double> mixed(width), totals(width), &x = expected[t];
        for (size_t head = 0; head < width; head += head_width)
            for (const auto& other : qkv) {
                double score = 0;
                for (size_t i = head; i < head + head_width; ++i) score += qkv[t][i] * other[width + i] / 8;
                const double odds = std::exp(score);
                for (size_t i = head; i < head + head_width; ++i) mixed[i] += odds * other[2 * width + i], totals[i] += odds;
            }
        for (size_t i = 0; i < width; ++i) mixed[i] /= totals[i];
        const auto add = [&](const std::vector<double>& change) { for (size_t i = 0; i < width; ++i) x[i] += change[i]; };
        add(times(mixed, layer.output));
        const auto input = normed(x);
        auto units = times(input, layer.expand);
        std::transform(units.begin(), units.end(), units.begin(), gelu);
        add(times(units, layer.contract));
        for (size_t unit = 0; unit < outliers; ++unit) {
            double sum = layer.outlier_expand[width * outliers + unit];
            for (size_t i = 0; i < width; ++i) sum += input[i] * layer.outlier_expand[i * outliers + unit];
            for (size_t i = 0; i < width; ++i) x[i] += gelu(sum) * layer.outlier_contract[unit * width + i];
        }
    }

    const Aligned scratch(layer_scratch_bytes(layer, attention));
    const size_t half = count / 2 / token_alignment * token_alignment;
    for (const LayerStep step : {kernel.project, kernel.update}) {
        step(layer, attention, tokens, 0, half, scratch.data());
        step(layer, attention, tokens, half, count, scratch.data());
    }
    for (size_t at = 0; at < count * width; ++at)
        if (!(std::abs(tokens[at] - expected[at / width][at % width]) < 0.15)) return false;
    return true;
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
    const size_t shapes[][3] = {{1, 2, 1}, {7, 3, 3}, {65, 13, 17}, {131, 61, 100}, {300, 31, 900}, {3300, 6, 33}, {2, 31, 40000}};
    int passed = 0, failed = 0;
    for (const InstructionSet* set : available_instruction_sets()) {
        std::printf("%s\n", set->name);
        for (const size_t tokens : {1, 17, 205}) {
            const bool holds = check_layer(set->layer, tokens, tokens == 17 ? 192 : 64);
            if (!holds) std::printf("  wrong: a layer of %zu tokens\n", tokens);
            ++(holds ? passed : failed);
        }
        for (const auto& [rows, others, width] : shapes) {
            const auto expect = [&, rows = rows, width = width](bool holds, const char* what) {
                if (!holds) std::printf("  wrong: %s, %zu rows of %zu\n", what, rows, width);
                ++(holds ? passed : failed);
            };
            expect(check_bytes(set->byte_l1, false, rows, others, width), "byte L1");
            expect(check_bytes(set->byte_l2, true, rows, others, width), "byte L2");
            for (const double step : {1e-9, 1e-3, 1.0}) {  // all rows clipped; a good grid; a coarse one
                expect(check_floats(set->byte_l1, Metric::l1, 30 * step, rows, others, width), "float L1 in bytes");
                expect(check_floats(set->byte_l2, Metric::l2, 30 * step, rows, others, width), "float L2 in bytes");
                expect(check_floats(set->word_l1, Metric::l1, step, rows, others, width), "float L1");
                expect(check_floats(set->word_l2, Metric::l2, step, rows, others, width), "float L2");
                expect(check_floats(set->word_l2, Metric::cosine, step, rows, others, width), "cosine");
            }
            for (const Loss kind : {Loss::softmax, Loss::svm, Loss::sigmoid}) {
                expect(check_pass(set->single_pass, kind, 2e-4, rows, others, width), "float32 pass");
                expect(check_pass(set->double_pass, kind, 1e-10, rows, others, width), "float64 pass");
            }
        }
    }
    for (const int side : {17, 64})
        for (const float start : {0.0f, 1e30f, NAN}) ++(check_alignment(side, start) ? passed : failed);
    std::printf("%d passed, %d failed\n", passed, failed);
    return failed > 0;
}
