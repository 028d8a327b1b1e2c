package ensemble

import (
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/ir"
)

// Layer computes one value from others.
type Layer interface {
	// Build adds the layer's stages to s and returns its value. Each tensor has
	// the batch as axis 0, unless it is a scalar such as a loss. Build is called
	// for each compilation, perhaps from several goroutines, so it must not
	// change the layer. A panic in it is reported as an error of the layer.
	Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error)
}

// LayerFunc makes a Layer of a function.
type LayerFunc func(s *Scope, in []*ir.Tensor) (*ir.Tensor, error)

// Build calls f.
func (f LayerFunc) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) { return f(s, in) }

// Register makes the type of example, a struct or a pointer to one, a layer
// type of net.yaml. A layer's options are decoded into a zero struct, by the
// yaml tags of its exported fields or else by their names in lower case. An
// option tag may add rules, which hold in Go too:
//
//	Size int    `yaml:"size" option:"required,min=1,max=64"`
//	Mode string `yaml:"mode" option:"oneof=fast|exact"`
//
// Register panics if the name or the type is registered already.
func Register(name string, example Layer) {
	if err := frontend.LayerTypes.Add(name, example); err != nil {
		panic("ensemble: layer " + err.Error())
	}
}
