// These add to a sum the products of two words' bytes. Those of b are signed.
static inline int32_t dot_bytes(int32_t sum, int32_t a, int32_t b) {
    if ($dp4a) {
        asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    } else {
        for (int shift = 0; shift < 32; shift += 8) sum += ((a >> shift) & 0xff) * (signed char)(b >> shift);
    }
    return sum;
}

static inline int32_t dot_signed_bytes(int32_t sum, int32_t a, int32_t b) {
    for (int shift = 0; shift < 32; shift += 8) sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    return sum;
}

static inline int32_t bits_of(float x) {
    const union { float number; int32_t bits; } both = {x};
    return both.bits;
}

static inline float from_bits(int32_t bits) {
    const union { int32_t bits; float number; } both = {bits};
    return both.number;
}

static inline int32_t half_of(float x) {
    const uint32_t bits = (uint32_t)bits_of(x);
    return x == x ? (int32_t)((bits + (bits >> 16 & 1) + 0x7fff) >> 16) : 0x7fc0;
}

// Each word holds two bfloat16.
static inline float dot_halves(float sum, int32_t a, int32_t b) {
    return sum + from_bits(a & ~0xffff) * from_bits(b & ~0xffff) + from_bits((int32_t)((uint32_t)a << 16)) * from_bits((int32_t)((uint32_t)b << 16));
}
