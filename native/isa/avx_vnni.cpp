// Intel's laptops and desktops since Alder Lake.
#define FIRSTSIGHT_BITS 256
#if defined(FIRSTSIGHT_EMULATE)
#define FIRSTSIGHT_VNNI(operation) _mm256_##operation##_epi32
#else
#define FIRSTSIGHT_VNNI(operation) _mm256_##operation##_avx_epi32
#endif
#include "isa/x86.h"

const firstsight::InstructionSet firstsight::avx_vnni = x86_kernels("avx-vnni");
