// The two products of a stream. A tile has a line for each row or key, cut into chunks of 128 bytes. All lines' first
// chunks lie together, as cores.c has a tile along the depth; then come their second chunks. A slice is 32 bytes of a line.
//
// Of a warp's 16 rows, a thread's n'th result is in row lane/4 + n/2%2*8 and in column n/4*8 + lane%4*2 + n%2.
static inline const char *chunk_of(const char *tile, int lines, int chunk) { return tile + chunk * lines * 128; }

static inline void score_by_warps(int bf16, float *scores, const char *rows, int panel, const char *keys, int block, int slices, int thread) {
#pragma unroll
    for (int n = 0; n < block / 2; n++) scores[n] = 0;
#pragma unroll
    for (int slice = 0; slice < slices; slice++) {
        uint32_t a[4], b[4];
        load_fragment(bf16, a, chunk_of(rows, panel, slice / 4), 0, thread / 32 * 16, slice % 4, thread % 32);
#pragma unroll
        for (int j = 0; j < block / 16; j++) {
            load_fragment(bf16, b, chunk_of(keys, block, slice / 4), 0, j * 16, slice % 4, thread % 32);
            mma(bf16, scores + j * 8, a, b[0], b[2]);
            mma(bf16, scores + j * 8 + 4, a, b[1], b[3]);
        }
    }
}

// In bf16 a word of weights is two neighbouring results of the first product. In TF32 mma wants a thread's
// terms four apart, and gets neighbours: the order of a sum's terms is free, as long as the values have the same.
static inline void mix_by_warps(int bf16, float *sums, const uint32_t *weights, const char *values, int block, int slices, int thread) {
    const int lane = thread % 32;
#pragma unroll
    for (int part = 0; part < block / (bf16 ? 16 : 8); part++) {
        const uint32_t *w = weights + part * 4;
#pragma unroll
        for (int slice = 0; slice < slices; slice++) {
            const char *chunk = chunk_of(values, block, slice / 4);
            if (bf16) {
                const uint32_t from = shared_address(chunk) + (part * 16 + lane % 16) * 128 + swizzle(lane % 8, slice % 4 * 32 + lane / 16 * 16);
                uint32_t b[4];
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(from) : "memory");
                mma(1, sums + slice * 8, w, b[0], b[1]);
                mma(1, sums + slice * 8 + 4, w, b[2], b[3]);
            } else {
                const uint32_t a[4] = {w[0], w[2], w[1], w[3]}, key = lane % 4 * 2, byte = slice % 4 * 32 + lane / 4 * 4;
                const char *line = chunk + (part * 8 + key) * 128;
                mma(0, sums + slice * 4, a, *(const uint32_t *)(line + swizzle(key, byte)), *(const uint32_t *)(line + 128 + swizzle(key + 1, byte)));
            }
        }
    }
}

// The compiler does not know when wgmma reads and writes its registers. These keep other uses of them on their own side.
static inline void pin(float *sums, int count) {
#pragma unroll
    for (int n = 0; n < count; n++) asm volatile("" : "+f"(sums[n]) : : "memory");
}

static inline void pin_words(uint32_t *words, int count) {
#pragma unroll
    for (int n = 0; n < count; n++) asm volatile("" : "+r"(words[n]) : : "memory");
}

static inline void begin_products(void) { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }
static inline void commit_products(void) { asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory"); }
static inline void await_products(void) { asm volatile("wgmma.wait_group.sync.aligned 0;" : : : "memory"); }

// keep is 0 for the first slice of a sum.
#define SCORE(n, types, keep, flags) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" NAMES_##n "}, %0, %1, " #keep ", 1, 1" flags ";" : "+l"(a), "+l"(b), SUMS_##n(scores))
#define SCORE_SLICE(n) \
    if (bf16 && slice == 0) SCORE(n, "k16.f32.bf16.bf16", 0, ", 0, 0"); \
    if (bf16 && slice > 0) SCORE(n, "k16.f32.bf16.bf16", 1, ", 0, 0"); \
    if (!bf16 && slice == 0) SCORE(n, "k8.f32.tf32.tf32", 0, ""); \
    if (!bf16 && slice > 0) SCORE(n, "k8.f32.tf32.tf32", 1, "")

static inline void score_by_warp_groups(int bf16, float *scores, const char *rows, int panel, const char *keys, int block, int slices, int thread) {
#pragma unroll
    for (int slice = 0; slice < slices; slice++) {
        uint64_t a = describe_slice(chunk_of(rows, panel, slice / 4) + thread / 128 * 64 * 128, 0, slice % 4);
        uint64_t b = describe_slice(chunk_of(keys, block, slice / 4), 0, slice % 4);
        if (block == 32) {
            SCORE_SLICE(32);
        } else if (block == 64) {
            SCORE_SLICE(64);
        } else {
            SCORE_SLICE(128);
        }
    }
}

#define MIX(s, w, b, unused) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" NAMES_64 "}, {%34, %35, %36, %37}, %0, 1, 1, 1, 1;" \
                 : "+l"(b), "+l"(unused), SUMS_64(s) : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]))

// This is only for bf16, which wgmma can transpose. It takes whole chunks of columns.
static inline void mix_by_warp_groups(float *sums, const uint32_t *weights, const char *values, int block, int chunks) {
#pragma unroll
    for (int part = 0; part < block / 16; part++) {
#pragma unroll
        for (int chunk = 0; chunk < chunks; chunk++) {
            const uint32_t *w = weights + part * 4;
            uint64_t b = describe_slice(chunk_of(values, block, chunk), 1, part), unused = 0;
            MIX(sums + chunk * 32, w, b, unused);
        }
    }
}

static inline void rescale(float *sums, int count, float upper, float lower) {
#pragma unroll
    for (int n = 0; n < count; n++) sums[n] *= n / 2 % 2 ? lower : upper;
}

// Neighbouring threads trade pairs, so that each has a quad of every 16 columns: the even one of the first 8, the odd one of the rest.
// The quad of the upper row is then at 0, 1, 4 and 5.
static inline void gather_quads(float *sums, int count, int thread) {
#pragma unroll
    for (int n = 0; n < count / 2; n++) {
        float *pair = sums + n / 4 * 8 + n % 4;
        const float other = __shfl_xor_sync(0xffffffff, thread % 2 ? pair[0] : pair[4], 1);
        pair[0] = thread % 2 ? other : pair[0];
        pair[4] = thread % 2 ? pair[4] : other;
    }
}

// Each of these is one instruction. The first lets NaN through, and the second is good to 2 bits of the last.
static inline float larger(float a, float b) {
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

static inline float power_of_two(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}
