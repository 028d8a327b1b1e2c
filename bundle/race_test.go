//go:build race

package bundle_test

const racing = true
