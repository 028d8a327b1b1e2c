package c_test

import (
	"testing"

	"github.com/latte/latte/internal/cpu"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/suite"
	"github.com/latte/latte/ir"
)

func host(t *testing.T) judge.Machine {
	t.Helper()
	m, err := judge.CPU(cpu.Options{Threads: 3})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestForms(t *testing.T) { suite.Run(t, host(t), ir.F32, suite.Forms()) }

func TestConvolutions(t *testing.T) { suite.Run(t, host(t), ir.F32, suite.Convolutions()) }

func TestRandomNets(t *testing.T) { suite.Run(t, host(t), ir.F32, suite.Nets(0, 8)) }
