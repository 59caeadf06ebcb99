// What each instruction set provides. The files in isa/ fill in one of these apiece.
#pragma once

#include <vector>

#include "backbone/layer.h"
#include "linear/pass.h"
#include "neighbors/search.h"

namespace firstsight {

struct InstructionSet {
    const char* name;
    Kernel byte_l1, byte_l2, word_l1, word_l2;
    PassKernel single_pass, double_pass;
    LayerKernel layer;
};

extern const InstructionSet amx, avx512_vnni, avx512, avx_vnni, avx2, neon_i8mm, neon_dot, neon, portable;

// Those that this processor can run, fastest first. The last is always `portable`.
const std::vector<const InstructionSet*>& available_instruction_sets();

}  // namespace firstsight
