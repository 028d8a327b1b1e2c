// Package host is what every device needs of the machine that lattec runs on: descriptions of
// processors, the limits on threads and memory, the cache of compiled kernels, and calls into
// shared libraries. It needs neither cgo nor a C compiler.
package host
