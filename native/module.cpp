// The Python module firstsight._native. Every shape and index is checked here, before any loop
// sees it, and every loop runs without the GIL. Threads and block sizes are Python's business.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "binding.h"
#include "images/align.h"
#include "neighbors/best.h"
#include "neighbors/means.h"

using namespace nb::literals;
using namespace firstsight;

namespace {

using Rows = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

template <class List>
bool all_below(const List& list, size_t limit) {
    return std::all_of(list.data(), list.data() + list.size(),
                       [&](auto index) { return static_cast<size_t>(index) < limit; });
}

Matrix as_matrix(const Rows& rows) {
    const bool byte = rows.dtype() == nb::dtype<uint8_t>(), single = rows.dtype() == nb::dtype<float>();
    require(byte || single || rows.dtype() == nb::dtype<double>(), "rows must be uint8, float32 or float64");
    const auto type = byte ? Matrix::Type::byte : single ? Matrix::Type::single : Matrix::Type::double_;
    return {rows.data(), type, rows.shape(0), rows.shape(1)};
}

// Packed rows, and the originals, which settle the order if the packed ones are only a screen.
class Index {
public:
    Index(const std::string& set, Metric metric, const Rows& rows, Array<const int64_t, 1> order,
          std::optional<Array<const double, 1>> centre, double step, bool in_bytes,
          std::optional<Array<const int64_t, 1>> columns, bool by_means)
        : originals_(rows), order_(order.data(), order.data() + order.size()), metric_(metric), by_means_(by_means),
          panels_(choose(instruction_set(set), metric, in_bytes), rows.shape(0),
                  by_means ? mean_count(rows.shape(1)) : rows.shape(1)) {
        require(rows.shape(1) > 0, "rows need at least one feature");
        require(order.size() == rows.shape(0) && all_below(order, order.size()), "the order does not fit the rows");
        require(centre || (in_bytes && metric != Metric::cosine), "words and cosines need a grid");
        require(!by_means || (!centre && as_matrix(rows).type == Matrix::Type::byte), "only bytes have means");
        if (!centre) return;
        require(centre->size() == rows.shape(1) && step > 0, "the grid does not fit the rows");
        require(columns && columns->size() == centre->size() && all_below(*columns, columns->size()),
                "the columns do not fit the rows");
        grid_ = Grid{metric, {centre->data(), centre->data() + centre->size()}, step, in_bytes,
                     {columns->data(), columns->data() + columns->size()}};
        scales_.resize(rows.shape(0));
    }

    // `block` holds the rows that belong at the places from `first`.
    void store(size_t first, const Rows& block) {
        const Matrix rows = checked(block);
        require(first <= panels_.rows && rows.rows <= panels_.rows - first, "rows out of range");
        nb::gil_scoped_release release;
        if (by_means_) return panels_.store(first, block_means(rows).data(), rows.rows);
        if (!grid_) return panels_.store(first, rows.data, rows.rows);
        std::vector<int16_t> codes(rows.rows * rows.columns);
        std::vector<double> scales(rows.rows);
        grid_->snap(rows, codes.data(), scales.data());
        panels_.store(first, codes.data(), rows.rows);
        for (size_t i = 0; i < rows.rows; ++i) scales_[order_[first + i]] = scales[i];
    }

    void scan(const Rows& block, size_t first_row, size_t last_row, Array<double, 2> distances,
              Array<int64_t, 2> nearest, std::optional<Array<const int64_t, 1>> row_groups,
              std::optional<Array<const int64_t, 1>> query_groups) const {
        const Matrix queries = checked(block);
        const size_t k = distances.shape(1);
        require(first_row % row_alignment == 0 && last_row <= panels_.rows, "rows out of range");
        require(k > 0 && has_shape(distances, queries.rows, k) && has_shape(nearest, queries.rows, k),
                "the heaps do not fit the queries");
        Groups groups;
        if (row_groups) {
            require(row_groups->size() == panels_.rows && query_groups && query_groups->size() == queries.rows,
                    "the groups do not fit");
            groups = {row_groups->data(), query_groups->data()};
        }
        const Heaps heaps{distances.data(), nearest.data(), queries.rows, k};
        if (by_means_) {
            const ByteDistances exact(panels_.kernel, metric_, as_matrix(originals_), queries);
            nb::gil_scoped_release release;
            Best best(heaps, groups, &exact, order_.data());
            return panels_.scan(first_row, last_row, block_means(queries).data(), queries.rows, best);
        }
        if (!grid_) {
            nb::gil_scoped_release release;
            Best best(heaps, groups, nullptr, order_.data());
            return panels_.scan(first_row, last_row, queries.data, queries.rows, best);
        }
        std::vector<int16_t> codes(queries.rows * queries.columns);
        std::vector<double> scales(queries.rows);
        const FloatDistances exact{*grid_, as_matrix(originals_), queries, scales_.data(), scales.data()};
        nb::gil_scoped_release release;
        grid_->snap(queries, codes.data(), scales.data());
        Best best(heaps, groups, &exact, order_.data());
        panels_.scan(first_row, last_row, codes.data(), queries.rows, best);
    }

private:
    static const Kernel& choose(const InstructionSet& set, Metric metric, bool in_bytes) {
        if (!in_bytes) return metric == Metric::l1 ? set.word_l1 : set.word_l2;
        return metric == Metric::l1 ? set.byte_l1 : set.byte_l2;
    }

    Matrix checked(const Rows& block) const {
        const Matrix rows = as_matrix(block);
        require(rows.columns == originals_.shape(1), "wrong number of features");
        require(grid_ || rows.type == Matrix::Type::byte, "an index of bytes takes only bytes");
        return rows;
    }

    Rows originals_;
    std::vector<int64_t> order_;
    Metric metric_;
    bool by_means_;
    Panels panels_;
    std::optional<Grid> grid_;
    std::vector<double> scales_;
};

using HingeArguments = std::tuple<double, double, double, Array<float, 2>, bool>;

std::tuple<double, double, double, double> linear_pass(
    const std::string& set, bool precise, const Rows& features, Array<const double, 1> centre,
    Array<const int64_t, 1> rows, Array<const int32_t, 1> labels, Array<const double, 1> weights,
    Array<const double, 2> coefficients, Array<double, 2> gradient, Array<double, 1> curvature,
    std::optional<HingeArguments> hinge_arguments, std::optional<Array<const int8_t, 2>> tags) {
    const Matrix matrix = as_matrix(features);
    const size_t count = rows.size(), classes = coefficients.shape(0);
    require(classes >= 2 && has_shape(coefficients, classes, matrix.columns + 1) &&
                has_shape(gradient, classes, matrix.columns + 1) && curvature.size() == classes &&
                centre.size() == matrix.columns,
            "the coefficients do not fit the features");
    require(labels.size() == count && weights.size() == count, "labels and weights do not fit the rows");
    require(all_below(rows, matrix.rows) && all_below(labels, classes), "row or label out of range");
    require(!tags || has_shape(*tags, count, classes), "the tags do not fit the rows");
    std::optional<Hinge> hinge;
    if (hinge_arguments) {
        auto& [delta, overshoot, stiffness, multipliers, commit] = *hinge_arguments;
        require(has_shape(multipliers, count, classes), "the multipliers do not fit the rows");
        hinge = Hinge{delta, overshoot, stiffness, multipliers.data(), commit};
    }
    const PassKernel& kernel = precise ? instruction_set(set).double_pass : instruction_set(set).single_pass;
    nb::gil_scoped_release release;
    const Aligned scratch(kernel.scratch_bytes(matrix.columns, classes));
    const Totals totals = kernel.run({matrix, centre.data(), count, rows.data(), labels.data(), weights.data(),
                                      classes, coefficients.data(), hinge ? &*hinge : nullptr, gradient.data(),
                                      curvature.data(), tags ? tags->data() : nullptr},
                                     scratch.data());
    return {totals.loss, totals.smoothed, totals.slack, totals.moved};
}

template <class Pictures>
int side_of(const Pictures& pictures, const Array<float, 2>& warps) {
    const size_t side = pictures.shape(1);
    require(side >= 2 && side <= 4096 && pictures.shape(2) == side, "the pictures must be square");
    require(has_shape(warps, pictures.shape(0), warp_size), "the warps do not fit the pictures");
    return side;
}

void align_pairs(Array<const int8_t, 3> fixed, Array<const int8_t, 3> moving, int steps, Array<float, 2> warps,
                 Array<float, 1> correlations) {
    const int side = side_of(fixed, warps);
    require(side_of(moving, warps) == side && correlations.size() == warps.shape(0), "the pairs do not fit");
    nb::gil_scoped_release release;
    for (size_t i = 0; i < warps.shape(0); ++i)
        correlations(i) = align(&fixed(i, 0, 0), &moving(i, 0, 0), side, steps, &warps(i, 0));
}

void resample_each(Array<const uint8_t, 3> pictures, Array<float, 2> warps, Array<float, 3> results) {
    const int side = side_of(pictures, warps);
    require(side_of(results, warps) == side, "the results do not fit the pictures");
    nb::gil_scoped_release release;
    for (size_t i = 0; i < warps.shape(0); ++i) resample(&pictures(i, 0, 0), side, &warps(i, 0), &results(i, 0, 0));
}

}  // namespace

NB_MODULE(_native, module) {
    module.attr("ROW_ALIGNMENT") = row_alignment;
    module.attr("BYTES_IN_MEAN") = bytes_in_mean;
    module.attr("GRID_REACH") = Grid::reach;
    module.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const auto* set : available_instruction_sets()) names.push_back(set->name);
        return names;
    });
    nb::enum_<Metric>(module, "Metric").value("l1", Metric::l1).value("l2", Metric::l2).value("cosine", Metric::cosine);
    // noconvert: a silent copy of a large input, or of an output, would be a fault.
    nb::class_<Index>(module, "Index")
        .def(nb::init<const std::string&, Metric, const Rows&, Array<const int64_t, 1>,
                      std::optional<Array<const double, 1>>, double, bool, std::optional<Array<const int64_t, 1>>, bool>(),
             "instruction_set"_a, "metric"_a, "rows"_a.noconvert(), "order"_a, "centre"_a = nb::none(), "step"_a = 1.0,
             "in_bytes"_a = true, "columns"_a = nb::none(), "by_means"_a = false)
        .def("store", &Index::store, "first_row"_a, "block"_a)
        .def("scan", &Index::scan, "queries"_a, "first_row"_a, "last_row"_a, "distances"_a.noconvert(),
             "nearest"_a.noconvert(), "row_groups"_a.none(), "query_groups"_a.none());
    bind_backbone(module);
    module.def("align", &align_pairs, "fixed"_a, "moving"_a, "steps"_a, "warps"_a.noconvert(),
               "correlations"_a.noconvert());
    module.def("resample", &resample_each, "pictures"_a, "warps"_a, "results"_a.noconvert());
    module.def("linear_pass", &linear_pass, "instruction_set"_a, "precise"_a, "features"_a.noconvert(), "centre"_a,
               "rows"_a, "labels"_a, "weights"_a, "coefficients"_a, "gradient"_a.noconvert(),
               "curvature"_a.noconvert(), "hinge"_a.noconvert().none(), "tags"_a.none() = nb::none());
}
