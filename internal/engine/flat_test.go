package engine

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

func TestFlatLayout(t *testing.T) {
	flat, err := NewFlat("test", []*ir.Tensor{ir.NewTensor(ir.Param, "b", ir.F32, 17), ir.NewTensor(ir.Param, "a", ir.F64, 8), ir.NewTensor(ir.Param, "c", ir.F32)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = flat.Free() }()
	at := func(name string) uintptr { return uintptr(unsafe.Pointer(&flat.Arrays[name].Data[0])) }
	if got := []uintptr{at("b") % plan.Align, at("a") - at("b"), at("c") - at("b")}; !slices.Equal(got, []uintptr{0, 128, 192}) {
		t.Errorf("the offsets are %v", got)
	}
}
