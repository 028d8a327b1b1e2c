// Package templates embeds the sources that lattec compiles or hands out: kernel templates
// with $holes, the thread pool, and the Python of a module for PyTorch. Each family has a sub-folder.
package templates

import "embed"

// FS holds every sub-folder's files, by paths such as "cpu/gemm.c". They are there to be read:
// their names and contents may change in any release.
//
//go:embed */*
var FS embed.FS
