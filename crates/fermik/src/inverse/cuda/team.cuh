// The threads that share a matrix: a part of a warp, or the first warps of a block.

// The warp's index in a form that the compiler knows to be the same in all lanes. Code that branches on
// it then needs no guards against divergence.
DEVICE int uniform_warp() { return __shfl_sync(ALL_LANES, warp_index(), 0); }

// Makes the compiler have `x` in registers here, and forget where it came from. It is no instruction.
template <class T> DEVICE T opaque(T x) {
    if constexpr (IS_COMPLEX<T>) x = {opaque(x.re), opaque(x.im)};
    else if constexpr (sizeof(T) == 8) asm volatile("" : "+l"(reinterpret_cast<u64&>(x)));
    else asm volatile("" : "+r"(reinterpret_cast<u32&>(x)));
    return x;
}

// The thread's index, for one phase of a long loop. Otherwise the addresses of all phases would be
// computed before the loop, and take the registers that each phase needs.
DEVICE u32 phase_thread() { return opaque(threadIdx.x); }

template <class T> DEVICE T shuffle_xor(T value, int distance) {
    u32 words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (u32& word : words) word = __shfl_xor_sync(ALL_LANES, word, distance);
    memcpy(&value, words, sizeof(T));
    return value;
}

// Teams that share a warp must call these functions together.
template <int SIZE> struct Team {
    static constexpr int THREADS = SIZE;
    static constexpr int LANES = SIZE < WARP ? SIZE : WARP;
    static constexpr int WARPS = SIZE / LANES;

    static DEVICE int rank() { return SIZE <= WARP ? threadIdx.x % SIZE : threadIdx.x; }

    static DEVICE void sync() {
        if constexpr (WARPS == 1) __syncwarp();
        else __barrier_sync_count(1, SIZE);
    }

    // Every member gets the same result of the commutative `merge`, formed in a fixed order.
    template <class T, class Merge> static DEVICE T reduce(T value, Merge merge) {
#pragma unroll
        for (int distance = LANES / 2; distance > 0; distance /= 2)
            value = merge(value, shuffle_xor(value, distance));
        if constexpr (WARPS > 1) {
            __shared__ T of_warp[WARPS];
            if (lane_index() == 0) of_warp[warp_index()] = value;
            sync();
            value = of_warp[0];
            for (int warp = 1; warp < WARPS; warp++) value = merge(value, of_warp[warp]);
            sync();
        }
        return value;
    }

    // The reduction of a struct that has a `merge` method.
    template <class T> static DEVICE T merge(T value) {
        return reduce(value, [](T a, T b) { return a.merge(b); });
    }

    static DEVICE u32 largest(u32 value) {
#if __CUDA_ARCH__ >= 800
        if constexpr (SIZE == WARP) return __reduce_max_sync(ALL_LANES, value);
#endif
        return reduce(value, [](u32 a, u32 b) { return max(a, b); });
    }
};
