// These add to a sum the products of two words' bytes. Those of b are signed.
static inline int32_t dot_bytes(int32_t sum, int32_t a, int32_t b) {
    for (int shift = 0; shift < 32; shift += 8) sum += ((a >> shift) & 0xff) * (signed char)(b >> shift);
    return sum;
}

static inline int32_t dot_signed_bytes(int32_t sum, int32_t a, int32_t b) {
    for (int shift = 0; shift < 32; shift += 8) sum += (signed char)(a >> shift) * (signed char)(b >> shift);
    return sum;
}
