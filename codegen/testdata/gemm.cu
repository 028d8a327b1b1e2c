extern "C" __global__ __launch_bounds__(128, 4) __cluster_dims__(4) void wgmma(float *out, const float *lhs, const float *rhs, const float *broadcast, int64_t step) {
    /* out: float32 [192 256]
     * lhs: float32 [192 512]
     * rhs: float32 [256 512]
     * broadcast: float32 [256]
     * for i0<192, i1<256, k0<512
     *   r0[] = sum (lhs[i0, k0] * rhs[i1, k0])
     *   out[i0, i1] = max(0, (r0[] + broadcast[i1]))
     * wgmma tiles of 64x32x32, 128 threads, 5 stages, clusters of 4 */
    extern __shared__ __align__(1024) char scratch[];
    const int task = blockIdx.x, thread = threadIdx.x;
    const int j1 = quotient(thread, 8);
    const int j2 = modulo(j1, 8);
    const int j3 = modulo(thread, 8);
    const int j4 = modulo(task, 4);
    const int j5 = quotient(task, 4);
    const int j6 = modulo(j5, 8);
    const float *p1 = rhs + j1 * 512 + j4 * 128 + j3 * 4 + j6 * 16384;
    const int j7 = quotient(task, 32);
    const float *p3 = lhs + j1 * 512 + j7 * 32768 + j4 * 128 + j3 * 4;
    const int lane = thread % 32, warp = thread / 32;
    const int warp_row = warp * 16, warp_column = 0;
    float sums[16] = {0};
    // Constant weights are on their way while the launch before this one still runs.
    #pragma unroll 1
    for (int first = 0; first < smaller(4, 4); first++) {
        const float *p2 = p1 + first * 32;
        copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + first * 12288 + 8192)), p2, 1);
        copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + first * 12288 + 10240)), p2 + 8192, 1);
    }
    await_launches();
    #pragma unroll 1
    for (int early = 0; early < 4; early++) {
        if (early < 4) {
            const float *p4 = p3 + early * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + early * 12288)), p4, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + early * 12288 + 2048)), p4 + 8192, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + early * 12288 + 4096)), p4 + 16384, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + early * 12288 + 6144)), p4 + 24576, 1);
        }
        commit_copies();
    }
    #pragma unroll 1
    for (int slab = 0; slab < 4; slab++) {
        const char *left = scratch + slab % 5 * 12288, *right = left + 8192;
        asm volatile("cp.async.wait_group %0;" : : "n"(4 - 1) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
        synchronise();
        asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
        #pragma unroll
        for (int slice = 0; slice < 4; slice++) {
            uint64_t a = describe_slice(left + warp / 4 * 64 * 128, 0, slice), b = describe_slice(right, 0, slice);
            WGMMA_TF32(32, sums, a, b);
        }
        asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
        const int next = slab + 4;
        if (next < 4) {
            const float *p5 = p3 + next * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + next * 12288)), p5, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + next * 12288 + 2048)), p5 + 8192, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + next * 12288 + 4096)), p5 + 16384, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + next * 12288 + 6144)), p5 + 24576, 1);
            const float *p6 = p1 + next * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + next * 12288 + 8192)), p6, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + next * 12288 + 10240)), p6 + 8192, 1);
        }
        commit_copies();
        // With a slot to spare, this slab's products may go on into the next round.
        asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(5 - 4 - 1) : "memory");
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : : : "memory");
    #pragma unroll
    for (int n = 0; n < 16; n++) {
        asm volatile("" : "+f"(sums[n]) : : "memory");
    }
    synchronise();
    #pragma unroll
    for (int n = 0; n < 8; n++) {
        const int row = warp_row + n / 8 * 16 + n % 2 * 8 + lane / 4;
        const int column = warp_column + n % 8 / 2 * 8 + lane % 4 * 2;
        *(float2 *)((float *)scratch + row * 40 + column) = make_float2(sums[2 * n], sums[2 * n + 1]);
    }
    synchronise_cluster();
    float *p7 = peer((float *)scratch, 0) + j1 * 40 + j4 * 640 + j3 * 4;
    const float4 q1 = *(float4 *)p7;
    float *p8 = peer((float *)scratch, 1) + j1 * 40 + j4 * 640 + j3 * 4;
    const float4 q2 = *(float4 *)p8;
    float *p9 = peer((float *)scratch, 2) + j1 * 40 + j4 * 640 + j3 * 4;
    const float4 q3 = *(float4 *)p9;
    float *p10 = peer((float *)scratch, 3) + j1 * 40 + j4 * 640 + j3 * 4;
    const float4 q4 = *(float4 *)p10;
    const float *p11 = broadcast + j3 * 4 + j6 * 32;
    const float4 q5 = *(const float4 *)p11;
    const float t1 = q1.x + q2.x;
    const float t2 = t1 + q3.x;
    const float t3 = t2 + q4.x;
    const float t4 = t3 + q5.x;
    const uint8_t t5 = t4 < 0.0f;
    const float t6 = t5 ? 0.0f : t4;
    const float t7 = q1.y + q2.y;
    const float t8 = t7 + q3.y;
    const float t9 = t8 + q4.y;
    const float t10 = t9 + q5.y;
    const uint8_t t11 = t10 < 0.0f;
    const float t12 = t11 ? 0.0f : t10;
    const float t13 = q1.z + q2.z;
    const float t14 = t13 + q3.z;
    const float t15 = t14 + q4.z;
    const float t16 = t15 + q5.z;
    const uint8_t t17 = t16 < 0.0f;
    const float t18 = t17 ? 0.0f : t16;
    const float t19 = q1.w + q2.w;
    const float t20 = t19 + q3.w;
    const float t21 = t20 + q4.w;
    const float t22 = t21 + q5.w;
    const uint8_t t23 = t22 < 0.0f;
    const float t24 = t23 ? 0.0f : t22;
    float *p12 = out + j1 * 256 + j7 * 16384 + j4 * 4096 + j3 * 4 + j6 * 32;
    *(float4 *)p12 = make_float4(t6, t12, t18, t24);
    synchronise_cluster();
}
