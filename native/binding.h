// What the Python bindings share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "instruction_set.h"

namespace nb = nanobind;

namespace firstsight {

template <class Number, size_t rank>
using Array = nb::ndarray<Number, nb::ndim<rank>, nb::c_contig, nb::device::cpu>;

inline void require(bool holds, const char* complaint) {
    if (!holds) throw nb::value_error(complaint);
}

template <class Table>
bool has_shape(const Table& table, size_t rows, size_t columns) {
    return table.shape(0) == rows && table.shape(1) == columns;
}

inline const InstructionSet& instruction_set(const std::string& name) {
    for (const auto* set : available_instruction_sets())
        if (name == set->name) return *set;
    throw nb::value_error("this processor lacks that instruction set");
}

void bind_backbone(nb::module_&);

}  // namespace firstsight
