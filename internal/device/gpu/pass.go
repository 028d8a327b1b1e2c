package gpu

import (
	"fmt"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/plan"
)

// pass is a range of launches, recorded for one instance, with the buffers that cross to or from the host.
type pass struct {
	recording       Recording
	inputs, outputs []*port
	updated         []*Buffer
	large           bool // some input is not in a packet
}

type passKey struct {
	launches plan.Range
	timed    bool
	stream   *stream
}

// pass records a range when it is first run.
func (in *instance) pass(key passKey) (*pass, error) {
	if known := in.passes[key]; known != nil {
		return known, nil
	}
	p := in.owner.plan
	if err := executor.CheckRange(p, key.launches); err != nil {
		return nil, err
	}
	if in.owner.ready && key.launches.First < min(p.Setup, key.launches.End) {
		return nil, fmt.Errorf("launch %d is part of the setup, which a device runs only in Setup", key.launches.First)
	}
	recording, err := in.recordRange(key.launches, key.timed)
	if err != nil {
		return nil, err
	}
	made := &pass{recording: recording}
	for i, access := range accesses(p, key.launches) {
		switch space := p.Buffers[i].Space; {
		case space == plan.Input && access != 0:
			made.inputs, made.large = append(made.inputs, in.ports[i]), made.large || in.ports[i].mirror == nil
		case space == plan.Output && access&Write != 0:
			made.outputs = append(made.outputs, in.ports[i])
		case space == plan.Param && access&Write != 0 && in.owner.values[i] != nil:
			made.updated = append(made.updated, in.owner.values[i])
		}
	}
	in.passes[key] = made
	return made, nil
}

func (in *instance) record(calls []Call, timed bool) (Recording, error) {
	e, lanes := in.owner, maxLanes
	if timed || e.device.options.Serial {
		lanes = 1
	}
	order(e.plan, calls, lanes)
	for i := range calls {
		launch := &e.plan.Launches[calls[i].Launch]
		calls[i].Function = e.functions[launch.Kernel].Handle
		for _, arg := range launch.Args {
			address := in.address(arg)
			if address.Base == 0 {
				return nil, fmt.Errorf("launch %d cannot take %q", calls[i].Launch, e.plan.Buffers[arg].Name)
			}
			calls[i].Args = append(calls[i].Args, address)
		}
	}
	return in.queue.Record(calls, timed)
}

func (in *instance) address(buffer int) Address {
	switch in.owner.plan.Buffers[buffer].Space {
	case plan.Input, plan.Output:
		return in.ports[buffer].address
	case plan.Param, plan.Constant:
		return in.owner.values[buffer].memory.Address
	case plan.State:
		return in.stateAddress(buffer)
	case plan.Derived:
		return in.owner.derived.addresses[buffer]
	case plan.Arena:
		return in.arena.addresses[buffer]
	default:
		return in.locals.addresses[buffer]
	}
}

func (p *pass) checkBound() error {
	for _, ports := range [][]*port{p.inputs, p.outputs} {
		for _, port := range ports {
			if !port.bound {
				return fmt.Errorf("no memory is bound to %q", port.Name)
			}
		}
	}
	return nil
}
