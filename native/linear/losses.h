// Each loss turns a block of scores, in place, into the weighted gradient in those scores.
#pragma once

#include <cmath>
#include <cstring>

#include "linear/pass.h"

namespace firstsight {
namespace {

template <class Real>
struct Block {
    size_t first, count, classes;
    Real* scores;  // (count, classes)
    Real* curvature;
};

// exp(x) for x <= 0. The floors keep later products clear of subnormal numbers, which are slow.
inline double decay(double x) { return std::exp(x < -300 ? -300 : x); }

// 2^n times a Taylor polynomial on |r| <= ln(2)/2: a few ulps of error, and it vectorises.
inline float decay(float x) {
    x = x < -50 ? -50 : x;
    const int32_t n = static_cast<int32_t>(x * 1.44269504f - 0.5f);
    const float r = (x - float(n) * 0.693359375f) + float(n) * 2.12194440e-4f;
    const float tail = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)));
    const int32_t bits = (n + 127) << 23;
    float power;
    std::memcpy(&power, &bits, sizeof power);
    return power * (1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * tail))));
}

template <class Real>
void cross_entropy(const Pass& pass, const Block<Real>& block, Totals& totals) {
    const size_t classes = block.classes;
    double loss = 0;
    for (size_t i = 0; i < block.count; ++i) {
        Real* s = block.scores + i * classes;
        Real top = s[0];
#pragma omp simd reduction(max : top)
        for (size_t j = 0; j < classes; ++j) top = s[j] > top ? s[j] : top;
#pragma omp simd
        for (size_t j = 0; j < classes; ++j) s[j] -= top;
        loss -= pass.weights[block.first + i] * s[pass.labels[block.first + i]];
    }
#pragma omp simd
    for (size_t at = 0; at < block.count * classes; ++at) block.scores[at] = decay(block.scores[at]);
    for (size_t i = 0; i < block.count; ++i) {
        Real* e = block.scores + i * classes;
        const int32_t label = pass.labels[block.first + i];
        const double weight = pass.weights[block.first + i], right = e[label];
        // Summing the wrong classes alone keeps a tiny loss and its gradient accurate.
        Real wrong = e[label] = 0;
#pragma omp simd reduction(+ : wrong)
        for (size_t j = 0; j < classes; ++j) wrong += e[j];
        loss += weight * std::log(right + wrong);
        const auto share = static_cast<Real>(1 / (right + wrong)), w = static_cast<Real>(weight);
#pragma omp simd
        for (size_t j = 0; j < classes; ++j) {
            const Real p = e[j] * share;
            e[j] = w * p;
            block.curvature[j] += w * p * (1 - p);
        }
        e[label] = -w * wrong * share;
        block.curvature[label] += w * wrong * share * static_cast<Real>(right) * share;
    }
    totals.loss += loss;
    totals.smoothed += loss;
}

// With m = s for a tag that is absent and -s for one that is present, the loss is log(1 + exp(m)).
template <class Real>
void sigmoid(const Pass& pass, const Block<Real>& block, Totals& totals) {
    const size_t classes = block.classes;
    constexpr size_t run = 64;  // factors of at most 2, whose product takes one logarithm
    for (size_t i = 0; i < block.count; ++i) {
        Real* s = block.scores + i * classes;
        const int8_t* tags = pass.tags + (block.first + i) * classes;
        const double weight = pass.weights[block.first + i];
        const auto w = static_cast<Real>(weight);
        for (size_t start = 0; start < classes; start += run) {
            const size_t stop = least(start + run, classes);
            Real linear = 0;
            double product = 1;
#pragma omp simd reduction(+ : linear) reduction(* : product)
            for (size_t j = start; j < stop; ++j) {
                const Real sign = Real(tags[j] == 0) - Real(tags[j] > 0), m = sign * s[j];
                const Real e = sign * sign * decay(m > 0 ? -m : m), share = 1 / (1 + e);
                linear += m > 0 ? m : 0;
                product *= 1 + double(e);
                s[j] = w * sign * (m > 0 ? share : e * share);
                block.curvature[j] += w * e * share * share;
            }
            const double loss = weight * (linear + std::log(product));
            totals.loss += loss;
            totals.smoothed += loss;
        }
    }
}

template <class Real>
void hinge(const Pass& pass, const Block<Real>& block, Totals& totals) {
    const size_t classes = block.classes;
    const auto overshoot = static_cast<Real>(pass.hinge->overshoot);
    const auto aim = static_cast<Real>(pass.hinge->delta + pass.hinge->overshoot);
    const auto stiffness = static_cast<Real>(pass.hinge->stiffness < 1e30 ? pass.hinge->stiffness : 1e30);
    for (size_t i = 0; i < block.count; ++i) {
        Real* s = block.scores + i * classes;
        float* anchors = pass.hinge->multipliers + (block.first + i) * classes;
        const int32_t label = pass.labels[block.first + i];
        const double weight = pass.weights[block.first + i];
        const Real w = static_cast<Real>(weight), shift = aim - s[label];
        s[label] = -shift;  // a margin of zero, whose multiplier stays zero
        Real loss = 0, linear = 0, moved = 0, pull = 0, bends = 0;
#pragma omp simd reduction(+ : loss, linear, moved, pull, bends)
        for (size_t j = 0; j < classes; ++j) {
            const Real margin = s[j] + shift, free = anchors[j] + stiffness * margin;
            const Real above = free > 0 ? free : 0, multiplier = above < 1 ? above : 1;
            const Real bend = free > 0 && free < 1 ? w * stiffness : 0;
            loss += margin > overshoot ? margin - overshoot : 0;
            linear += multiplier * margin;
            moved += (multiplier - anchors[j]) * (multiplier - anchors[j]);
            pull += multiplier;
            bends += bend;
            block.curvature[j] += bend;
            s[j] = multiplier;
        }
        if (pass.hinge->commit)
            for (size_t j = 0; j < classes; ++j) anchors[j] = static_cast<float>(s[j]);
        s[label] = -pull;
#pragma omp simd
        for (size_t j = 0; j < classes; ++j) s[j] *= w;
        block.curvature[label] += bends;
        totals.loss += weight * loss;
        totals.smoothed += weight * (linear - moved / (2 * double(stiffness)));
        totals.moved += weight * moved / (2 * double(stiffness));
        totals.slack += weight * (loss - linear + overshoot * pull);
    }
}

}  // namespace
}  // namespace firstsight
