// The transformer's layers, as Python sees them.
#include "binding.h"

#include "backbone/storage.h"

using namespace nb::literals;

namespace firstsight {
namespace {

using DenseArrays = std::tuple<Array<const int8_t, 4>, Array<const float, 1>, Array<const float, 1>>;

struct StoredAttention {
    StoredAttention(size_t count, size_t width) : width(width), attention(storage.attention(count, width)) {}

    Storage storage;
    const size_t width;
    const Attention attention;
};

class StoredLayer {
public:
    StoredLayer(const DenseArrays& qkv, const DenseArrays& output, const DenseArrays& expand, const DenseArrays& contract,
                Array<const float, 2> outlier_expand, Array<const float, 2> outlier_contract, float epsilon) {
        const size_t width = std::get<1>(output).size(), hidden = std::get<1>(expand).size(), outliers = outlier_expand.shape(1);
        require(width > 0 && hidden > 0 && width % 64 == 0 && hidden % 64 == 0, "widths must be multiples of 64");
        require(outliers % panel_columns == 0 && has_shape(outlier_expand, width + 1, outliers) && has_shape(outlier_contract, outliers, width),
                "the outlier units do not fit the layer");
        layer_ = {stored(qkv, width, 3 * width), stored(output, width, width),
                  stored(expand, width, hidden), stored(contract, hidden, width),
                  storage_.copy(outlier_expand.data(), outlier_expand.size()),
                  storage_.copy(outlier_contract.data(), outlier_contract.size()), outliers, epsilon};
    }

    template <LayerStep LayerKernel::*step>
    void run(const std::string& set, StoredAttention& shared, Array<float, 2> tokens, size_t first, size_t last) const {
        const Attention& attention = shared.attention;
        require(shared.width == layer_.qkv.inputs && has_shape(tokens, attention.padded, shared.width),
                "the tokens do not fit the layer");
        require(first % token_alignment == 0 && last <= attention.count, "tokens out of range");
        const LayerKernel& kernel = instruction_set(set).layer;
        nb::gil_scoped_release release;
        const Aligned scratch(layer_scratch_bytes(layer_, attention), Aligned::unset);
        (kernel.*step)(layer_, attention, tokens.data(), first, last, scratch.data());
    }

private:
    Dense stored(const DenseArrays& arrays, size_t inputs, size_t outputs) {
        const auto& [codes, steps, bias] = arrays;
        require(has_shape(codes, outputs / panel_columns, inputs / 4) && codes.size() == inputs * outputs &&
                    steps.size() == outputs && bias.size() == outputs,
                "a matrix does not fit the layer");
        return storage_.dense(codes.data(), steps.data(), bias.data(), inputs, outputs);
    }

    Storage storage_;
    Layer layer_;
};

}  // namespace

void bind_backbone(nb::module_& module) {
    module.attr("TOKEN_ALIGNMENT") = token_alignment;
    module.attr("WEIGHT_REACH") = weight_reach;
    module.attr("WEIGHT_NORM") = weight_norm;
    nb::class_<StoredAttention>(module, "Attention")
        .def(nb::init<size_t, size_t>(), "count"_a, "width"_a)
        .def_prop_ro("padded", [](const StoredAttention& stored) { return stored.attention.padded; });
    nb::class_<StoredLayer>(module, "Layer")
        .def(nb::init<const DenseArrays&, const DenseArrays&, const DenseArrays&, const DenseArrays&,
                      Array<const float, 2>, Array<const float, 2>, float>())
        .def("project", &StoredLayer::run<&LayerKernel::project>, "instruction_set"_a, "attention"_a,
             "tokens"_a.noconvert(), "first"_a, "last"_a)
        .def("update", &StoredLayer::run<&LayerKernel::update>, "instruction_set"_a, "attention"_a,
             "tokens"_a.noconvert(), "first"_a, "last"_a);
}

}  // namespace firstsight
