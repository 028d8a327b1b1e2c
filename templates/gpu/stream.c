// One panel of a stream on tensor cores. Each warp has 16 rows. The keys' tiles go through
// a ring of slots in shared memory, whose copies run ahead, and the scores stay in registers.
void stream(void) {
    $copy_rows;
#pragma unroll 1
    for (long early = 0; early < $ahead; early++) {
        if (early < $turns) {
            $copy_early;
        }
        commit_copies();
    }
#pragma unroll 1
    for (long turn = 0; turn < $turns; turn++) {
        const char *slot = scratch + $rows_bytes + modulo(turn, $slots) * $slot_bytes;
        asm volatile("cp.async.wait_group %0;" : : "n"($ahead - 1) : "memory");
        if ($warp_groups) {
            asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
        }
        synchronise();
        $score;
        const long next = turn + $ahead;
        if (next < $turns) {
            $copy_next;
        }
        commit_copies();
        $weigh;
        $mix;
    }
    // A panel that needs no keys has not waited for its rows.
    asm volatile("cp.async.wait_group 0;" : : : "memory");
}
