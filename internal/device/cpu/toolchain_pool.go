package cpu

import "github.com/latte/latte/templates"

// PoolSource returns the plan interpreter and its thread pool, in plain C.
func PoolSource() string {
	source, err := templates.FS.ReadFile("pool/pool.c")
	if err != nil {
		panic(err) // It is embedded.
	}
	return string(source)
}
