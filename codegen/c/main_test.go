package c_test

import (
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

// An optimiser shows up C that breaks the language's rules, but it takes half of these tests' time.
func TestMain(m *testing.M) {
	if testenv.IsThorough() {
		testenv.Main(m)
	} else {
		testenv.MainUnoptimised(m)
	}
}
