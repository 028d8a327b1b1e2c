// Enough of CUDA, and of an Ampere card's instructions, to run a generated kernel on an x86-64 processor.
// A group's threads are coroutines that take turns at each barrier. Groups run one after another.
#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__
#define __align__(n)
#define __launch_bounds__(...)
#define FAST __attribute__((optimize("O2")))

extern "C" {
#define REAL(name) float name##f(float); double name(double);
REAL(fabs) REAL(floor) REAL(ceil) REAL(rint) REAL(sqrt) REAL(exp) REAL(exp2) REAL(expm1) REAL(log) REAL(log1p) REAL(tanh) REAL(erf)
REAL(sin) REAL(cos) REAL(tan) REAL(asin) REAL(acos) REAL(atan) REAL(sinh) REAL(cosh) REAL(asinh) REAL(acosh) REAL(atanh)
float fmodf(float, float), powf(float, float), fminf(float, float), fmaf(float, float, float);
double fmod(double, double), pow(double, double);
void emulated_switch(void **from, void *to);
}

asm(".text\n"
    ".local emulated_switch\n"
    "emulated_switch: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");

alignas(1024) __attribute__((visibility("hidden"))) char scratch[1 << 18];
static struct { int x; } blockIdx, threadIdx;

namespace emulated {
typedef unsigned word;
enum Fault { none, deadlock, misaligned, beyond_shared };
struct Barrier { int waiting, passed; };

static Fault fault;
static int threads, progress;
static long shared_bytes;
static const long *arguments;
static void *scheduler, *contexts[1024];
static Barrier group, warps[32];
static word posted[2][1024][6], turns[1024];

static void yield() { emulated_switch(&contexts[threadIdx.x], scheduler); }

FAST static void meet(Barrier &b, int count) {
    const int passed = b.passed;
    if (progress++, ++b.waiting == count) b.waiting = 0, b.passed++;
    while (b.passed == passed) yield();
}

// Returns the words that each lane of the warp has given.
FAST static word (*exchange(const void *own, int bytes))[6] {
    const int first = threadIdx.x / 32 * 32, turn = turns[threadIdx.x]++ % 2;
    __builtin_memcpy(posted[turn][threadIdx.x], own, bytes);
    meet(warps[first / 32], threads - first < 32 ? threads - first : 32);
    return &posted[turn][first];
}

static void copy(word to, const void *from, int bytes, int given) {
    if (to % bytes || given && (long)from % bytes) fault = misaligned;
    if (to + bytes > shared_bytes) fault = beyond_shared;
    for (int n = 0; n < bytes && !fault; n++) scratch[to + n] = n < given ? ((const char *)from)[n] : 0;
}

FAST static void load_matrices(bool transposed, word from, word *a, word *b, word *c, word *d) {
    const auto rows = exchange(&from, 4);
    const int lane = threadIdx.x % 32;
    word *const results[] = {a, b, c, d};
    for (int m = 0; m < 4; m++) {
        auto element = [&](int i, int j) { return (word)((unsigned short *)(scratch + rows[8 * m + (transposed ? j : i)][0]))[transposed ? i : j]; };
        *results[m] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
}

// own has the lane's four words of the left factor, and its two of the right.
FAST static void multiply(bool bf16, const word (&own)[6], float *a, float *b, float *c, float *d) {
    const auto lanes = exchange(own, sizeof own);
    const int lane = threadIdx.x % 32;
    const word mask = bf16 ? 0xffff0000 : 0xffffe000;
    float *const sums[] = {a, b, c, d};
    for (int n = 0; n < 4; n++) {
        for (int k = 0; k < 8; k++) {
            const word x = lanes[lane / 4 * 4 + k % 4][n / 2 + k / 4 * 2], y = lanes[(lane % 4 * 2 + n % 2) * 4 + k % 4][4 + k / 4];
            *sums[n] += __builtin_bit_cast(float, x & mask) * __builtin_bit_cast(float, y & mask);
            if (bf16) *sums[n] += __builtin_bit_cast(float, x << 16) * __builtin_bit_cast(float, y << 16);
        }
    }
}

static word to_bf16(float x) {
    const word bits = __builtin_bit_cast(word, x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Braces have the arguments taken from left to right.
template <class... A> static void call(void (*kernel)(A...)) {
    struct Call { Call(void (*f)(A...), A... a) { f(a...); } };
    const long *next = arguments;
    Call{kernel, (A)*next++...};
}

static void run_thread();

static void start() {
    run_thread();
    void *ended;
    contexts[threadIdx.x] = 0, progress++;
    emulated_switch(&ended, scheduler);
}
} // namespace emulated

struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(8) uint2 { unsigned x, y; };
#define make_float4(...) [](float x, float y, float z, float w) { return float4{x, y, z, w}; }(__VA_ARGS__)
#define make_int4(...) [](int x, int y, int z, int w) { return int4{x, y, z, w}; }(__VA_ARGS__)
#define make_float2(...) float2{__VA_ARGS__}
#define make_uint2(...) uint2{__VA_ARGS__}
#define __int_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __uint_as_float __int_as_float
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __cvta_generic_to_shared(p) ((const char *)(p) - scratch)
#define __expf expf
#define __fdividef(a, b) ((a) / (b))
#define __syncthreads() emulated::meet(emulated::group, emulated::threads)

// The compiler calls this where a pointer is not aligned for its type.
extern "C" __attribute__((visibility("hidden"))) void __ubsan_handle_type_mismatch_v1(void *, void *) { emulated::fault = emulated::misaligned; }

template <class T> static T __shfl_xor_sync(unsigned, T x, int distance) {
    __builtin_memcpy(&x, emulated::exchange(&x, sizeof x)[threadIdx.x % 32 ^ distance], sizeof x);
    return x;
}

static int __reduce_max_sync(unsigned, int x) {
    const auto lanes = emulated::exchange(&x, sizeof x);
    for (int n = 0; n < 32; n++) x = (int)lanes[n][0] > x ? lanes[n][0] : x;
    return x;
}

static int __reduce_min_sync(unsigned mask, int x) { return ~__reduce_max_sync(mask, ~x); }

// Each asm statement has become a call, named for its instruction, of its operands.
#define ptx_(...)
#define __ldcs(from) (*(from))
#define ptx_griddepcontrol_wait()
#define ptx_griddepcontrol_launch_dependents()
#define ptx_prefetch_global_L2(from) (void)*(const volatile char *)(from)
#define ptx_cp_async_commit_group()
#define ptx_cp_async_wait_group(...)
#define ptx_cp_async_cg_shared_global(to, from, given) emulated::copy(to, from, 16, given)
#define ptx_cp_async_ca_shared_global(to, from, given) emulated::copy(to, from, 4, given)
#define ptx_cvt_rna_tf32_f32(y, x) y = __float_as_uint(x) + 0x1000 & 0xffffe000
#define ptx_cvt_rn_bf16x2_f32(y, high, low) y = emulated::to_bf16(high) << 16 | emulated::to_bf16(low)
#define ptx_dp4a_u32_s32(sum, a, b) for (int s = 0; s < 32; s += 8) sum += (unsigned char)(a >> s) * (signed char)(b >> s)
#define ptx_tanh_approx_f32(y, x) y = tanhf(x)
#define ptx_ex2_approx_ftz_f32(y, x) y = exp2f(x)
#define ptx_max_NaN_f32(y, a, b) y = a != a || a > b ? a : b
#define ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16(a, b, c, d, from) emulated::load_matrices(false, from, &a, &b, &c, &d)
#define ptx_ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16(a, b, c, d, from) emulated::load_matrices(true, from, &a, &b, &c, &d)
#define ptx_mma_sync_aligned_m16n8k8_row_col_f32_tf32_tf32_f32(a, b, c, d, ...) emulated::multiply(false, {__VA_ARGS__}, &a, &b, &c, &d)
#define ptx_mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(a, b, c, d, ...) emulated::multiply(true, {__VA_ARGS__}, &a, &b, &c, &d)

// stacks has room for so many bytes for each thread. It returns a Fault.
extern "C" FAST long launch(long groups, long group_threads, long shared, const long *values, char *stacks, long stack_bytes) {
    using namespace emulated;
    threads = group_threads, shared_bytes = shared, arguments = values, fault = none;
    for (blockIdx.x = 0; blockIdx.x < groups && !fault; blockIdx.x++) {
        __builtin_memset(scratch, 0xff, shared);
        __builtin_memset(warps, 0, sizeof warps);
        group = {};
        for (int n = 0; n < threads; n++) {
            void **top = (void **)(stacks + (n + 1) * stack_bytes);
            top[-2] = (void *)start, contexts[n] = top - 8, turns[n] = 0;
        }
        for (int running = threads; running > 0 && !fault;) {
            running = progress = 0;
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
                if (contexts[threadIdx.x]) emulated_switch(&scheduler, contexts[threadIdx.x]);
                running += contexts[threadIdx.x] != 0;
            }
            if (!progress) fault = deadlock;
        }
    }
    return fault;
}
