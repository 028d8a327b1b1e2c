// Subtracting zero keeps the sign of a zero, so compilers make it a plain broadcast.
static inline $vector $splat($element x) { return x - ($vector){0}; }

static inline $vector $select($bits mask, $vector a, $vector b) {
    return ($vector)((mask & ($bits)a) | (~mask & ($bits)b));
}

static inline $vector $load(const $element *p) {
    $vector v;
    __builtin_memcpy(&v, p, sizeof v);
    return v;
}

static inline void $store($element *p, $vector v) { __builtin_memcpy(p, &v, sizeof v); }

// Reads no further than the first count lanes.
static inline $vector $load_part(const $element *p, int count) {
    if ($avx512) {
        return $masked_load(p, ($vector){0}, (1u << count) - 1);
    } else if ($avx2) {
        return $masked_load((const $vector *)p, $lane_numbers < ($bit)count);
    } else {
        $vector v = {0};
        for (int l = 0; l < count; l++) v[l] = p[l];
        return v;
    }
}

// AVX2 has a masked store too, but it is slower than this on AMD's cores.
static inline void $store_part($element *p, $vector v, int count) {
    if ($avx512) {
        $masked_store(p, v, (1u << count) - 1);
    } else if (!__builtin_constant_p(count)) {
        for (int l = 0; l < $lanes; l++) {
            if (l < count) p[l] = v[l];
        }
    } else {
        __builtin_memcpy(p, &v, count * sizeof *p);
    }
}

// Lane l is p[l] if l < count and 0 <= start + l < limit, and else the fill.
static inline $vector $load_clipped(const $element *p, int count, long start, long limit, $element fill) {
    if (start >= 0 && start + count <= limit) return count == $lanes ? $load(p) : $load_part(p, count);
    const long first = start < 0 ? smaller(-start, count) : 0, end = limit < start ? 0 : smaller(count, limit - start);
    if ($avx512) {
        return $masked_load(p, $splat(fill), ((1u << end) - 1) >> first << first);
    } else if ($avx2) {
        const $bits inside = ($lane_numbers >= ($bit)first) & ($lane_numbers < ($bit)end);
        return $select(inside, $masked_load((const $vector *)p, inside < 0), $splat(fill));
    } else {
        $vector v = $splat(fill);
        for (long l = first; l < end; l++) v[l] = p[l];
        return v;
    }
}

// The bound is no NaN. One in x comes through, as it does in x86's instructions when it is their second operand.
static inline $vector $at_least($vector bound, $vector x) {
    if ($avx512_single) {
        $vector larger;
        __asm__("vmaxps %2, %1, %0" : "=v"(larger) : "v"(bound), "v"(x));
        return larger;
    } else if ($x86_integer) {
        $vector larger;
        __asm__("vpmaxsd %2, %1, %0" : "=v"(larger) : "v"(bound), "v"(x));
        return larger;
    } else {
        return $avx2 ? $native_max(bound, x) : $select(($bits)(x < bound), bound, x);
    }
}

static inline $vector $at_most($vector bound, $vector x) {
    if ($avx512_single) {
        $vector least;
        __asm__("vminps %2, %1, %0" : "=v"(least) : "v"(bound), "v"(x));
        return least;
    } else {
        return $avx2 ? $native_min(bound, x) : $select(($bits)(x > bound), bound, x);
    }
}

// A lane of all ones is a NaN.
static inline $vector $or_nan($vector x, $vector other) { return $real ? ($vector)(($bits)x | ($bits)(other != other)) : x; }

static inline $vector $abs($vector x) { return ($vector)(($bits)x & ~($bits)$splat(-0.0)); }

// gcc and clang have no builtin for this in common, and the loop is a vector only under -fno-math-errno.
static inline $vector $sqrt($vector x) {
    if ($x86_single) {
        __asm__("vsqrtps %0, %0" : "+v"(x));
    } else if ($x86_double) {
        __asm__("vsqrtpd %0, %0" : "+v"(x));
    } else {
        for (int l = 0; l < $lanes; l++) x[l] = $scalar_sqrt(x[l]);
    }
    return x;
}
