void gemm(void *const *args, long first, long last, long step, char *scratch) {
    /* out: float32 [192 256]
     * lhs: float32 [192 512]
     * rhs: float32 [256 512]
     * broadcast: float32 [256]
     * for i0<192, i1<256, k0<512
     *   r0[] = sum (lhs[i0, k0] * rhs[i1, k0])
     *   out[i0, i1] = max(0, (r0[] + broadcast[i1]))
     * column i1, tile 4x3, right packed whole, blocks 2x3, depth 128, by rows, prefetched */
    float *restrict out = args[0];
    const float *restrict lhs = args[1];
    const float *restrict rhs = args[2];
    const float *restrict broadcast = args[3];
    for (long task = first; task < last; task++) {
        // A thread takes neighbouring tasks, which then share their rows or else their columns.
        const long row_block = task / 3;
        const long others = task % 3;
        const long column_block = others % 3;
        const long column_first = column_block * 11 / 3;
        const long column_end = (column_block + 1) * 11 / 3;
        const long row_first = row_block * 48 / 2;
        const long row_end = (row_block + 1) * 48 / 2;
        float *restrict partial = (float *)scratch;
        for (long depth = 0; depth < 4; depth++) {
            for (long row = row_first; row < row_end; row++) {
                for (long column = column_first; column < column_end; column++) {
                    if (column < 10) {
                        vf32_t sum_0_0 = splat_f32(0.0f);
                        vf32_t sum_0_1 = splat_f32(0.0f);
                        vf32_t sum_0_2 = splat_f32(0.0f);
                        vf32_t sum_1_0 = splat_f32(0.0f);
                        vf32_t sum_1_1 = splat_f32(0.0f);
                        vf32_t sum_1_2 = splat_f32(0.0f);
                        vf32_t sum_2_0 = splat_f32(0.0f);
                        vf32_t sum_2_1 = splat_f32(0.0f);
                        vf32_t sum_2_2 = splat_f32(0.0f);
                        vf32_t sum_3_0 = splat_f32(0.0f);
                        vf32_t sum_3_1 = splat_f32(0.0f);
                        vf32_t sum_3_2 = splat_f32(0.0f);
                        if (depth > 0) {
                            float *p1 = partial + (row - row_first) * 384 + (column - column_first) * 96;
                            const vf32_t t1 = load_f32(p1);
                            sum_0_0 = t1;
                            const vf32_t t2 = load_f32(p1 + 8);
                            sum_0_1 = t2;
                            const vf32_t t3 = load_f32(p1 + 16);
                            sum_0_2 = t3;
                            const vf32_t t4 = load_f32(p1 + 24);
                            sum_1_0 = t4;
                            const vf32_t t5 = load_f32(p1 + 32);
                            sum_1_1 = t5;
                            const vf32_t t6 = load_f32(p1 + 40);
                            sum_1_2 = t6;
                            const vf32_t t7 = load_f32(p1 + 48);
                            sum_2_0 = t7;
                            const vf32_t t8 = load_f32(p1 + 56);
                            sum_2_1 = t8;
                            const vf32_t t9 = load_f32(p1 + 64);
                            sum_2_2 = t9;
                            const vf32_t t10 = load_f32(p1 + 72);
                            sum_3_0 = t10;
                            const vf32_t t11 = load_f32(p1 + 80);
                            sum_3_1 = t11;
                            const vf32_t t12 = load_f32(p1 + 88);
                            sum_3_2 = t12;
                        }
                        const long j1 = quotient(depth + 1, 4);
                        const float *p2 = rhs + depth * 2944 + column * 12288 + j1 * 36864;
                        const float *p4 = lhs + row * 2048;
                        const float *p6 = rhs + column * 12288;
                        #pragma GCC unroll 4
                        for (long k1 = depth * 128; k1 < depth * 128 + 128; k1++) {
                            const float *p3 = p2 + k1 + (row - row_first) * 128;
                            __builtin_prefetch(p3 + 3072, 0, 2);
                            const float *p5 = p4 + k1;
                            const float t13 = p5[0];
                            const vf32_t t14 = splat_f32(t13);
                            const float *p7 = p6 + k1 * 24;
                            const vf32_t t15 = load_f32(p7);
                            sum_0_0 += t14 * t15;
                            const vf32_t t16 = load_f32(p7 + 8);
                            sum_0_1 += t14 * t16;
                            const vf32_t t17 = load_f32(p7 + 16);
                            sum_0_2 += t14 * t17;
                            const float t18 = p5[512];
                            const vf32_t t19 = splat_f32(t18);
                            sum_1_0 += t19 * t15;
                            sum_1_1 += t19 * t16;
                            sum_1_2 += t19 * t17;
                            const float t20 = p5[1024];
                            const vf32_t t21 = splat_f32(t20);
                            sum_2_0 += t21 * t15;
                            sum_2_1 += t21 * t16;
                            sum_2_2 += t21 * t17;
                            const float t22 = p5[1536];
                            const vf32_t t23 = splat_f32(t22);
                            sum_3_0 += t23 * t15;
                            sum_3_1 += t23 * t16;
                            sum_3_2 += t23 * t17;
                        }
                        if (depth == 3) {
                            const float *p8 = broadcast + column * 24;
                            const vf32_t t24 = load_f32(p8);
                            const vf32_t t25 = sum_0_0 + t24;
                            const vf32_t t26 = at_least_f32(splat_f32(0.0f), t25);
                            float *p9 = out + row * 1024 + column * 24;
                            store_f32(p9, t26);
                            const vf32_t t27 = load_f32(p8 + 8);
                            const vf32_t t28 = sum_0_1 + t27;
                            const vf32_t t29 = at_least_f32(splat_f32(0.0f), t28);
                            store_f32(p9 + 8, t29);
                            const vf32_t t30 = load_f32(p8 + 16);
                            const vf32_t t31 = sum_0_2 + t30;
                            const vf32_t t32 = at_least_f32(splat_f32(0.0f), t31);
                            store_f32(p9 + 16, t32);
                            const vf32_t t33 = sum_1_0 + t24;
                            const vf32_t t34 = at_least_f32(splat_f32(0.0f), t33);
                            store_f32(p9 + 256, t34);
                            const vf32_t t35 = sum_1_1 + t27;
                            const vf32_t t36 = at_least_f32(splat_f32(0.0f), t35);
                            store_f32(p9 + 264, t36);
                            const vf32_t t37 = sum_1_2 + t30;
                            const vf32_t t38 = at_least_f32(splat_f32(0.0f), t37);
                            store_f32(p9 + 272, t38);
                            const vf32_t t39 = sum_2_0 + t24;
                            const vf32_t t40 = at_least_f32(splat_f32(0.0f), t39);
                            store_f32(p9 + 512, t40);
                            const vf32_t t41 = sum_2_1 + t27;
                            const vf32_t t42 = at_least_f32(splat_f32(0.0f), t41);
                            store_f32(p9 + 520, t42);
                            const vf32_t t43 = sum_2_2 + t30;
                            const vf32_t t44 = at_least_f32(splat_f32(0.0f), t43);
                            store_f32(p9 + 528, t44);
                            const vf32_t t45 = sum_3_0 + t24;
                            const vf32_t t46 = at_least_f32(splat_f32(0.0f), t45);
                            store_f32(p9 + 768, t46);
                            const vf32_t t47 = sum_3_1 + t27;
                            const vf32_t t48 = at_least_f32(splat_f32(0.0f), t47);
                            store_f32(p9 + 776, t48);
                            const vf32_t t49 = sum_3_2 + t30;
                            const vf32_t t50 = at_least_f32(splat_f32(0.0f), t49);
                            store_f32(p9 + 784, t50);
                        } else {
                            float *p10 = partial + (row - row_first) * 384 + (column - column_first) * 96;
                            store_f32(p10, sum_0_0);
                            store_f32(p10 + 8, sum_0_1);
                            store_f32(p10 + 16, sum_0_2);
                            store_f32(p10 + 24, sum_1_0);
                            store_f32(p10 + 32, sum_1_1);
                            store_f32(p10 + 40, sum_1_2);
                            store_f32(p10 + 48, sum_2_0);
                            store_f32(p10 + 56, sum_2_1);
                            store_f32(p10 + 64, sum_2_2);
                            store_f32(p10 + 72, sum_3_0);
                            store_f32(p10 + 80, sum_3_1);
                            store_f32(p10 + 88, sum_3_2);
                        }
                    } else {
                        vf32_t sum_0_0 = splat_f32(0.0f);
                        vf32_t sum_0_1 = splat_f32(0.0f);
                        vf32_t sum_1_0 = splat_f32(0.0f);
                        vf32_t sum_1_1 = splat_f32(0.0f);
                        vf32_t sum_2_0 = splat_f32(0.0f);
                        vf32_t sum_2_1 = splat_f32(0.0f);
                        vf32_t sum_3_0 = splat_f32(0.0f);
                        vf32_t sum_3_1 = splat_f32(0.0f);
                        if (depth > 0) {
                            float *p11 = partial + (row - row_first) * 384 + (column - column_first) * 96;
                            const vf32_t t51 = load_f32(p11);
                            sum_0_0 = t51;
                            const vf32_t t52 = load_f32(p11 + 8);
                            sum_0_1 = t52;
                            const vf32_t t53 = load_f32(p11 + 24);
                            sum_1_0 = t53;
                            const vf32_t t54 = load_f32(p11 + 32);
                            sum_1_1 = t54;
                            const vf32_t t55 = load_f32(p11 + 48);
                            sum_2_0 = t55;
                            const vf32_t t56 = load_f32(p11 + 56);
                            sum_2_1 = t56;
                            const vf32_t t57 = load_f32(p11 + 72);
                            sum_3_0 = t57;
                            const vf32_t t58 = load_f32(p11 + 80);
                            sum_3_1 = t58;
                        }
                        const long j2 = quotient(depth + 1, 4);
                        const float *p12 = rhs + depth * 2944 + j2 * 36864;
                        const float *p14 = lhs + row * 2048;
                        #pragma GCC unroll 4
                        for (long k2 = depth * 128; k2 < depth * 128 + 128; k2++) {
                            const float *p13 = p12 + k2 + (row - row_first) * 128;
                            __builtin_prefetch(p13 + 125952, 0, 2);
                            const float *p15 = p14 + k2;
                            const float t59 = p15[0];
                            const vf32_t t60 = splat_f32(t59);
                            const float *p16 = rhs + k2 * 24;
                            const vf32_t t61 = load_f32(p16 + 122880);
                            sum_0_0 += t60 * t61;
                            const vf32_t t62 = load_f32(p16 + 122888);
                            sum_0_1 += t60 * t62;
                            const float t63 = p15[512];
                            const vf32_t t64 = splat_f32(t63);
                            sum_1_0 += t64 * t61;
                            sum_1_1 += t64 * t62;
                            const float t65 = p15[1024];
                            const vf32_t t66 = splat_f32(t65);
                            sum_2_0 += t66 * t61;
                            sum_2_1 += t66 * t62;
                            const float t67 = p15[1536];
                            const vf32_t t68 = splat_f32(t67);
                            sum_3_0 += t68 * t61;
                            sum_3_1 += t68 * t62;
                        }
                        if (depth == 3) {
                            const vf32_t t69 = load_f32(broadcast + 240);
                            const vf32_t t70 = sum_0_0 + t69;
                            const vf32_t t71 = at_least_f32(splat_f32(0.0f), t70);
                            float *p17 = out + row * 1024;
                            store_f32(p17 + 240, t71);
                            const vf32_t t72 = load_f32(broadcast + 248);
                            const vf32_t t73 = sum_0_1 + t72;
                            const vf32_t t74 = at_least_f32(splat_f32(0.0f), t73);
                            store_f32(p17 + 248, t74);
                            const vf32_t t75 = sum_1_0 + t69;
                            const vf32_t t76 = at_least_f32(splat_f32(0.0f), t75);
                            store_f32(p17 + 496, t76);
                            const vf32_t t77 = sum_1_1 + t72;
                            const vf32_t t78 = at_least_f32(splat_f32(0.0f), t77);
                            store_f32(p17 + 504, t78);
                            const vf32_t t79 = sum_2_0 + t69;
                            const vf32_t t80 = at_least_f32(splat_f32(0.0f), t79);
                            store_f32(p17 + 752, t80);
                            const vf32_t t81 = sum_2_1 + t72;
                            const vf32_t t82 = at_least_f32(splat_f32(0.0f), t81);
                            store_f32(p17 + 760, t82);
                            const vf32_t t83 = sum_3_0 + t69;
                            const vf32_t t84 = at_least_f32(splat_f32(0.0f), t83);
                            store_f32(p17 + 1008, t84);
                            const vf32_t t85 = sum_3_1 + t72;
                            const vf32_t t86 = at_least_f32(splat_f32(0.0f), t85);
                            store_f32(p17 + 1016, t86);
                        } else {
                            float *p18 = partial + (row - row_first) * 384 + (column - column_first) * 96;
                            store_f32(p18, sum_0_0);
                            store_f32(p18 + 8, sum_0_1);
                            store_f32(p18 + 24, sum_1_0);
                            store_f32(p18 + 32, sum_1_1);
                            store_f32(p18 + 48, sum_2_0);
                            store_f32(p18 + 56, sum_2_1);
                            store_f32(p18 + 72, sum_3_0);
                            store_f32(p18 + 80, sum_3_1);
                        }
                    }
                }
            }
        }
    }
}
