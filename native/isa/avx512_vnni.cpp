// Intel's servers since Cascade Lake, and AMD since Zen 4.
#define FIRSTSIGHT_BITS 512
#define FIRSTSIGHT_VNNI(operation) _mm512_##operation##_epi32
#include "isa/x86.h"

const firstsight::InstructionSet firstsight::avx512_vnni = x86_kernels("avx512-vnni");
