// The AMX instructions that we use, in plain loops, as Intel's manual defines them. SIMDe has none.
// It aborts wherever the processor would fault.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace emulated_amx {

struct Tile {
    size_t rows, row_bytes;
    uint8_t data[16][64];
};
inline thread_local Tile tiles[8];

inline void require(bool holds) {
    if (!holds) std::abort();
}

inline Tile& configured(int number) {
    require(tiles[number].rows > 0 && tiles[number].row_bytes % 4 == 0);
    return tiles[number];
}

inline void configure(const void* configuration) {
    const auto* bytes = static_cast<const uint8_t*>(configuration);
    require(bytes[0] == 1);
    for (int at = 1; at < 16; ++at) require(bytes[at] == 0);
    for (int number = 0; number < 16; ++number) {
        const size_t row_bytes = bytes[16 + 2 * number] | bytes[17 + 2 * number] << 8, rows = bytes[48 + number];
        require(rows <= (number < 8 ? 16 : 0) && row_bytes <= 64 && (rows == 0) == (row_bytes == 0));
        if (number < 8) tiles[number] = {rows, row_bytes, {}};
    }
}

inline void load(Tile& tile, const void* from, size_t stride) {
    for (size_t row = 0; row < tile.rows; ++row)
        std::memcpy(tile.data[row], static_cast<const char*>(from) + row * stride, tile.row_bytes);
}

inline void store(const Tile& tile, void* to, size_t stride) {
    for (size_t row = 0; row < tile.rows; ++row) std::memcpy(static_cast<char*>(to) + row * stride, tile.data[row], tile.row_bytes);
}

template <class Left, class Right>
void add_products(Tile& sums, const Tile& left, const Tile& right) {
    require(&sums != &left && &sums != &right && &left != &right);
    require(sums.rows == left.rows && left.row_bytes == 4 * right.rows && sums.row_bytes == right.row_bytes);
    for (size_t row = 0; row < sums.rows; ++row)
        for (size_t at = 0; at < sums.row_bytes; at += 4) {
            uint32_t sum;
            std::memcpy(&sum, sums.data[row] + at, 4);
            for (size_t i = 0; i < left.row_bytes; ++i) sum += Left(left.data[row][i]) * Right(right.data[i / 4][at + i % 4]);
            std::memcpy(sums.data[row] + at, &sum, 4);
        }
}

}  // namespace emulated_amx

#undef _tile_zero
#undef _tile_loadd
#undef _tile_stored
#undef _tile_dpbusd
#undef _tile_dpbsud
#define TILE(number) emulated_amx::configured(number)
#define _tile_loadconfig emulated_amx::configure
#define _tile_release() std::memset(emulated_amx::tiles, 0, sizeof emulated_amx::tiles)
#define _tile_zero(number) std::memset(TILE(number).data, 0, 16 * 64)
#define _tile_loadd(number, from, stride) emulated_amx::load(TILE(number), from, stride)
#define _tile_stored(number, to, stride) emulated_amx::store(TILE(number), to, stride)
#define _tile_dpbusd(sums, left, right) emulated_amx::add_products<uint8_t, int8_t>(TILE(sums), TILE(left), TILE(right))
#define _tile_dpbsud(sums, left, right) emulated_amx::add_products<int8_t, uint8_t>(TILE(sums), TILE(left), TILE(right))
