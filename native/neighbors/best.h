// Keeps each query's k best rows by (distance, row). It computes no code distances itself.
#pragma once

#include <vector>

#include "neighbors/grid.h"

namespace firstsight {

// One max-heap for each query, in arrays of (queries, k) that outlive a scan. Empty places hold
// an infinite distance.
struct Heaps {
    double* distances;
    int64_t* rows;
    size_t queries, k;
};

// A query never gets a row of its own group. That is leave-one-out, and cross-validation too.
struct Groups {
    const int64_t* of_rows = nullptr;
    const int64_t* of_queries = nullptr;
};

class Best {
public:
    // Without `exact`, code distances are the true ones. `order` gives the row at each packed place.
    Best(Heaps heaps, Groups groups, const TrueDistances* exact, const int64_t* order = nullptr)
        : heaps_(heaps), groups_(groups), exact_(exact), order_(order), bounds_(heaps.queries) {
        for (size_t query = 0; query < heaps.queries; ++query) update_bound(query);
    }

    const double* bounds() const { return bounds_.data(); }

    void offer(size_t query, size_t place, double code_distance) {
        const size_t row = order_ ? order_[place] : place;
        if (groups_.of_rows && groups_.of_rows[row] == groups_.of_queries[query]) return;
        const double distance = exact_ ? exact_->between(query, row) : code_distance;
        const auto candidate = static_cast<int64_t>(row);
        double* distances = heaps_.distances + query * heaps_.k;
        int64_t* rows = heaps_.rows + query * heaps_.k;
        if (!before(distance, candidate, distances[0], rows[0])) return;

        size_t hole = 0;
        for (size_t child = 1; child < heaps_.k; child = 2 * hole + 1) {
            if (child + 1 < heaps_.k &&
                before(distances[child], rows[child], distances[child + 1], rows[child + 1]))
                ++child;
            if (!before(distance, candidate, distances[child], rows[child])) break;
            distances[hole] = distances[child];
            rows[hole] = rows[child];
            hole = child;
        }
        distances[hole] = distance;
        rows[hole] = candidate;
        update_bound(query);
    }

private:
    static bool before(double distance, int64_t row, double other_distance, int64_t other_row) {
        return distance < other_distance || (distance == other_distance && row < other_row);
    }

    void update_bound(size_t query) {
        const double worst = heaps_.distances[query * heaps_.k];
        bounds_[query] = exact_ ? exact_->code_bound(worst) : worst;
    }

    Heaps heaps_;
    Groups groups_;
    const TrueDistances* exact_;
    const int64_t* order_;
    std::vector<double> bounds_;
};

}  // namespace firstsight
