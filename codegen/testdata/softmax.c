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
            const vi32_t t2 = (vi32_t)(largest_0_0 < t1);
            const vi32_t t3 = (vi32_t)(t1 == t1);
            const vi32_t t4 = ~t3;
            const vi32_t t5 = t2 | t4;
            const vf32_t t6 = select_f32(t5, t1, largest_0_0);
            largest_0_0 = t6;
            const vf32_t t7 = load_f32(p3 + 8);
            const vi32_t t8 = (vi32_t)(largest_0_1 < t7);
            const vi32_t t9 = (vi32_t)(t7 == t7);
            const vi32_t t10 = ~t9;
            const vi32_t t11 = t8 | t10;
            const vf32_t t12 = select_f32(t11, t7, largest_0_1);
            largest_0_1 = t12;
            const vf32_t t13 = load_f32(p3 + 16);
            const vi32_t t14 = (vi32_t)(largest_0_2 < t13);
            const vi32_t t15 = (vi32_t)(t13 == t13);
            const vi32_t t16 = ~t15;
            const vi32_t t17 = t14 | t16;
            const vf32_t t18 = select_f32(t17, t13, largest_0_2);
            largest_0_2 = t18;
            const vf32_t t19 = load_f32(p3 + 24);
            const vi32_t t20 = (vi32_t)(largest_0_3 < t19);
            const vi32_t t21 = (vi32_t)(t19 == t19);
            const vi32_t t22 = ~t21;
            const vi32_t t23 = t20 | t22;
            const vf32_t t24 = select_f32(t23, t19, largest_0_3);
            largest_0_3 = t24;
        }
        const vi32_t t25 = (vi32_t)(largest_0_0 < largest_0_1);
        const vi32_t t26 = (vi32_t)(largest_0_1 == largest_0_1);
        const vi32_t t27 = ~t26;
        const vi32_t t28 = t25 | t27;
        const vf32_t t29 = select_f32(t28, largest_0_1, largest_0_0);
        const vi32_t t30 = (vi32_t)(largest_0_2 < largest_0_3);
        const vi32_t t31 = (vi32_t)(largest_0_3 == largest_0_3);
        const vi32_t t32 = ~t31;
        const vi32_t t33 = t30 | t32;
        const vf32_t t34 = select_f32(t33, largest_0_3, largest_0_2);
        const vi32_t t35 = (vi32_t)(t29 < t34);
        const vi32_t t36 = (vi32_t)(t34 == t34);
        const vi32_t t37 = ~t36;
        const vi32_t t38 = t35 | t37;
        const vf32_t t39 = select_f32(t38, t34, t29);
        vf32_t lanes = t39;
        const uint8_t t40 = lanes[0] < lanes[1];
        const uint8_t t41 = lanes[1] == lanes[1];
        const uint8_t t42 = !t41;
        const uint8_t t43 = t40 | t42;
        const float t44 = t43 ? lanes[1] : lanes[0];
        const uint8_t t45 = lanes[2] < lanes[3];
        const uint8_t t46 = lanes[3] == lanes[3];
        const uint8_t t47 = !t46;
        const uint8_t t48 = t45 | t47;
        const float t49 = t48 ? lanes[3] : lanes[2];
        const uint8_t t50 = t44 < t49;
        const uint8_t t51 = t49 == t49;
        const uint8_t t52 = !t51;
        const uint8_t t53 = t50 | t52;
        const float t54 = t53 ? t49 : t44;
        const uint8_t t55 = lanes[4] < lanes[5];
        const uint8_t t56 = lanes[5] == lanes[5];
        const uint8_t t57 = !t56;
        const uint8_t t58 = t55 | t57;
        const float t59 = t58 ? lanes[5] : lanes[4];
        const uint8_t t60 = lanes[6] < lanes[7];
        const uint8_t t61 = lanes[7] == lanes[7];
        const uint8_t t62 = !t61;
        const uint8_t t63 = t60 | t62;
        const float t64 = t63 ? lanes[7] : lanes[6];
        const uint8_t t65 = t59 < t64;
        const uint8_t t66 = t64 == t64;
        const uint8_t t67 = !t66;
        const uint8_t t68 = t65 | t67;
        const float t69 = t68 ? t64 : t59;
        const uint8_t t70 = t54 < t69;
        const uint8_t t71 = t69 == t69;
        const uint8_t t72 = !t71;
        const uint8_t t73 = t70 | t72;
        const float t74 = t73 ? t69 : t54;
        float *p4 = out + i1;
        p4[0] = t74;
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
        vf32_t lanes = t7;
        const float t8 = lanes[0] + lanes[1];
        const float t9 = lanes[2] + lanes[3];
        const float t10 = t8 + t9;
        const float t11 = lanes[4] + lanes[5];
        const float t12 = lanes[6] + lanes[7];
        const float t13 = t11 + t12;
        const float t14 = t10 + t13;
        float *p3 = out + i1;
        p3[0] = t14;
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
