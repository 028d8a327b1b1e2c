package c_test

import (
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
