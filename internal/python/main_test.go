package python_test

import (
	"testing"

	"github.com/latte/latte/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainUnoptimised(m) }
