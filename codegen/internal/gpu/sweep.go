package gpu

import (
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// stepsInFlight returns how many steps of a sweep a thread loads at once. Rows are often too
// few to hide the latency of memory, so a thread hides its own, with about as many loads as it has registers to spare.
func stepsInFlight(k *kernel.Kernel) int {
	const spareRegisters, most = 64, 16
	return max(1, min(most, spareRegisters/max(len(k.Reads()), 1), k.MostCopies(), ir.Usual(k.Over[0])))
}
