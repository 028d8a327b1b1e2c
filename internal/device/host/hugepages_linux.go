package host

import "golang.org/x/sys/unix"

// preferHugePages spares TLB misses. It is only advice, which a kernel may refuse.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }

// AvoidHugePages is the opposite advice, for memory of which only scattered parts will be touched.
func AvoidHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) }
