// One task of a stream: a panel of rows, across the lanes, against the keys that any of them needs.
void task(void) {
    long key_first = $keys, key_end = 0;
    for (long row = 0; row < $rows; row++) {
        $find_keys;
    }
    $pack_rows;
    $start;
    for (long outer = 0; outer < $outers; outer++) {
        for (long key = key_first; key < key_end; key += $block) {
            const long block_end = smaller(key + $block, key_end);
            // This block's scores stay in L1.
            $score;
            // The maximum may grow, and then the sums so far shrink.
            $raise_peak;
            $weigh;
            $mix;
            $cross;
        }
    }
    $finish;
}

void find_keys(void) {
    if ($first < $end) {
        key_first = smaller(key_first, $first);
        key_end = key_end < $end ? $end : key_end;
    }
}
