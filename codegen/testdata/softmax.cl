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
    synchronise();
    __local float *p4 = (__local float *)scratch + j1 * 16;
    const float t22 = p4[0];
    const float t23 = p4[1];
    const uint8_t t24 = t22 < t23;
    const uint8_t t25 = t23 == t23;
    const uint8_t t26 = !t25;
    const uint8_t t27 = t24 | t26;
    const float t28 = t27 ? t23 : t22;
    const float t29 = p4[2];
    const uint8_t t30 = t28 < t29;
    const uint8_t t31 = t29 == t29;
    const uint8_t t32 = !t31;
    const uint8_t t33 = t30 | t32;
    const float t34 = t33 ? t29 : t28;
    const float t35 = p4[3];
    const uint8_t t36 = t34 < t35;
    const uint8_t t37 = t35 == t35;
    const uint8_t t38 = !t37;
    const uint8_t t39 = t36 | t38;
    const float t40 = t39 ? t35 : t34;
    const float t41 = p4[4];
    const uint8_t t42 = t40 < t41;
    const uint8_t t43 = t41 == t41;
    const uint8_t t44 = !t43;
    const uint8_t t45 = t42 | t44;
    const float t46 = t45 ? t41 : t40;
    const float t47 = p4[5];
    const uint8_t t48 = t46 < t47;
    const uint8_t t49 = t47 == t47;
    const uint8_t t50 = !t49;
    const uint8_t t51 = t48 | t50;
    const float t52 = t51 ? t47 : t46;
    const float t53 = p4[6];
    const uint8_t t54 = t52 < t53;
    const uint8_t t55 = t53 == t53;
    const uint8_t t56 = !t55;
    const uint8_t t57 = t54 | t56;
    const float t58 = t57 ? t53 : t52;
    const float t59 = p4[7];
    const uint8_t t60 = t58 < t59;
    const uint8_t t61 = t59 == t59;
    const uint8_t t62 = !t61;
    const uint8_t t63 = t60 | t62;
    const float t64 = t63 ? t59 : t58;
    const float t65 = p4[8];
    const uint8_t t66 = t64 < t65;
    const uint8_t t67 = t65 == t65;
    const uint8_t t68 = !t67;
    const uint8_t t69 = t66 | t68;
    const float t70 = t69 ? t65 : t64;
    const float t71 = p4[9];
    const uint8_t t72 = t70 < t71;
    const uint8_t t73 = t71 == t71;
    const uint8_t t74 = !t73;
    const uint8_t t75 = t72 | t74;
    const float t76 = t75 ? t71 : t70;
    const float t77 = p4[10];
    const uint8_t t78 = t76 < t77;
    const uint8_t t79 = t77 == t77;
    const uint8_t t80 = !t79;
    const uint8_t t81 = t78 | t80;
    const float t82 = t81 ? t77 : t76;
    const float t83 = p4[11];
    const uint8_t t84 = t82 < t83;
    const uint8_t t85 = t83 == t83;
    const uint8_t t86 = !t85;
    const uint8_t t87 = t84 | t86;
    const float t88 = t87 ? t83 : t82;
    const float t89 = p4[12];
    const uint8_t t90 = t88 < t89;
    const uint8_t t91 = t89 == t89;
    const uint8_t t92 = !t91;
    const uint8_t t93 = t90 | t92;
    const float t94 = t93 ? t89 : t88;
    const float t95 = p4[13];
    const uint8_t t96 = t94 < t95;
    const uint8_t t97 = t95 == t95;
    const uint8_t t98 = !t97;
    const uint8_t t99 = t96 | t98;
    const float t100 = t99 ? t95 : t94;
    const float t101 = p4[14];
    const uint8_t t102 = t100 < t101;
    const uint8_t t103 = t101 == t101;
    const uint8_t t104 = !t103;
    const uint8_t t105 = t102 | t104;
    const float t106 = t105 ? t101 : t100;
    const float t107 = p4[15];
    const uint8_t t108 = t106 < t107;
    const uint8_t t109 = t107 == t107;
    const uint8_t t110 = !t109;
    const uint8_t t111 = t108 | t110;
    const float t112 = t111 ? t107 : t106;
    float held = t112;
    synchronise();
    const int j3 = modulo(thread, 16);
    const uint8_t t113 = in_range(j3, 1);
    if (t113) {
        if (t1) {
            const int i3 = j1;
            __global float *p5 = updated + task * 4 + i3;
            p5[0] = held;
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
        const int i4 = j5;
        const int j6 = modulo(thread, 16);
        __global float *p9 = updated_2 + task * 1024 + i4 * 256 + j6 * 4;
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
    synchronise();
    __local float *p12 = (__local float *)scratch + j5 * 16;
    const float t124 = p12[0];
    const float t125 = p12[1];
    const float t126 = t124 + t125;
    const float t127 = p12[2];
    const float t128 = t126 + t127;
    const float t129 = p12[3];
    const float t130 = t128 + t129;
    const float t131 = p12[4];
    const float t132 = t130 + t131;
    const float t133 = p12[5];
    const float t134 = t132 + t133;
    const float t135 = p12[6];
    const float t136 = t134 + t135;
    const float t137 = p12[7];
    const float t138 = t136 + t137;
    const float t139 = p12[8];
    const float t140 = t138 + t139;
    const float t141 = p12[9];
    const float t142 = t140 + t141;
    const float t143 = p12[10];
    const float t144 = t142 + t143;
    const float t145 = p12[11];
    const float t146 = t144 + t145;
    const float t147 = p12[12];
    const float t148 = t146 + t147;
    const float t149 = p12[13];
    const float t150 = t148 + t149;
    const float t151 = p12[14];
    const float t152 = t150 + t151;
    const float t153 = p12[15];
    const float t154 = t152 + t153;
    float held_v1 = t154;
    synchronise();
    const int j7 = modulo(thread, 16);
    const uint8_t t155 = in_range(j7, 1);
    if (t155) {
        if (t123) {
            const int i6 = j5;
            __global float *p13 = updated_3 + task * 4 + i6;
            p13[0] = held_v1;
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
