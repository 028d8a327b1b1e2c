__kernel __attribute__((reqd_work_group_size(256, 1, 1))) void chain(__global char *updated_base, int64_t updated_offset, __global char *updated_2_base, int64_t updated_2_offset, __global char *updated_3_base, int64_t updated_3_offset, __global char *out_base, int64_t out_offset, __global char *terms_base, int64_t terms_offset, int64_t step) {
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
     * 4 nests on 16 blocks of rows, 256 threads */
    __local float4 storage[65];
    __local char *const scratch = (__local char *)storage;
    const int task = get_group_id(0), thread = get_local_id(0);
    __global float *updated = (__global float *)(updated_base + updated_offset);
    __global float *updated_2 = (__global float *)(updated_2_base + updated_2_offset);
    __global float *updated_3 = (__global float *)(updated_3_base + updated_3_offset);
    __global float *out = (__global float *)(out_base + out_offset);
    __global const float *restrict terms = (__global const float *restrict)(terms_base + terms_offset);
    float largest_0_0 = -INFINITY;
    const int j1 = quotient(thread, 16);
    const uint8_t t1 = in_range(j1, 4);
    if (t1) {
        const int i1 = j1;
        const int j2 = modulo(thread, 16);
        __global const float *p1 = terms + task * 1024 + i1 * 256 + j2 * 4;
        #pragma unroll 4
        for (int r1 = 0; r1 < 4; r1++) {
            __global const float *p2 = p1 + r1 * 64;
            const float4 q1 = *(__global const float4 *)p2;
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
    __local float *p3 = (__local float *)scratch + thread;
    p3[0] = largest_0_0;
    float total = largest_0_0;
    synchronise();
    const int j3 = modulo(thread, 16);
    const uint8_t t22 = in_range(j3, 1);
    if (t22) {
        __local float *p4 = (__local float *)scratch + j1 * 16;
        const float t23 = p4[0];
        const float t24 = p4[1];
        const uint8_t t25 = t23 < t24;
        const uint8_t t26 = t24 == t24;
        const uint8_t t27 = !t26;
        const uint8_t t28 = t25 | t27;
        const float t29 = t28 ? t24 : t23;
        const float t30 = p4[2];
        const uint8_t t31 = t29 < t30;
        const uint8_t t32 = t30 == t30;
        const uint8_t t33 = !t32;
        const uint8_t t34 = t31 | t33;
        const float t35 = t34 ? t30 : t29;
        const float t36 = p4[3];
        const uint8_t t37 = t35 < t36;
        const uint8_t t38 = t36 == t36;
        const uint8_t t39 = !t38;
        const uint8_t t40 = t37 | t39;
        const float t41 = t40 ? t36 : t35;
        const float t42 = p4[4];
        const uint8_t t43 = t41 < t42;
        const uint8_t t44 = t42 == t42;
        const uint8_t t45 = !t44;
        const uint8_t t46 = t43 | t45;
        const float t47 = t46 ? t42 : t41;
        const float t48 = p4[5];
        const uint8_t t49 = t47 < t48;
        const uint8_t t50 = t48 == t48;
        const uint8_t t51 = !t50;
        const uint8_t t52 = t49 | t51;
        const float t53 = t52 ? t48 : t47;
        const float t54 = p4[6];
        const uint8_t t55 = t53 < t54;
        const uint8_t t56 = t54 == t54;
        const uint8_t t57 = !t56;
        const uint8_t t58 = t55 | t57;
        const float t59 = t58 ? t54 : t53;
        const float t60 = p4[7];
        const uint8_t t61 = t59 < t60;
        const uint8_t t62 = t60 == t60;
        const uint8_t t63 = !t62;
        const uint8_t t64 = t61 | t63;
        const float t65 = t64 ? t60 : t59;
        const float t66 = p4[8];
        const uint8_t t67 = t65 < t66;
        const uint8_t t68 = t66 == t66;
        const uint8_t t69 = !t68;
        const uint8_t t70 = t67 | t69;
        const float t71 = t70 ? t66 : t65;
        const float t72 = p4[9];
        const uint8_t t73 = t71 < t72;
        const uint8_t t74 = t72 == t72;
        const uint8_t t75 = !t74;
        const uint8_t t76 = t73 | t75;
        const float t77 = t76 ? t72 : t71;
        const float t78 = p4[10];
        const uint8_t t79 = t77 < t78;
        const uint8_t t80 = t78 == t78;
        const uint8_t t81 = !t80;
        const uint8_t t82 = t79 | t81;
        const float t83 = t82 ? t78 : t77;
        const float t84 = p4[11];
        const uint8_t t85 = t83 < t84;
        const uint8_t t86 = t84 == t84;
        const uint8_t t87 = !t86;
        const uint8_t t88 = t85 | t87;
        const float t89 = t88 ? t84 : t83;
        const float t90 = p4[12];
        const uint8_t t91 = t89 < t90;
        const uint8_t t92 = t90 == t90;
        const uint8_t t93 = !t92;
        const uint8_t t94 = t91 | t93;
        const float t95 = t94 ? t90 : t89;
        const float t96 = p4[13];
        const uint8_t t97 = t95 < t96;
        const uint8_t t98 = t96 == t96;
        const uint8_t t99 = !t98;
        const uint8_t t100 = t97 | t99;
        const float t101 = t100 ? t96 : t95;
        const float t102 = p4[14];
        const uint8_t t103 = t101 < t102;
        const uint8_t t104 = t102 == t102;
        const uint8_t t105 = !t104;
        const uint8_t t106 = t103 | t105;
        const float t107 = t106 ? t102 : t101;
        const float t108 = p4[15];
        const uint8_t t109 = t107 < t108;
        const uint8_t t110 = t108 == t108;
        const uint8_t t111 = !t110;
        const uint8_t t112 = t109 | t111;
        const float t113 = t112 ? t108 : t107;
        total = t113;
    }
    synchronise();
    if (t22) {
        if (t1) {
            const int i4 = j1;
            __global float *p5 = updated + task * 4 + i4;
            p5[0] = total;
        }
    }
    synchronise();
    __global const float *p6 = terms + task * 1024 + thread * 4;
    const float4 q2 = *(__global const float4 *)p6;
    const int j4 = quotient(thread, 64);
    __global float *p7 = updated + task * 4 + j4;
    const float t114 = p7[0];
    const float t115 = q2.x - t114;
    const float t116 = exp(t115);
    const float t117 = q2.y - t114;
    const float t118 = exp(t117);
    const float t119 = q2.z - t114;
    const float t120 = exp(t119);
    const float t121 = q2.w - t114;
    const float t122 = exp(t121);
    __global float *p8 = updated_2 + task * 1024 + thread * 4;
    *(__global float4 *)p8 = (float4)(t116, t118, t120, t122);
    synchronise();
    float sum_0_0 = 0.0f;
    const int j5 = quotient(thread, 16);
    const uint8_t t123 = in_range(j5, 4);
    if (t123) {
        const int i5 = j5;
        const int j6 = modulo(thread, 16);
        __global float *p9 = updated_2 + task * 1024 + i5 * 256 + j6 * 4;
        #pragma unroll 4
        for (int r2 = 0; r2 < 4; r2++) {
            __global float *p10 = p9 + r2 * 64;
            const float4 q3 = *(__global float4 *)p10;
            sum_0_0 += q3.x;
            sum_0_0 += q3.y;
            sum_0_0 += q3.z;
            sum_0_0 += q3.w;
        }
    }
    __local float *p11 = (__local float *)scratch + thread;
    p11[0] = sum_0_0;
    float total_v1 = sum_0_0;
    synchronise();
    const int j7 = modulo(thread, 16);
    const uint8_t t124 = in_range(j7, 1);
    if (t124) {
        __local float *p12 = (__local float *)scratch + j5 * 16;
        const float t125 = p12[0];
        const float t126 = p12[1];
        const float t127 = t125 + t126;
        const float t128 = p12[2];
        const float t129 = t127 + t128;
        const float t130 = p12[3];
        const float t131 = t129 + t130;
        const float t132 = p12[4];
        const float t133 = t131 + t132;
        const float t134 = p12[5];
        const float t135 = t133 + t134;
        const float t136 = p12[6];
        const float t137 = t135 + t136;
        const float t138 = p12[7];
        const float t139 = t137 + t138;
        const float t140 = p12[8];
        const float t141 = t139 + t140;
        const float t142 = p12[9];
        const float t143 = t141 + t142;
        const float t144 = p12[10];
        const float t145 = t143 + t144;
        const float t146 = p12[11];
        const float t147 = t145 + t146;
        const float t148 = p12[12];
        const float t149 = t147 + t148;
        const float t150 = p12[13];
        const float t151 = t149 + t150;
        const float t152 = p12[14];
        const float t153 = t151 + t152;
        const float t154 = p12[15];
        const float t155 = t153 + t154;
        total_v1 = t155;
    }
    synchronise();
    if (t124) {
        if (t123) {
            const int i8 = j5;
            __global float *p13 = updated_3 + task * 4 + i8;
            p13[0] = total_v1;
        }
    }
    synchronise();
    __global float *p14 = updated_2 + task * 1024 + thread * 4;
    const float4 q4 = *(__global float4 *)p14;
    const int j8 = quotient(thread, 64);
    __global float *p15 = updated_3 + task * 4 + j8;
    const float t156 = p15[0];
    const float t157 = q4.x / t156;
    const float t158 = q4.y / t156;
    const float t159 = q4.z / t156;
    const float t160 = q4.w / t156;
    __global float *p16 = out + task * 1024 + thread * 4;
    *(__global float4 *)p16 = (float4)(t157, t158, t159, t160);
}
