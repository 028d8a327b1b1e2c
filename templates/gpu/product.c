// One tile of a sum of products on tensor cores. The operands stream through a ring of slots
// in shared memory, whose copies run ahead. The sums end up there too, in rows.
void product(void) {
    const int lane = thread % 32, warp = thread / 32;
    const int warp_row = warp / $warps_across * $warp_rows, warp_column = warp % $warps_across * $warp_columns;
    float sums[$warp_rows * $warp_columns / 32] = {0};
    if ($has_constant) {
        // Constant weights are on their way while the launch before this one still runs.
#pragma unroll 1
        for (long first = 0; first < smaller($ahead, $slabs); first++) {
            $copy_constant;
        }
    }
    $await;
#pragma unroll 1
    for (long early = 0; early < $ahead; early++) {
        if (early < $slabs) {
            $copy_early;
        }
        commit_copies();
    }
#pragma unroll 1
    for (long slab = 0; slab < $slabs; slab++) {
        const char *left = scratch + slab % $slots * $slot_bytes, *right = left + $left_bytes;
        asm volatile("cp.async.wait_group %0;" : : "n"($ahead - 1) : "memory");
        if ($warp_groups) {
            asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
        }
        synchronise();
        if ($warp_groups) {
            $multiply;
        }
        const long next = slab + $ahead;
        if (next < $slabs) {
            $copy_next;
        }
        commit_copies();
        if ($warp_groups) {
            // With a slot to spare, this slab's products may go on into the next round.
            asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"($slots - $ahead - 1) : "memory");
        } else {
            $multiply;
        }
    }
    if ($warp_groups) {
        asm volatile("wgmma.wait_group.sync.aligned 0;" : : : "memory");
#pragma unroll
        for (int n = 0; n < $warp_columns / 2; n++) asm volatile("" : "+f"(sums[n]) : : "memory");
    }
    synchronise();
#pragma unroll
    for (int n = 0; n < $warp_rows * $warp_columns / 64; n++) {
        const int row = warp_row + n / ($warp_columns / 4) * 16 + n % 2 * 8 + lane / 4;
        const int column = warp_column + n % ($warp_columns / 4) / 2 * 8 + lane % 4 * 2;
        *(float2 *)((float *)scratch + row * $pitch + column) = make_float2(sums[2 * n], sums[2 * n + 1]);
    }
}

// Each warp multiplies fragments that it holds in registers.
void multiply_by_warps(void) {
#pragma unroll
    for (int slice = 0; slice < 4; slice++) {
        uint32_t a[$warp_rows / 16][4], b[4];
#pragma unroll
        for (int i = 0; i < $warp_rows / 16; i++) load_fragment($bf16, a[i], left, $left_pitch, warp_row + i * 16, slice, lane);
#pragma unroll
        for (int j = 0; j < $warp_columns / 16; j++) {
            load_fragment($bf16, b, right, $right_pitch, warp_column + j * 16, slice, lane);
#pragma unroll
            for (int i = 0; i < $warp_rows / 16; i++) {
                mma($bf16, sums + i * ($warp_columns / 2) + j * 8, a[i], b[0], b[2]);
                mma($bf16, sums + i * ($warp_columns / 2) + j * 8 + 4, a[i], b[1], b[3]);
            }
        }
    }
}

// Four warps together start on 64 rows, straight from shared memory.
void multiply_by_warp_groups(void) {
    asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
#pragma unroll
    for (int slice = 0; slice < 4; slice++) {
        uint64_t a = describe_slice(left + warp / 4 * 64 * 128, $left_across, slice), b = describe_slice(right, $right_across, slice);
        if ($bf16) {
            WGMMA_BF16($warp_columns, $left_across, $right_across, sums, a, b);
        } else {
            WGMMA_TF32($warp_columns, sums, a, b);
        }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}
