void reduce(void *const *args, long first, long last, long step, char *scratch) {
    /* out: float32 [32]
     * terms: float32 [64 256]
     * for i0<32, k0<256
     *   r0[] = max terms[32*t+i0, k0]
     *   out[i0] = r0[]
     * loops [i0<32], 4x8 lanes along k0, 1 tasks */
    float *restrict out = args[0];
    const float *restrict terms = args[1];
    const float *p1 = terms + step * 8192;
    for (long i1 = 0; i1 < 32; i1++) {
        vf32_t largest_0_0 = splat_f32(-__builtin_inff());
        vf32_t largest_0_1 = splat_f32(-__builtin_inff());
        vf32_t largest_0_2 = splat_f32(-__builtin_inff());
        vf32_t largest_0_3 = splat_f32(-__builtin_inff());
        const float *p2 = p1 + i1 * 256;
        for (long v1 = 0; v1 < 8; v1++) {
            const float *p3 = p2 + v1 * 32;
            const vf32_t t1 = load_f32(p3);
            const vf32_t t2 = or_nan_f32(at_least_f32(t1, largest_0_0), t1);
            largest_0_0 = t2;
            const vf32_t t3 = load_f32(p3 + 8);
            const vf32_t t4 = or_nan_f32(at_least_f32(t3, largest_0_1), t3);
            largest_0_1 = t4;
            const vf32_t t5 = load_f32(p3 + 16);
            const vf32_t t6 = or_nan_f32(at_least_f32(t5, largest_0_2), t5);
            largest_0_2 = t6;
            const vf32_t t7 = load_f32(p3 + 24);
            const vf32_t t8 = or_nan_f32(at_least_f32(t7, largest_0_3), t7);
            largest_0_3 = t8;
        }
        const vf32_t t9 = or_nan_f32(at_least_f32(largest_0_1, largest_0_0), largest_0_1);
        const vf32_t t10 = or_nan_f32(at_least_f32(largest_0_3, largest_0_2), largest_0_3);
        const vf32_t t11 = or_nan_f32(at_least_f32(t10, t9), t10);
        const vf32_t t12 = SHUFFLE(vi32_t, t11, t11, 1, 0, 3, 2, 5, 4, 7, 6);
        const vf32_t t13 = or_nan_f32(at_least_f32(t12, t11), t12);
        const vf32_t t14 = SHUFFLE(vi32_t, t13, t13, 2, 3, 0, 1, 6, 7, 4, 5);
        const vf32_t t15 = or_nan_f32(at_least_f32(t14, t13), t14);
        const vf32_t t16 = SHUFFLE(vi32_t, t15, t15, 4, 5, 6, 7, 0, 1, 2, 3);
        const vf32_t t17 = or_nan_f32(at_least_f32(t16, t15), t16);
        float *p4 = out + i1;
        p4[0] = t17[0];
    }
}

void map(void *const *args, long first, long last, long step, char *scratch) {
    /* out: float32 [32 256]
     * in: float32 [64 256]
     * broadcast: float32 [32]
     * for i0<32, i1<256
     *   out[i0, i1] = exp((in[32*t+i0, i1] - broadcast[i0]))
     * loops [i0<32, i1<256], 1x8 lanes along i1, 1 tasks */
    float *restrict out = args[0];
    const float *restrict in = args[1];
    const float *restrict broadcast = args[2];
    const float *p1 = in + step * 8192;
    for (long i1 = 0; i1 < 32; i1++) {
        const float *p2 = p1 + i1 * 256;
        const float *p4 = broadcast + i1;
        const float t2 = p4[0];
        const vf32_t t3 = splat_f32(t2);
        float *p5 = out + i1 * 256;
        for (long v1 = 0; v1 < 32; v1++) {
            const float *p3 = p2 + v1 * 8;
            const vf32_t t1 = load_f32(p3);
            const vf32_t t4 = t1 - t3;
            const vf32_t t5 = exp_f32(t4);
            float *p6 = p5 + v1 * 8;
            store_f32(p6, t5);
        }
    }
}

void reduce(void *const *args, long first, long last, long step, char *scratch) {
    /* out: float32 [32]
     * terms: float32 [32 256]
     * for i0<32, k0<256
     *   r0[] = sum terms[i0, k0]
     *   out[i0] = r0[]
     * loops [i0<32], 4x8 lanes along k0, 1 tasks */
    float *restrict out = args[0];
    const float *restrict terms = args[1];
    for (long i1 = 0; i1 < 32; i1++) {
        vf32_t sum_0_0 = splat_f32(0.0f);
        vf32_t sum_0_1 = splat_f32(0.0f);
        vf32_t sum_0_2 = splat_f32(0.0f);
        vf32_t sum_0_3 = splat_f32(0.0f);
        const float *p1 = terms + i1 * 256;
        for (long v1 = 0; v1 < 8; v1++) {
            const float *p2 = p1 + v1 * 32;
            const vf32_t t1 = load_f32(p2);
            sum_0_0 += t1;
            const vf32_t t2 = load_f32(p2 + 8);
            sum_0_1 += t2;
            const vf32_t t3 = load_f32(p2 + 16);
            sum_0_2 += t3;
            const vf32_t t4 = load_f32(p2 + 24);
            sum_0_3 += t4;
        }
        const vf32_t t5 = sum_0_0 + sum_0_1;
        const vf32_t t6 = sum_0_2 + sum_0_3;
        const vf32_t t7 = t5 + t6;
        const vf32_t t8 = SHUFFLE(vi32_t, t7, t7, 1, 0, 3, 2, 5, 4, 7, 6);
        const vf32_t t9 = t7 + t8;
        const vf32_t t10 = SHUFFLE(vi32_t, t9, t9, 2, 3, 0, 1, 6, 7, 4, 5);
        const vf32_t t11 = t9 + t10;
        const vf32_t t12 = SHUFFLE(vi32_t, t11, t11, 4, 5, 6, 7, 0, 1, 2, 3);
        const vf32_t t13 = t11 + t12;
        float *p3 = out + i1;
        p3[0] = t13[0];
    }
}

void map(void *const *args, long first, long last, long step, char *scratch) {
    /* out: float32 [64 256]
     * in: float32 [32 256]
     * broadcast: float32 [32]
     * for i0<32, i1<256
     *   out[32*t+i0, i1] = (in[i0, i1] / broadcast[i0])
     * loops [i0<32, i1<256], 1x8 lanes along i1, 1 tasks */
    float *restrict out = args[0];
    const float *restrict in = args[1];
    const float *restrict broadcast = args[2];
    float *p4 = out + step * 8192;
    for (long i1 = 0; i1 < 32; i1++) {
        const float *p1 = in + i1 * 256;
        const float *p3 = broadcast + i1;
        const float t2 = p3[0];
        const vf32_t t3 = splat_f32(t2);
        float *p5 = p4 + i1 * 256;
        for (long v1 = 0; v1 < 32; v1++) {
            const float *p2 = p1 + v1 * 8;
            const vf32_t t1 = load_f32(p2);
            const vf32_t t4 = t1 / t3;
            float *p6 = p5 + v1 * 8;
            store_f32(p6, t4);
        }
    }
}
