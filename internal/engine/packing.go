package engine

import (
	"errors"
	"slices"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
)

// This file sets up a plan with its weights. It brings each weight that only the setup reads into memory
// just before it is packed, and lets it go just after. So the plain and the packed weights are never both whole in memory.

// stepwise is an executable that reports each step of its setup before it takes it.
type stepwise interface {
	SetupInSteps(params map[string][]byte, before func(plan.Range) error) error
}

// packer is the state of one SetUp.
type packer struct {
	store   *weightStore
	release func()
	params  []*passing
}

// passing is a parameter that only the setup reads.
type passing struct {
	*frontend.Param
	reads plan.Range
	// copied takes values that must be drawn, converted or aligned. It is nil for those that are read in place.
	copied *host.Memory
}

// releaseBytes is the size from which a weight is worth the system calls of letting it go.
const releaseBytes = 1 << 18

// setUpPlan binds the store's weights to a plan that changes none of them.
// It calls release whenever the pages of mapped weights may leave memory.
func setUpPlan(p *plan.Plan, executable plan.Executable, params []*frontend.Param, store *weightStore, release func()) (err error) {
	defer release()
	pack := &packer{store: store, release: release}
	defer func() { err = errors.Join(err, pack.before(p.Step())) }()
	memory, reads := map[string][]byte{}, paramReads(p)
	for _, param := range params {
		name := param.Tensor.Name()
		if r, bound := reads[name]; bound {
			if memory[name], err = pack.memory(param, r, r.End <= p.Setup); err != nil {
				return err
			}
		}
	}
	if s, can := executable.(stepwise); can {
		return s.SetupInSteps(memory, pack.before)
	}
	if err := pack.before(plan.Range{End: p.Setup}); err != nil {
		return err
	}
	return executable.Setup(memory)
}

// paramReads returns, for each Param buffer, the launches from the first that reads it to the last.
func paramReads(p *plan.Plan) map[string]plan.Range {
	spans, reads := make([]plan.Range, len(p.Buffers)), map[string]plan.Range{}
	for i, launch := range p.Launches {
		for _, arg := range launch.Args {
			if spans[arg].End == 0 {
				spans[arg].First = i
			}
			spans[arg].End = i + 1
		}
	}
	for index, buffer := range p.Buffers {
		if buffer.Space == plan.Param {
			reads[buffer.Name] = spans[index]
		}
	}
	return reads
}

// memory returns where kernels will find a parameter.
func (pk *packer) memory(param *frontend.Param, reads plan.Range, setupOnly bool) (_ []byte, err error) {
	store, t := pk.store, param.Tensor
	p, bytes := &passing{Param: param, reads: reads}, int64(t.Len())*int64(t.DType().Size())
	if setupOnly = setupOnly && reads.End > 0 && bytes >= releaseBytes; setupOnly {
		pk.params = append(pk.params, p)
	}
	if !setupOnly || store.InPlace(param) {
		kept, err := store.Keep(param)
		return kept.Data, err
	}
	if p.copied, err = host.Allocate(t.Name(), bytes); err != nil {
		return nil, err
	}
	return p.copied.Bytes, nil
}

// before frees what the launches before next were the last to read, and fills what those in it are the first to.
func (pk *packer) before(next plan.Range) (err error) {
	spent := false
	pk.params = slices.DeleteFunc(pk.params, func(p *passing) bool {
		done := p.reads.End <= next.First
		if done {
			spent, err = true, errors.Join(err, p.copied.Free())
		}
		return done
	})
	if spent {
		pk.release()
	}
	for _, p := range pk.params {
		if err == nil && p.copied != nil && next.First <= p.reads.First && p.reads.First < next.End {
			values, failure := pk.store.Read(p.Param)
			if err = failure; err == nil {
				copy(p.copied.Bytes, values.Data)
			}
		}
	}
	return err
}
