// Intel since Haswell, and every AMD Zen.
#define FIRSTSIGHT_BITS 256
#include "isa/x86.h"

const firstsight::InstructionSet firstsight::avx2 = x86_kernels("avx2");
