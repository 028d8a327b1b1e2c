// Each lane is kept within the bounds. NaN stays NaN.
static inline vf32_t clamp_f32(vf32_t x, float low, float high) {
    return at_most_f32(splat_f32(high), at_least_f32(splat_f32(low), x));
}

// e^x = 2^n * e^r, where |r| <= ln(2)/2 and e^r is a minimax polynomial.
static inline vf32_t exp_f32(vf32_t x) {
    x = clamp_f32(x, -104.0f, 89.0f);
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    const vf32_t shifted = x * 1.44269504f + 12582912.0f;
    const vf32_t n = shifted - 12582912.0f;
    const vf32_t r = x - n * 0.693359375f + n * 2.12194440e-4f;
    const vf32_t p = (((0.00138146016f * r + 0.00836871561f) * r + 0.0416683879f) * r + 0.166665206f) * r + 0.499999934f;
    vf32_t y = (p * r + 1.0f) * r + 1.0f;
    if ($avx512) {
        __asm__("vscalefps %1, %0, %0" : "+v"(y) : "v"(n));
        return y;
    } else {
        // Two factors, so that the result can overflow and underflow as it should.
        const vi32_t exponent = (vi32_t)((vu32_t)shifted - 0x4b400000), half = exponent >> 1;
        return y * (vf32_t)((vu32_t)(half + 127) << 23) * (vf32_t)((vu32_t)(exponent - half + 127) << 23);
    }
}

// ln(2^n * m) = n ln(2) + 2 atanh((m - 1) / (m + 1)), where m is between sqrt(1/2) and sqrt(2).
static inline vf32_t log_f32(vf32_t x) {
    const vi32_t n = (vi32_t)((vu32_t)x - 0x3f3504f3) >> 23;
    const vf32_t m = (vf32_t)((vu32_t)x - ((vu32_t)n << 23));
    const vf32_t s = (m - 1.0f) / (m + 1.0f), z = s * s;
    const vf32_t series = (((2.0f / 9 * z + 2.0f / 7) * z + 2.0f / 5) * z + 2.0f / 3) * z + 2.0f;
    const vf32_t y = __builtin_convertvector(n, vf32_t) * 0.693147181f + s * series;
    const vf32_t outside = select_f32(x == 0.0f, splat_f32(-INFINITY), select_f32(x < 0.0f, splat_f32(NAN), x));
    return select_f32((x > 0.0f) & (x < INFINITY), y, outside);
}

// A minimax rational function, up to where tanh rounds to 1.
static inline vf32_t tanh_f32(vf32_t x) {
    x = clamp_f32(x, -10.0f, 10.0f);
    const vf32_t z = x * x;
    const vf32_t p = (((1.33546361e-8f * z + 2.06090617e-5f) * z + 0.00349558676f) * z + 0.133810244f) * z + 1.0f;
    const vf32_t q = (((7.77654725e-7f * z + 0.000328563267f) * z + 0.0258769769f) * z + 0.4671434f) * z + 1.0f;
    return clamp_f32(x * p / q, -1.0f, 1.0f);
}

// Likewise for the error function.
static inline vf32_t erf_f32(vf32_t x) {
    x = clamp_f32(x, -4.5f, 4.5f);
    const vf32_t z = x * x;
    const vf32_t p = ((((2.05008345e-6f * z + 0.000284883915f) * z + 0.00376565817f) * z + 0.0527488503f) * z + 0.190407392f) * z + 1.12837915f;
    const vf32_t q = ((((3.8091738e-5f * z + 0.00116254601f) * z + 0.0149692986f) * z + 0.114109499f) * z + 0.502076898f) * z + 1.0f;
    return clamp_f32(x * p / q, -1.0f, 1.0f);
}
