// Memory that starts on a cache line.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace firstsight {

class Aligned {
public:
    enum Start { zeroed, unset };

    // calloc leaves large blocks to the kernel's zero pages, so nothing is written twice.
    explicit Aligned(std::size_t bytes, Start start = zeroed)
        : block_(start == zeroed ? std::calloc(bytes + line, 1) : std::malloc(bytes + line), &std::free) {
        if (!block_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE  // as NumPy asks for them: far fewer pages to fault in
        const auto first_page = reinterpret_cast<std::uintptr_t>(block_.get()) / 4096 * 4096;
        if (bytes >= 4 << 20) madvise(reinterpret_cast<void*>(first_page), bytes, MADV_HUGEPAGE);
#endif
    }
    void* data() const {
        auto* start = static_cast<char*>(block_.get());
        return start + (line - reinterpret_cast<std::uintptr_t>(start) % line);
    }

private:
    static constexpr std::size_t line = 64;
    std::unique_ptr<void, decltype(&std::free)> block_;
};

}  // namespace firstsight
