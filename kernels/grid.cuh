// How C is cut into one tile for each block.
#pragma once

namespace tca {

// B is row-major n x k (the usual layout of a weight) or row-major k x n.
enum class Layout { NK, KN };

constexpr int warp_size = 32;

// Does not overflow near INT_MAX, unlike adding size - 1 first.
__host__ __device__ constexpr int pieces(int total, int size) {
    return total > 0 ? (total - 1) / size + 1 : 0;
}

// The first row and column of a block's tile, and how many of each lie inside C.
struct Tile {
    int row, column;
    int rows, columns;
};

// Launch dim3(blocks(m, n), 1, batch) blocks of `threads`. All tiles go along x because y stops at 65535.
template <int Threads, int TileM, int TileN>
struct Grid {
    static constexpr int threads = Threads;
    static constexpr int tile_m = TileM;
    static constexpr int tile_n = TileN;

    __host__ __device__ static constexpr long long blocks(int m, int n) {
        return static_cast<long long>(pieces(m, TileM)) * pieces(n, TileN);
    }

    // Blocks sweep C in bands a few tiles high, so those that run together share A and B in L2.
    __device__ __forceinline__ static Tile own_tile(int m, int n) {
        constexpr unsigned band_height = 8;
        const unsigned tiles_across = pieces(n, TileN);
        const unsigned band_top = blockIdx.x / band_height / tiles_across * band_height;
        const unsigned tiles_below = pieces(m, TileM) - band_top;
        const unsigned height = tiles_below < band_height ? tiles_below : band_height;
        const unsigned within_band = blockIdx.x - band_top * tiles_across;
        const int row = (band_top + within_band % height) * TileM;
        const int column = within_band / height * TileN;
        return {row, column, m - row < TileM ? m - row : TileM, n - column < TileN ? n - column : TileN};
    }
};

// The address of an element in this block's matrix of a densely packed batch.
template <class T>
__device__ __forceinline__ T* batch_element(T* matrices, int rows, int columns, int row, int column) {
    return matrices + (static_cast<long long>(blockIdx.z) * rows + row) * columns + column;
}

}  // namespace tca
