/* Conversions that compilers would otherwise do a lane at a time. */

static inline vi32_t widen_bytes(vu8_t bytes) {
    if ($x86) {
        typedef int64_t halves_t __attribute__((vector_size(16)));
        halves_t low = {0};
        vi32_t wide;
        __builtin_memcpy(&low, &bytes, sizeof bytes);
        __asm__("vpmovzxbd %1, %0" : "=v"(wide) : "v"(low));
        return wide;
    } else {
        return __builtin_convertvector(bytes, vi32_t);
    }
}

// Each lane keeps its lowest byte.
static inline vu8_t narrow_to_bytes(vi32_t wide) {
    if ($avx2) {
        const vi32_t lowest = splat_i32(0x0c080400), firsts = {0, 4};
        vu8_t bytes;
        __asm__("vpshufb %1, %0, %0\n\tvpermd %0, %2, %0" : "+&x"(wide) : "x"(lowest), "x"(firsts));
        __builtin_memcpy(&bytes, &wide, sizeof bytes);
        return bytes;
    } else {
        return __builtin_convertvector(wide, vu8_t);
    }
}

static inline vi32_t widen_halves(vu16_t halves) {
    if ($x86) {
        vi32_t wide;
        __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "v"(halves));
        return wide;
    } else {
        return __builtin_convertvector(halves, vi32_t);
    }
}

// These two round to bfloat16.
static inline vi32_t half_f32(vf32_t x) {
    const vu32_t bits = (vu32_t)x;
    return select_i32(x == x, (vi32_t)((bits + (bits >> 16 & 1) + 0x7fff) >> 16), splat_i32(0x7fc0));
}

static inline vu16_t narrow_to_halves(vf32_t x) {
    if ($avx512_bf16) {
        vu16_t halves;
        __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(x));
        return halves;
    } else {
        return __builtin_convertvector(half_f32(x), vu16_t);
    }
}

// These two go to the nearest integer, and to the even one in a tie.
static inline vf32_t round_f32(vf32_t x) {
    if ($avx2) {
        __asm__("vroundps $8, %0, %0" : "+x"(x));
    } else if ($x86) {
        __asm__("vrndscaleps $8, %0, %0" : "+v"(x));
    } else {
        for (int l = 0; l < $lanes; l++) x[l] = __builtin_rintf(x[l]);
    }
    return x;
}

static inline vi32_t nearest_i32(vf32_t x) {
    if ($x86) {
        vi32_t nearest;
        __asm__("vcvtps2dq %1, %0" : "=v"(nearest) : "v"(x));
        return nearest;
    } else {
        return __builtin_convertvector(round_f32(x), vi32_t);
    }
}
