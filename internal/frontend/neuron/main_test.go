package neuron_test

import (
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestMain(m *testing.M) { testenv.MainUnoptimised(m) }
