// Package templates embeds the C sources that lattec compiles: kernel
// templates with $holes, and the thread pool. Each family has a sub-folder.
package templates

import "embed"

// FS holds every sub-folder's files, by paths such as "cpu/gemm.c". They are there to be read:
// their names and contents may change in any release.
//
//go:embed */*
var FS embed.FS
