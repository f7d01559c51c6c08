// Philox4x32-10: the numbers of device/random.rs.

struct Counter {
    u32 at[4];
};

// Four independent numbers, uniform strictly between 0 and 1.
DEVICE Pack<double, 4> uniforms(u64 key, Counter counter) {
    constexpr u64 MULTIPLIER_0 = 0xD2511F53, MULTIPLIER_1 = 0xCD9E8D57;
    constexpr u32 KEY_STEP_0 = 0x9E3779B9, KEY_STEP_1 = 0xBB67AE85;
    constexpr int ROUNDS = 10;
    u32 low = key, high = key >> 32;
#pragma unroll
    for (int round = 0; round < ROUNDS; round++, low += KEY_STEP_0, high += KEY_STEP_1) {
        const u64 first = MULTIPLIER_0 * counter.at[0], second = MULTIPLIER_1 * counter.at[2];
        counter = {{u32(second >> 32) ^ counter.at[1] ^ low, u32(second),
                    u32(first >> 32) ^ counter.at[3] ^ high, u32(first)}};
    }
    Pack<double, 4> result;
#pragma unroll
    for (int i = 0; i < 4; i++) result.at[i] = (counter.at[i] + 0.5) * 0x1p-32;
    return result;
}

// Three independent standard normal numbers, by the Box-Muller transform.
DEVICE void normals(u64 key, Counter counter, double (&out)[3]) {
    const Pack<double, 4> u = uniforms(key, counter);
    const double radius = sqrt(-2 * log(u.at[0]));
    double sine, cosine;
    sincospi(2 * u.at[1], &sine, &cosine);
    out[0] = radius * cosine;
    out[1] = radius * sine;
    out[2] = sqrt(-2 * log(u.at[2])) * cospi(2 * u.at[3]);
}
