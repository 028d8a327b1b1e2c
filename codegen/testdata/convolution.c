void conv_direct(void *const *args, long first, long last, long step, char *scratch) {
    /* out: float32 [8 12 12 64]
     * lhs: float32 [8 25 25 32]
     * rhs: float32 [64 3 3 32]
     * for i0<1152, i1<64, k0<3, k1<96
     *   r0[] = sum (lhs[(i0/144), k0+2*((i0/12)%12), (k1/32)+2*(i0%12), (k1%32)] * rhs[i1, k0, (k1/32), (k1%32)])
     *   out[(i0/144), ((i0/12)%12), (i0%12), i1] = r0[]
     * column i1, tile 6x2, right packed whole, blocks 16x1, depth 288 */
    float *restrict out = args[0];
    const float *restrict lhs = args[1];
    const float *restrict rhs = args[2];
    for (long task = first; task < last; task++) {
        // A thread takes neighbouring tasks, which then share their rows or else their columns.
        const long row_block = task % 16;
        const long row_first = row_block * 192 / 16;
        const long row_end = (row_block + 1) * 192 / 16;
        for (long row = row_first; row < row_end; row++) {
            for (long column = 0; column < 4; column++) {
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
                const long j1 = quotient(row, 24);
                const long j2 = modulo(row, 2);
                const long j3 = quotient(row, 2);
                const long j4 = modulo(j3, 12);
                const float *p1 = lhs + j1 * 20000 + j2 * 384 + j4 * 1600;
                const float *p4 = rhs + column * 4608;
                for (long k1 = 0; k1 < 3; k1++) {
                    const float *p2 = p1 + k1 * 800;
                    const float *p5 = p4 + k1 * 1536;
                    #pragma GCC unroll 4
                    for (long i1 = 0; i1 < 96; i1++) {
                        const float *p3 = p2 + i1;
                        const float t1 = p3[0];
                        const vf32_t t2 = splat_f32(t1);
                        const float *p6 = p5 + i1 * 16;
                        const vf32_t t3 = load_f32(p6);
                        sum_0_0 += t2 * t3;
                        const vf32_t t4 = load_f32(p6 + 8);
                        sum_0_1 += t2 * t4;
                        const float t5 = p3[64];
                        const vf32_t t6 = splat_f32(t5);
                        sum_1_0 += t6 * t3;
                        sum_1_1 += t6 * t4;
                        const float t7 = p3[128];
                        const vf32_t t8 = splat_f32(t7);
                        sum_2_0 += t8 * t3;
                        sum_2_1 += t8 * t4;
                        const float t9 = p3[192];
                        const vf32_t t10 = splat_f32(t9);
                        sum_3_0 += t10 * t3;
                        sum_3_1 += t10 * t4;
                        const float t11 = p3[256];
                        const vf32_t t12 = splat_f32(t11);
                        sum_4_0 += t12 * t3;
                        sum_4_1 += t12 * t4;
                        const float t13 = p3[320];
                        const vf32_t t14 = splat_f32(t13);
                        sum_5_0 += t14 * t3;
                        sum_5_1 += t14 * t4;
                        __asm__ volatile("" : : : "memory");
                    }
                }
                float *p7 = out + row * 384 + column * 16;
                store_f32(p7, sum_0_0);
                store_f32(p7 + 8, sum_0_1);
                store_f32(p7 + 64, sum_1_0);
                store_f32(p7 + 72, sum_1_1);
                store_f32(p7 + 128, sum_2_0);
                store_f32(p7 + 136, sum_2_1);
                store_f32(p7 + 192, sum_3_0);
                store_f32(p7 + 200, sum_3_1);
                store_f32(p7 + 256, sum_4_0);
                store_f32(p7 + 264, sum_4_1);
                store_f32(p7 + 320, sum_5_0);
                store_f32(p7 + 328, sum_5_1);
            }
        }
    }
}
