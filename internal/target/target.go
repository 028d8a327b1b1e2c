// Package target describes the CPUs that kernels are generated for.
package target

// CPU holds what the schedules and the C compiler need to know of a processor.
type CPU struct {
	Name        string   // "avx512", "avx2", "neon" or "portable"
	VectorBytes int      // the width of a vector register
	Registers   int      // how many vector registers there are
	L1, L2, L3  int      // bytes of data cache; L1 and L2 are one core's
	Flags       []string // make the C compiler use this instruction set
}
