extern "C" __global__ __launch_bounds__(128, 2) void wgmma(float *out, const float *lhs, const float *rhs, int64_t step) {
    /* out: float32 [8 12 12 64]
     * lhs: float32 [8 25 25 32]
     * rhs: float32 [64 288]
     * for i0<1152, i1<64, k0<288
     *   r0[] = sum (lhs[(i0/144), (k0/96)+2*((i0/12)%12), ((k0/32)%3)+2*(i0%12), (k0%32)] * rhs[i1, k0])
     *   out[(i0/144), ((i0/12)%12), (i0%12), i1] = r0[]
     * wgmma tiles of 64x32x32, 128 threads, 8 stages */
    extern __shared__ __align__(1024) char scratch[];
    const int task = blockIdx.x, thread = threadIdx.x;
    const int j1 = quotient(thread, 8);
    const int j2 = modulo(j1, 8);
    const int j3 = modulo(thread, 8);
    const int j5 = modulo(task, 2);
    const float *p1 = rhs + j1 * 288 + j5 * 9216 + j3 * 4;
    const int j8 = quotient(task, 2);
    const int j9 = quotient(j8 * 4, 9);
    const int j11 = modulo(j8 * 64 + j1, 12);
    const int j12 = quotient(j8 * 64 + j1, 12);
    const int j13 = modulo(j12, 12);
    const float *p3 = lhs + j9 * 20000 + j3 * 4 + j11 * 64 + j13 * 1600;
    const int j14 = quotient(j8 * 4 + 1, 9);
    const int j15 = modulo(j8 * 64 + j1 + 4, 12);
    const int j16 = quotient(j8 * 64 + j1 + 4, 12);
    const int j17 = modulo(j16 + 1, 12);
    const float *p5 = lhs + j14 * 20000 + j3 * 4 + j15 * 64 + j17 * 1600;
    const int j18 = quotient(j8 * 4 + 2, 9);
    const int j19 = modulo(j8 * 64 + j1 + 8, 12);
    const int j20 = quotient(j8 * 64 + j1 + 8, 12);
    const int j21 = modulo(j20 + 2, 12);
    const float *p7 = lhs + j18 * 20000 + j3 * 4 + j19 * 64 + j21 * 1600;
    const int j22 = quotient(j8 * 4 + 3, 9);
    const int j23 = modulo(j12 + 4, 12);
    const float *p9 = lhs + j22 * 20000 + j3 * 4 + j11 * 64 + j23 * 1600;
    const int lane = thread % 32, warp = thread / 32;
    const int warp_row = warp * 16, warp_column = 0;
    float sums[16] = {0};
    // Constant weights are on their way while the launch before this one still runs.
    #pragma unroll 1
    for (int first = 0; first < smaller(6, 9); first++) {
        const int j4 = modulo(first, 8);
        const float *p2 = p1 + first * 32;
        copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j4 * 12288 + 8192)), p2, 1);
        copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j4 * 12288 + 10240)), p2 + 4608, 1);
    }
    await_launches();
    #pragma unroll 1
    for (int early = 0; early < 6; early++) {
        if (early < 9) {
            const int j6 = modulo(early, 8);
            const int j7 = quotient(early, 3);
            const int j10 = modulo(early, 3);
            const float *p4 = p3 + j7 * 800 + j10 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j6 * 12288)), p4, 1);
            const float *p6 = p5 + j7 * 800 + j10 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j6 * 12288 + 2048)), p6, 1);
            const float *p8 = p7 + j7 * 800 + j10 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j6 * 12288 + 4096)), p8, 1);
            const float *p10 = p9 + j7 * 800 + j10 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j6 * 12288 + 6144)), p10, 1);
        }
        commit_copies();
    }
    #pragma unroll 1
    for (int slab = 0; slab < 9; slab++) {
        const char *left = scratch + slab % 8 * 12288, *right = left + 8192;
        asm volatile("cp.async.wait_group %0;" : : "n"(6 - 1) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
        synchronise();
        asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
        #pragma unroll
        for (int slice = 0; slice < 4; slice++) {
            uint64_t a = describe_slice(left + warp / 4 * 64 * 128, 0, slice), b = describe_slice(right, 0, slice);
            WGMMA_TF32(32, sums, a, b);
        }
        asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
        const int next = slab + 6;
        if (next < 9) {
            const int j24 = modulo(next, 8);
            const int j25 = quotient(next, 3);
            const int j26 = modulo(next, 3);
            const float *p11 = p3 + j25 * 800 + j26 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j24 * 12288)), p11, 1);
            const float *p12 = p5 + j25 * 800 + j26 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j24 * 12288 + 2048)), p12, 1);
            const float *p13 = p7 + j25 * 800 + j26 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j24 * 12288 + 4096)), p13, 1);
            const float *p14 = p9 + j25 * 800 + j26 * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j24 * 12288 + 6144)), p14, 1);
            const float *p15 = p1 + next * 32;
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j24 * 12288 + 8192)), p15, 1);
            copy_quad(shared_address(scratch) + (swizzle(j2, j3 * 16) + (j1 * 128 + j24 * 12288 + 10240)), p15 + 4608, 1);
        }
        commit_copies();
        // With a slot to spare, this slab's products may go on into the next round.
        asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(8 - 6 - 1) : "memory");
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
    synchronise();
    float *p16 = (float *)scratch + j1 * 40 + j3 * 4;
    const float4 q1 = *(float4 *)p16;
    const float4 q2 = *(float4 *)(p16 + 640);
    const float4 q3 = *(float4 *)(p16 + 1280);
    const float4 q4 = *(float4 *)(p16 + 1920);
    float *p17 = out + j8 * 4096 + j1 * 64 + j5 * 32 + j3 * 4;
    *(float4 *)p17 = make_float4(q1.x, q1.y, q1.z, q1.w);
    *(float4 *)(p17 + 1024) = make_float4(q2.x, q2.y, q2.z, q2.w);
    *(float4 *)(p17 + 2048) = make_float4(q3.x, q3.y, q3.z, q3.w);
    *(float4 *)(p17 + 3072) = make_float4(q4.x, q4.y, q4.z, q4.w);
}
