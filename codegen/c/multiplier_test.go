package c_test

import (
	"testing"

	"github.com/latte/latte/internal/judge"
)

func TestQuantisedProducts(t *testing.T) { judge.RunQuantised(t, ownMachine(t)) }
