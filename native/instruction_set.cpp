#include "instruction_set.h"

#if defined(FIRSTSIGHT_X86)
#include <cpuid.h>
#elif defined(FIRSTSIGHT_ARM) && defined(__linux__)
#include <sys/auxv.h>
#endif
#if defined(FIRSTSIGHT_AMX)
#include <sys/syscall.h>
#include <unistd.h>
#endif
#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace firstsight {
namespace {

struct Option {
    const InstructionSet& set;
    bool is_available;
};

#if defined(__APPLE__)
bool system_has(const char* feature) {
    int answer = 0;
    size_t size = sizeof answer;
    return sysctlbyname(feature, &answer, &size, nullptr, 0) == 0 && answer != 0;
}
#endif

#if defined(FIRSTSIGHT_AMX)
// A process must ask before it touches the matrix registers.
bool linux_grants_amx() {
    constexpr long request_permission = 0x1023, tile_data = 18;  // old headers lack their names
    return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}
#endif

#if defined(FIRSTSIGHT_X86)

// By CPUID itself, since __builtin_cpu_supports needs a runtime library that clang-cl does not link.
std::vector<Option> options() {
    unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;
    const auto bit = [](unsigned bits, int place) { return (bits >> place & 1) != 0; };
    __get_cpuid(1, &a, &b, &c, &d);
    const bool has_fma = bit(c, 12);
    if (bit(c, 27)) asm("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // the registers that the system saves
#if defined(__APPLE__)
    if (system_has("hw.optional.avx512f")) saved |= 0xe0;  // macOS starts to save these at their first use
#endif
    a = b = c = 0;
    __get_cpuid_count(7, 0, &a, &b, &c, &d);
    const bool has_avx2 = has_fma && bit(b, 5) && (saved & 0x6) == 0x6;
    const bool has_avx512 = has_avx2 && bit(b, 16) && bit(b, 17) && bit(b, 30) && bit(b, 31) && (saved & 0xe0) == 0xe0;
    const bool has_avx512_vnni = has_avx512 && bit(c, 11);
    [[maybe_unused]] const bool has_amx = has_avx512_vnni && bit(d, 24) && bit(d, 25) && bit(saved, 17) && bit(saved, 18);
    const bool has_avx_vnni = has_avx2 && a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && bit(a, 4);
#if defined(FIRSTSIGHT_EMULATE)
    constexpr bool is_emulated = true;
#else
    constexpr bool is_emulated = false;
#endif
    return {
#if defined(FIRSTSIGHT_AMX)
        {amx, is_emulated || (has_amx && linux_grants_amx())},
#endif
        {avx512_vnni, is_emulated || has_avx512_vnni}, {avx512, is_emulated || has_avx512},
        {avx_vnni, is_emulated || has_avx_vnni}, {avx2, is_emulated || has_avx2}};
}

#elif defined(FIRSTSIGHT_ARM) && defined(__linux__)

std::vector<Option> options() {
    constexpr unsigned long dot_bit = 1 << 20, i8mm_bit = 1 << 13;  // old C libraries lack their names
    const bool has_dot = getauxval(AT_HWCAP) & dot_bit;
    return {{neon_i8mm, has_dot && (getauxval(AT_HWCAP2) & i8mm_bit)}, {neon_dot, has_dot}, {neon, true}};
}

#elif defined(FIRSTSIGHT_ARM) && defined(__APPLE__)

std::vector<Option> options() {
    return {{neon_i8mm, system_has("hw.optional.arm.FEAT_I8MM")}, {neon_dot, true}, {neon, true}};
}

#elif defined(FIRSTSIGHT_ARM)
std::vector<Option> options() { return {{neon, true}}; }
#else
std::vector<Option> options() { return {}; }
#endif

}  // namespace

const std::vector<const InstructionSet*>& available_instruction_sets() {
    static const auto available = [] {  // once, since CPUID is slow in a virtual machine
        std::vector<const InstructionSet*> sets;
        for (const Option& option : options())
            if (option.is_available) sets.push_back(&option.set);
        sets.push_back(&portable);
        return sets;
    }();
    return available;
}

}  // namespace firstsight
