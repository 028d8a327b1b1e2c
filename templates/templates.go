// Package templates embeds the C sources that lattec compiles: kernel
// templates with $holes, and the thread pool. Each family has a sub-folder.
package templates

import "embed"

// FS holds every sub-folder's files, by paths such as "cpu/gemm.c".
//
//go:embed */*
var FS embed.FS

// Pool is the source of the plan interpreter and its thread pool, in plain C.
//
//go:embed pool/pool.c
var Pool string

// MPI is the source of the shim that gives every MPI library one binary interface.
//
//go:embed mpi/shim.c
var MPI string
