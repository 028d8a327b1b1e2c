extern "C" __global__ __launch_bounds__(64, 1) void chain(float *updated, float *updated_2, float *updated_3, float *out, const float *terms, int64_t step) {
    /* updated: float32 [64]
     * updated_2: float32 [64 256]
     * updated_3: float32 [64]
     * out: float32 [64 256]
     * terms: float32 [64 256]
     * for i0<64, k0<256
     *   r0[] = max terms[i0, k0]
     *   r1[] = sum updated_2[i0, k0]
     *   updated[i0] = r0[]
     *   updated_2[i0, i1] = exp((terms[i0, i1] - updated[i0]))
     *   updated_3[i0] = r1[]
     *   out[i0, i1] = (updated_2[i0, i1] / updated_3[i0])
     * 4 nests on 64 blocks of rows, 64 threads */
    extern __shared__ __align__(1024) char scratch[];
    const int task = blockIdx.x, thread = threadIdx.x;
    await_launches();
    float largest_0_0 = -__int_as_float(0x7f800000);
    const int j1 = quotient(thread, 16);
    const uint8_t t1 = in_range(j1, 1);
    if (t1) {
        const int j2 = modulo(thread, 16);
        const float *p1 = terms + task * 256 + j2 * 4;
        #pragma unroll 4
        for (int r1 = 0; r1 < 4; r1++) {
            const float *p2 = p1 + r1 * 64;
            const float4 q1 = *(const float4 *)p2;
            const uint8_t t2 = largest_0_0 < q1.x;
            const uint8_t t3 = q1.x == q1.x;
            const uint8_t t4 = !t3;
            const uint8_t t5 = t2 | t4;
            const float t6 = t5 ? q1.x : largest_0_0;
            largest_0_0 = t6;
            const uint8_t t7 = largest_0_0 < q1.y;
            const uint8_t t8 = q1.y == q1.y;
            const uint8_t t9 = !t8;
            const uint8_t t10 = t7 | t9;
            const float t11 = t10 ? q1.y : largest_0_0;
            largest_0_0 = t11;
            const uint8_t t12 = largest_0_0 < q1.z;
            const uint8_t t13 = q1.z == q1.z;
            const uint8_t t14 = !t13;
            const uint8_t t15 = t12 | t14;
            const float t16 = t15 ? q1.z : largest_0_0;
            largest_0_0 = t16;
            const uint8_t t17 = largest_0_0 < q1.w;
            const uint8_t t18 = q1.w == q1.w;
            const uint8_t t19 = !t18;
            const uint8_t t20 = t17 | t19;
            const float t21 = t20 ? q1.w : largest_0_0;
            largest_0_0 = t21;
        }
    }
    const float other = __shfl_xor_sync(4294967295, largest_0_0, 1);
    const uint8_t t22 = largest_0_0 < other;
    const uint8_t t23 = other == other;
    const uint8_t t24 = !t23;
    const uint8_t t25 = t22 | t24;
    const float t26 = t25 ? other : largest_0_0;
    float held = t26;
    const float other_v1 = __shfl_xor_sync(4294967295, held, 2);
    const uint8_t t27 = held < other_v1;
    const uint8_t t28 = other_v1 == other_v1;
    const uint8_t t29 = !t28;
    const uint8_t t30 = t27 | t29;
    const float t31 = t30 ? other_v1 : held;
    float held_v1 = t31;
    const float other_v2 = __shfl_xor_sync(4294967295, held_v1, 4);
    const uint8_t t32 = held_v1 < other_v2;
    const uint8_t t33 = other_v2 == other_v2;
    const uint8_t t34 = !t33;
    const uint8_t t35 = t32 | t34;
    const float t36 = t35 ? other_v2 : held_v1;
    float held_v2 = t36;
    const float other_v3 = __shfl_xor_sync(4294967295, held_v2, 8);
    const uint8_t t37 = held_v2 < other_v3;
    const uint8_t t38 = other_v3 == other_v3;
    const uint8_t t39 = !t38;
    const uint8_t t40 = t37 | t39;
    const float t41 = t40 ? other_v3 : held_v2;
    float held_v3 = t41;
    const int j3 = modulo(thread, 16);
    const uint8_t t42 = in_range(j3, 1);
    if (t42) {
        if (t1) {
            float *p3 = updated + task;
            p3[0] = held_v3;
        }
    }
    synchronise();
    const float *p4 = terms + task * 256 + thread * 4;
    const float4 q2 = *(const float4 *)p4;
    float *p5 = updated + task;
    const float t43 = p5[0];
    const float t44 = q2.x - t43;
    const float t45 = expf(t44);
    const float t46 = q2.y - t43;
    const float t47 = expf(t46);
    const float t48 = q2.z - t43;
    const float t49 = expf(t48);
    const float t50 = q2.w - t43;
    const float t51 = expf(t50);
    float *p6 = updated_2 + task * 256 + thread * 4;
    *(float4 *)p6 = make_float4(t45, t47, t49, t51);
    synchronise();
    float sum_0_0 = 0.0f;
    const int j4 = quotient(thread, 16);
    const uint8_t t52 = in_range(j4, 1);
    if (t52) {
        const int j5 = modulo(thread, 16);
        float *p7 = updated_2 + task * 256 + j5 * 4;
        #pragma unroll 4
        for (int r2 = 0; r2 < 4; r2++) {
            float *p8 = p7 + r2 * 64;
            const float4 q3 = *(float4 *)p8;
            sum_0_0 += q3.x;
            sum_0_0 += q3.y;
            sum_0_0 += q3.z;
            sum_0_0 += q3.w;
        }
    }
    const float other_v4 = __shfl_xor_sync(4294967295, sum_0_0, 1);
    const float t53 = sum_0_0 + other_v4;
    float held_v4 = t53;
    const float other_v5 = __shfl_xor_sync(4294967295, held_v4, 2);
    const float t54 = held_v4 + other_v5;
    float held_v5 = t54;
    const float other_v6 = __shfl_xor_sync(4294967295, held_v5, 4);
    const float t55 = held_v5 + other_v6;
    float held_v6 = t55;
    const float other_v7 = __shfl_xor_sync(4294967295, held_v6, 8);
    const float t56 = held_v6 + other_v7;
    float held_v7 = t56;
    const int j6 = modulo(thread, 16);
    const uint8_t t57 = in_range(j6, 1);
    if (t57) {
        if (t52) {
            float *p9 = updated_3 + task;
            p9[0] = held_v7;
        }
    }
    synchronise();
    float *p10 = updated_2 + task * 256 + thread * 4;
    const float4 q4 = *(float4 *)p10;
    float *p11 = updated_3 + task;
    const float t58 = p11[0];
    const float t59 = q4.x / t58;
    const float t60 = q4.y / t58;
    const float t61 = q4.z / t58;
    const float t62 = q4.w / t58;
    float *p12 = out + task * 256 + thread * 4;
    *(float4 *)p12 = make_float4(t59, t60, t61, t62);
}
