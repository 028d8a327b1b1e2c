// wgmma names each of a thread's sums. The number in these macros is the columns of the tile.
#define NAMES_32 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define NAMES_64 NAMES_32 ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define NAMES_128 NAMES_64 \
    ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49" \
    ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define NAMES_256 NAMES_128 \
    ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81" \
    ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97" \
    ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113" \
    ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"
#define SUMS_8(s) "+f"((s)[0]), "+f"((s)[1]), "+f"((s)[2]), "+f"((s)[3])
#define SUMS_32(s) SUMS_8(s), SUMS_8(s + 4), SUMS_8(s + 8), SUMS_8(s + 12)
#define SUMS_64(s) SUMS_32(s), SUMS_32(s + 16)
#define SUMS_128(s) SUMS_64(s), SUMS_64(s + 32)
#define SUMS_256(s) SUMS_128(s), SUMS_128(s + 64)
#define WGMMA(n, types, flags, s, a, b) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" NAMES_##n "}, %0, %1, 1, 1, 1" flags ";" : "+l"(a), "+l"(b), SUMS_##n(s))
#define WGMMA_TF32(n, s, a, b) WGMMA(n, "k8.f32.tf32.tf32", "", s, a, b)
#define WGMMA_BF16(n, transpose_a, transpose_b, s, a, b) WGMMA(n, "k16.f32.bf16.bf16", ", " #transpose_a ", " #transpose_b, s, a, b)
