package host

import "golang.org/x/sys/unix"

// preferHugePages spares TLB misses. It is only advice, which a kernel may refuse.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
