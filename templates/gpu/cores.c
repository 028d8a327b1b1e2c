// A tile of an operand in shared memory lies one of three ways. Along the depth, each line is 128
// bytes, whose 16-byte pieces are permuted so that eight lines never meet in a bank. Across it, for
// mma.sync, each term is a padded row that has an element for every line. Across it for wgmma,
// which transposes only bf16, it is as along the depth, with each square of 64 lines transposed.
static inline uint32_t swizzle(uint32_t line_of_eight, uint32_t byte) { return byte ^ (line_of_eight * 16); }

static inline uint32_t shared_address(const void *p) { return (uint32_t)__cvta_generic_to_shared(p); }

// These round to nearest. The tensor cores would cut the bits off.
static inline float to_tf32(float x) {
    uint32_t bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return x == x ? __uint_as_float(bits) : x;
}

static inline uint32_t tf32_word(float x) { return __float_as_uint(to_tf32(x)); }

// One instruction converts both. The first gets the low half.
static inline uint32_t bf16_word(float first, float second) {
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return bits;
}

// The largest floats, which masks are made of, would round to infinity.
static inline float keep_finite(float x) { return fabsf(x) > 0x1.fep127f ? x * 0x1.fep-1f : x; }

static inline uint16_t to_bf16(float x) { return bf16_word(keep_finite(x), 0.0f); }

static inline float from_bf16(uint16_t bits) { return __uint_as_float((uint32_t)bits << 16); }

static inline uint2 to_bf16_quad(float4 q) {
    return make_uint2(bf16_word(keep_finite(q.x), keep_finite(q.y)), bf16_word(keep_finite(q.z), keep_finite(q.w)));
}

static inline float4 from_bf16_quad(uint2 q) {
    return make_float4(__uint_as_float(q.x << 16), __uint_as_float(q.x & 0xffff0000), __uint_as_float(q.y << 16), __uint_as_float(q.y & 0xffff0000));
}

static inline float4 to_tf32_quad(float4 q) { return make_float4(to_tf32(q.x), to_tf32(q.y), to_tf32(q.z), to_tf32(q.w)); }

// These start a copy into shared memory, of zeros if it is not inside.
static inline void copy_quad(uint32_t to, const void *from, int inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(to), "l"(from), "r"(inside ? 16 : 0));
}

static inline void copy_word(uint32_t to, const void *from, int inside) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" : : "r"(to), "l"(from), "r"(inside ? 4 : 0));
}

static inline void commit_copies(void) { asm volatile("cp.async.commit_group;" : : : "memory"); }

// Loads a warp's fragment of 16 lines by 32 bytes of depth. pitch is 0 for a tile that lies along the depth.
static inline void load_fragment(int bf16, uint32_t *f, const char *tile, int pitch, int line, int slice, int lane) {
    if (pitch == 0) {
        const uint32_t from = shared_address(tile) + (line + lane % 16) * 128 + swizzle(lane % 8, slice * 32 + lane / 16 * 16);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(from) : "memory");
    } else if (bf16) {
        const uint32_t from = shared_address(tile) + 2 * ((slice * 16 + lane / 16 * 8 + lane % 8) * pitch + line + lane / 8 % 2 * 8);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(from) : "memory");
    } else {
        const uint32_t *from = (const uint32_t *)tile + (slice * 8 + lane % 4) * pitch + line + lane / 4;
        f[0] = from[0];
        f[1] = from[8];
        f[2] = from[4 * pitch];
        f[3] = from[4 * pitch + 8];
    }
}

static inline void mma(int bf16, float *sums, const uint32_t *a, uint32_t b0, uint32_t b1) {
    if (bf16) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    } else {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    }
}

// Tells wgmma of a quarter of a tile's depth. The fields count 16 bytes: its address, the size
// of a square, and that of eight rows. The last says that the rows are permuted.
static inline uint64_t describe_slice(const char *tile, int across, int slice) {
    const uint64_t fields = (uint64_t)(across ? 512 : 1) << 16 | (uint64_t)64 << 32 | (uint64_t)1 << 62;
    return ((shared_address(tile) & 0x3ffff) >> 4 | fields) + slice * (across ? 128 : 2);
}

static inline void synchronise_cluster(void) {
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" : : : "memory");
}

// Returns the same place in the shared memory of another group of the cluster.
static inline float *peer(float *own, int rank) {
    float *other;
    asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(own), "r"(rank));
    return other;
}

// These are for values that are bf16 before or after. They are right to about one part in 2,000, and bf16 to one in 512.
static inline float rough_tanh(float x) {
    float y;
    asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

// The polynomial is a least-squares fit of atanh(erf(x)), with the true slope at 0. It adds an error of 6e-5 at most.
static inline float rough_erf(float x) {
    const float square = fminf(x * x, 16.0f);
    return rough_tanh(x * (1.12837917f + square * (0.10366465f - square * 0.00165745f)));
}
