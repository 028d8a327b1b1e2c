/* Every construct that a template may use. */

#include <stdint.h>
#define TWICE(x) ((x) + (x))

typedef $real real;
typedef real vec __attribute__((vector_size($lanes * sizeof(real)), aligned(4), may_alias));
typedef int32_t mask __attribute__((vector_size($bytes)));
typedef double unused_t;
typedef struct {
    real re, im; // dropped
    long at[$lanes];
} pair;
$helpers;

// Nothing calls this.
static inline unused_t unused(unused_t x) { return x; }

static inline __attribute__((always_inline)) vec choose(mask m, vec a, vec b) {
    return (vec)((m & (mask)a) | (~m & (mask)b));
}

static int lowest(int mask, int last_t) { return mask & -mask & last_t; }

/* The kernel,
 * in two lines. */
void $name(const $real *restrict x, $real y[$rows * $lanes], long n) {
    real tile[$rows * $lanes][2] __attribute__((aligned(64))) = {{0}}, *p = &tile[0][0];
    $real *q = ($real *)y;
    vec $acc = (vec){1, 2}; // a trailing comment
    pair z = {.re = 1.5f, .at = {[1] = 0x10}};

#pragma GCC unroll $rows
    for (long i = 0; i < $rows * $lanes + 0; i++)
        q[i * 1] = ($real)i * ($scale) + x[i + $offset];
    // Goes with its branch.
    if ($rows > 100) {
        $absent;
    }
    if ($rows == 2 || $absent) {
        $body;
    } else {
        $absent;
    }
    if (n < 0) return;
    else if (n == 1 || (n > 2 && n < 9)) n = $rows ? -(-n) : $absent;
    else
#pragma GCC unroll 2
        for (; n > 20; n--, p++) continue;
    switch (n) {
    case $rows:
        n <<= (n + 1) & 3;
        break;
    default:
        goto done;
    }
    do n--; while (n > 0);
    while (!(n & 1)) n += lowest(3, 1);
done:
    __asm__ volatile("" : "+r"(n) : : "memory");
    $acc = choose($acc > 0, $acc, __builtin_convertvector((mask){0}, vec));
    *(vec *)y = $acc + TWICE(z.re) + (&z)->im + sizeof($real) + sizeof n + p[0] + $acc[1] + half(1);
}
