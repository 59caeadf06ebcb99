// Intel's Skylake servers.
#define FIRSTSIGHT_BITS 512
#include "isa/x86.h"

const firstsight::InstructionSet firstsight::avx512 = x86_kernels("avx512");
