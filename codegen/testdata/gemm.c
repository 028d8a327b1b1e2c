void gemm(void *const *args, long first, long last, long step, char *scratch) {
    /* out: float32 [192 256]
     * lhs: float32 [192 512]
     * rhs: float32 [256 512]
     * broadcast: float32 [256]
     * for i0<192, i1<256, k0<512
     *   r0[] = sum (lhs[i0, k0] * rhs[i1, k0])
     *   out[i0, i1] = max(0, (r0[] + broadcast[i1]))
     * column i1, tile 6x2, right packed whole, blocks 2x4, depth 128, by rows, prefetched */
    float *restrict out = args[0];
    const float *restrict lhs = args[1];
    const float *restrict rhs = args[2];
    const float *restrict broadcast = args[3];
    for (long task = first; task < last; task++) {
        // A thread takes neighbouring tasks, which then share their rows or else their columns.
        const long row_block = task / 4;
        const long others = task % 4;
        const long column_block = others % 4;
        const long column_first = column_block * 16 / 4;
        const long column_end = (column_block + 1) * 16 / 4;
        const long row_first = row_block * 32 / 2;
        const long row_end = (row_block + 1) * 32 / 2;
        float *restrict partial = (float *)scratch;
        for (long depth = 0; depth < 4; depth++) {
            for (long row = row_first; row < row_end; row++) {
                for (long column = column_first; column < column_end; column++) {
                    vf32_t sum_0_0 = splat_f32(0.0f);
                    vf32_t sum_0_1 = splat_f32(0.0f);
                    vf32_t sum_1_0 = splat_f32(0.0f);
                    vf32_t sum_1_1 = splat_f32(0.0f);
                    vf32_t sum_2_0 = splat_f32(0.0f);
                    vf32_t sum_2_1 = splat_f32(0.0f);
                    vf32_t sum_3_0 = splat_f32(0.0f);
                    vf32_t sum_3_1 = splat_f32(0.0f);
                    vf32_t sum_4_0 = splat_f32(0.0f);
                    vf32_t sum_4_1 = splat_f32(0.0f);
                    vf32_t sum_5_0 = splat_f32(0.0f);
                    vf32_t sum_5_1 = splat_f32(0.0f);
                    if (depth > 0) {
                        float *p1 = partial + (row - row_first) * 384 + (column - column_first) * 96;
                        const vf32_t t1 = load_f32(p1);
                        sum_0_0 = t1;
                        const vf32_t t2 = load_f32(p1 + 8);
                        sum_0_1 = t2;
                        const vf32_t t3 = load_f32(p1 + 16);
                        sum_1_0 = t3;
                        const vf32_t t4 = load_f32(p1 + 24);
                        sum_1_1 = t4;
                        const vf32_t t5 = load_f32(p1 + 32);
                        sum_2_0 = t5;
                        const vf32_t t6 = load_f32(p1 + 40);
                        sum_2_1 = t6;
                        const vf32_t t7 = load_f32(p1 + 48);
                        sum_3_0 = t7;
                        const vf32_t t8 = load_f32(p1 + 56);
                        sum_3_1 = t8;
                        const vf32_t t9 = load_f32(p1 + 64);
                        sum_4_0 = t9;
                        const vf32_t t10 = load_f32(p1 + 72);
                        sum_4_1 = t10;
                        const vf32_t t11 = load_f32(p1 + 80);
                        sum_5_0 = t11;
                        const vf32_t t12 = load_f32(p1 + 88);
                        sum_5_1 = t12;
                    }
                    const long j1 = quotient(depth + 1, 4);
                    const float *p2 = rhs + depth * 1920 + column * 8192 + j1 * 24576;
                    const float *p4 = lhs + row * 3072;
                    const float *p6 = rhs + column * 8192;
                    #pragma GCC unroll 4
                    for (long k1 = depth * 128; k1 < depth * 128 + 128; k1++) {
                        const float *p3 = p2 + k1 + (row - row_first) * 128;
                        __builtin_prefetch(p3 + 2048, 0, 2);
                        const float *p5 = p4 + k1;
                        const float t13 = p5[0];
                        const vf32_t t14 = splat_f32(t13);
                        const float *p7 = p6 + k1 * 16;
                        const vf32_t t15 = load_f32(p7);
                        sum_0_0 += t14 * t15;
                        const vf32_t t16 = load_f32(p7 + 8);
                        sum_0_1 += t14 * t16;
                        const float t17 = p5[512];
                        const vf32_t t18 = splat_f32(t17);
                        sum_1_0 += t18 * t15;
                        sum_1_1 += t18 * t16;
                        const float t19 = p5[1024];
                        const vf32_t t20 = splat_f32(t19);
                        sum_2_0 += t20 * t15;
                        sum_2_1 += t20 * t16;
                        const float t21 = p5[1536];
                        const vf32_t t22 = splat_f32(t21);
                        sum_3_0 += t22 * t15;
                        sum_3_1 += t22 * t16;
                        const float t23 = p5[2048];
                        const vf32_t t24 = splat_f32(t23);
                        sum_4_0 += t24 * t15;
                        sum_4_1 += t24 * t16;
                        const float t25 = p5[2560];
                        const vf32_t t26 = splat_f32(t25);
                        sum_5_0 += t26 * t15;
                        sum_5_1 += t26 * t16;
                    }
                    if (depth == 3) {
                        const float *p8 = broadcast + column * 16;
                        const vf32_t t27 = load_f32(p8);
                        const vf32_t t28 = sum_0_0 + t27;
                        const vf32_t t29 = at_least_f32(splat_f32(0.0f), t28);
                        float *p9 = out + row * 1536 + column * 16;
                        store_f32(p9, t29);
                        const vf32_t t30 = load_f32(p8 + 8);
                        const vf32_t t31 = sum_0_1 + t30;
                        const vf32_t t32 = at_least_f32(splat_f32(0.0f), t31);
                        store_f32(p9 + 8, t32);
                        const vf32_t t33 = sum_1_0 + t27;
                        const vf32_t t34 = at_least_f32(splat_f32(0.0f), t33);
                        store_f32(p9 + 256, t34);
                        const vf32_t t35 = sum_1_1 + t30;
                        const vf32_t t36 = at_least_f32(splat_f32(0.0f), t35);
                        store_f32(p9 + 264, t36);
                        const vf32_t t37 = sum_2_0 + t27;
                        const vf32_t t38 = at_least_f32(splat_f32(0.0f), t37);
                        store_f32(p9 + 512, t38);
                        const vf32_t t39 = sum_2_1 + t30;
                        const vf32_t t40 = at_least_f32(splat_f32(0.0f), t39);
                        store_f32(p9 + 520, t40);
                        const vf32_t t41 = sum_3_0 + t27;
                        const vf32_t t42 = at_least_f32(splat_f32(0.0f), t41);
                        store_f32(p9 + 768, t42);
                        const vf32_t t43 = sum_3_1 + t30;
                        const vf32_t t44 = at_least_f32(splat_f32(0.0f), t43);
                        store_f32(p9 + 776, t44);
                        const vf32_t t45 = sum_4_0 + t27;
                        const vf32_t t46 = at_least_f32(splat_f32(0.0f), t45);
                        store_f32(p9 + 1024, t46);
                        const vf32_t t47 = sum_4_1 + t30;
                        const vf32_t t48 = at_least_f32(splat_f32(0.0f), t47);
                        store_f32(p9 + 1032, t48);
                        const vf32_t t49 = sum_5_0 + t27;
                        const vf32_t t50 = at_least_f32(splat_f32(0.0f), t49);
                        store_f32(p9 + 1280, t50);
                        const vf32_t t51 = sum_5_1 + t30;
                        const vf32_t t52 = at_least_f32(splat_f32(0.0f), t51);
                        store_f32(p9 + 1288, t52);
                    } else {
                        float *p10 = partial + (row - row_first) * 384 + (column - column_first) * 96;
                        store_f32(p10, sum_0_0);
                        store_f32(p10 + 8, sum_0_1);
                        store_f32(p10 + 16, sum_1_0);
                        store_f32(p10 + 24, sum_1_1);
                        store_f32(p10 + 32, sum_2_0);
                        store_f32(p10 + 40, sum_2_1);
                        store_f32(p10 + 48, sum_3_0);
                        store_f32(p10 + 56, sum_3_1);
                        store_f32(p10 + 64, sum_4_0);
                        store_f32(p10 + 72, sum_4_1);
                        store_f32(p10 + 80, sum_5_0);
                        store_f32(p10 + 88, sum_5_1);
                    }
                }
            }
        }
    }
}
