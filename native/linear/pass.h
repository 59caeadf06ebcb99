// One pass of a linear classifier over some rows: scores, loss and gradient together.
//
// With K classes and D features, coefficients and gradient are (K, D + 1): the last column belongs
// to the intercept. Row i scores coefficients . (x_i - centre, 1).
#pragma once

#include "matrix.h"

namespace firstsight {

// The Weston-Watkins hinge, smoothed about multipliers in [0, 1]: see linear/losses.py.
struct Hinge {
    double delta;
    double overshoot;    // the smoothed loss asks for this much more margin than delta
    double stiffness;    // infinite for the plain hinge
    float* multipliers;  // (count, K)
    bool commit;         // whether to store the multipliers that this pass finds
};

struct Pass {
    Matrix features;
    const double* centre;
    size_t count;
    const int64_t* rows;  // these three have `count` entries
    const int32_t* labels;
    const double* weights;
    size_t classes;
    const double* coefficients;
    const Hinge* hinge;  // null for cross-entropy
    double* gradient;    // added to
    double* curvature;   // (K,), added to: the loss's second derivative in each class's score
    // (count, K), for one sigmoid a tag in place of the labels: 1 for yes, 0 for no, -1 for unknown.
    const int8_t* tags = nullptr;
};

// Weighted sums over the rows.
struct Totals {
    double loss = 0;      // as the lecture defines it
    double smoothed = 0;  // the loss whose gradient the pass gives
    double slack = 0;     // the loss's share of the duality gap
    double moved = 0;     // what the smoothing charges for the multipliers' movement
};

struct PassKernel {
    size_t (*scratch_bytes)(size_t dimensions, size_t classes);
    Totals (*run)(const Pass&, void* zeroed_scratch);
};

}  // namespace firstsight
