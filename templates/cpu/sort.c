void sort(void) {
    int64_t *order = (int64_t *)scratch, *merged = order + $length;
    $element *keys = ($element *)(merged + $length);
    for (long k = 0; k < $length; k++) {
        $fill_key;
        order[k] = k;
    }
    // A merge sort, which keeps equal keys in order. NaN counts as the largest.
    for (long run = 1; run < $length; run *= 2) {
        for (long start = 0; start < $length; start += 2 * run) {
            const long middle = smaller(start + run, $length), end = smaller(middle + run, $length);
            for (long i = start, j = middle, k = start; k < end; k++) {
                int overtakes = i == middle;
                if (i < middle && j < end) {
                    const $element low = keys[order[$falling ? i : j]], high = keys[order[$falling ? j : i]];
                    overtakes = low < high || ($has_nan && __builtin_isnan(high) && !__builtin_isnan(low));
                }
                merged[k] = overtakes ? order[j++] : order[i++];
            }
        }
        int64_t *const sorted = merged;
        merged = order;
        order = sorted;
    }
    for (long k = 0; k < $length; k++) {
        $store_position;
    }
}
