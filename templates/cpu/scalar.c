#include <stdint.h>

static inline long smaller(long a, long b) { return a < b ? a : b; }

static inline int in_range(long i, long limit) { return (unsigned long)i < (unsigned long)limit; }

// For a dividend that is never negative, which spares the rounding.
static inline long quotient(long a, long n) { return (long)((unsigned long)a / (unsigned long)n); }
static inline long modulo(long a, long n) { return (long)((unsigned long)a % (unsigned long)n); }

static inline long floor_div(long a, long n) { return (a < 0 ? a - n + 1 : a) / n; }
static inline long floor_mod(long a, long n) { return a - floor_div(a, n) * n; }

// These two never trap.
static inline int64_t int_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b; }
static inline int64_t int_rem(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

// These are c ? a : b with no branch.
static inline float pick_f32(int c, float a, float b) {
    const float both[] = {b, a};
    return both[c != 0];
}

static inline double pick_f64(int c, double a, double b) {
    const double both[] = {b, a};
    return both[c != 0];
}

static inline uint64_t random_key(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}
