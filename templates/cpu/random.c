static inline $unsigned $mix($unsigned x) {
    x = (x ^ (x >> 16)) * 0x7feb352d;
    x = (x ^ (x >> 15)) * 0x846ca68b;
    return x ^ (x >> 16);
}

// Returns 24 random bits for each counter.
static inline $signed $random_bits(int64_t key, $signed counter) {
    const uint64_t k = random_key((uint64_t)key);
    return ($signed)($mix($mix(($unsigned)counter + (uint32_t)k) ^ (uint32_t)(k >> 32)) >> 8);
}
