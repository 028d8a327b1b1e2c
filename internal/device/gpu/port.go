package gpu

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/latte/latte/internal/plan"
)

const (
	// smallPort is the size up to which a copy's cost is nearly all latency.
	smallPort = 4 << 10
	// piece is how much of an input is staged before its transfer starts, and share is one core's part of that.
	piece, share = 8 << 20, 1 << 20
	// largestStaged keeps huge inputs from locking as many pages.
	largestStaged = 256 << 20
)

// port is an Input or Output buffer of an instance.
type port struct {
	*plan.Buffer
	address Address // where kernels find it

	bound  bool
	host   []byte  // what is bound, unless buffer is
	buffer *Buffer // what is bound, if not nil
	sent   bool    // the device has had an input since it was bound, and since the step began

	mirror   []byte // a small port's part of a packet
	mirrored bool   // the device has what mirror holds, once the packet is sent

	// A large port has the rest.
	memory  block
	staging *Pinned
	spare   block // holds the next input, from the host memory at ahead
	ahead   *byte
	repeats bool // the next input is the present one, and has no need of spare
}

// packet holds small ports side by side in pinned memory, so that one copy moves them all.
type packet struct {
	pinned *Pinned
	memory block // none if kernels use the pinned memory itself
	stale  bool  // the two differ
}

// pack gives the ports their places. With mapped, it spares the device's copy if it can.
func (p *packet) pack(d *Device, ports []*port, mapped bool) (err error) {
	if len(ports) == 0 {
		return nil
	}
	offsets := make([]int64, len(ports)+1)
	for i, port := range ports {
		offsets[i+1] = offsets[i] + (port.Bytes/plan.Align+1)*plan.Align
	}
	if p.pinned, err = d.driver.Pin(offsets[len(ports)]); err != nil {
		return err
	}
	base := p.pinned.Mapped
	if !mapped || base.Base == 0 {
		p.memory, err = d.allocate("the small inputs and outputs", offsets[len(ports)])
		base = p.memory.Address
	}
	for i, port := range ports {
		port.address, port.mirror = base.Add(offsets[i]), p.pinned.Bytes[offsets[i]:][:port.Bytes]
	}
	return err
}

func (p *packet) free() error { return errors.Join(p.pinned.release(), p.memory.free()) }

// openPorts finds room on the device for the inputs and outputs that the launches take.
func (in *instance) openPorts(launches plan.Range) (err error) {
	d, p := in.owner.device, in.owner.plan
	var small [plan.Output + 1][]*port
	for i, access := range accesses(p, launches) {
		switch port := in.ports[i]; {
		case port == nil || access == 0:
		// Kernels write small outputs straight to the host, from where reading would be slow.
		case port.Bytes <= smallPort && !d.options.Guard && !d.options.Apart && (port.Space == plan.Input || access == Write):
			small[port.Space] = append(small[port.Space], port)
		default:
			if port.memory, err = d.allocate(fmt.Sprintf("%q", port.Name), port.Bytes); err != nil {
				return err
			}
			port.address = port.memory.Address
		}
	}
	return errors.Join(in.arguments.pack(d, small[plan.Input], false), in.results.pack(d, small[plan.Output], true))
}

// send queues the copies that bring the inputs up to date.
func (in *instance) send(inputs []*port) error {
	for _, p := range inputs {
		if p.buffer != nil || len(p.host) == 0 || p.sent {
			continue
		}
		if p.mirror == nil {
			if err := in.sendLarge(p); err != nil {
				return err
			}
		} else if !p.mirrored || !bytes.HasPrefix(p.mirror, p.host) {
			copy(p.mirror, p.host)
			p.mirrored, in.arguments.stale = true, true
		}
		p.sent = true
	}
	if packet := &in.arguments; packet.stale {
		in.owner.device.uploads.Add(1)
		if err := in.queue.Upload(packet.memory.Address, packet.pinned.Bytes); err != nil {
			return err
		}
		packet.stale = false
	}
	return in.copyBuffers(inputs, Read)
}

func (in *instance) sendLarge(p *port) error {
	ahead := p.ahead
	switch p.ahead = nil; {
	case ahead != unsafe.SliceData(p.host):
		return in.stage(in.queue, p, p.address, p.host)
	case p.repeats:
		return nil
	}
	return in.queue.Copy(p.address, p.spare.Address, p.Bytes)
}

// stage uploads through the port's pinned memory, so that from is free on return.
func (in *instance) stage(q Queue, p *port, to Address, from []byte) (err error) {
	d := in.owner.device
	size := int64(len(from))
	if d.uploads.Add(1); size > largestStaged {
		return errors.Join(q.Upload(to, from), q.Wait())
	}
	if p.staging == nil || int64(len(p.staging.Bytes)) < size { // with a limit it grows as calls do
		err, p.staging = p.staging.release(), nil
		if err == nil {
			p.staging, err = d.driver.Pin(min(2*size, p.Bytes))
		}
	}
	for done := int64(0); done < size && err == nil; done += piece {
		part := p.staging.Bytes[done:min(done+piece, size)]
		copyWide(part, from[done:])
		err = q.Upload(to.Add(done), part)
	}
	return err
}

// copyWide fills to, with several cores if it is large: one cannot keep up with the bus.
func copyWide(to, from []byte) {
	if len(to) < 2*share {
		copy(to, from)
		return
	}
	var copying sync.WaitGroup
	for first := 0; first < len(to); first += share {
		copying.Go(func() { copy(to[first:min(first+share, len(to))], from[first:]) })
	}
	copying.Wait()
}

// sendAhead copies the following run's large inputs to their spare memory, on a second queue.
func (in *instance) sendAhead(inputs [][]byte) (err error) {
	d := in.owner.device
	for i, memory := range inputs[:min(len(inputs), len(in.ports))] {
		p := in.ports[i]
		if p == nil || p.Space != plan.Input || !p.memory.exists() || memory == nil {
			continue
		}
		p.ahead, p.repeats = nil, len(memory) == 0 && p.sent && unsafe.SliceData(memory) == unsafe.SliceData(p.host)
		if p.repeats {
			p.ahead = unsafe.SliceData(memory)
		}
		if len(memory) == 0 || int64(len(memory)) != p.Bytes {
			continue
		}
		if in.side == nil {
			if in.side, err = d.driver.NewQueue(); err != nil {
				return err
			}
		}
		if !p.spare.exists() {
			if p.spare, err = d.allocate("the next batch", p.Bytes); err != nil {
				return err
			}
		}
		if err := errors.Join(in.stage(in.side, p, p.spare.Address, memory), in.side.Wait()); err != nil {
			return err
		}
		p.ahead = unsafe.SliceData(memory)
	}
	return nil
}

// copyBuffers queues copies from (Read) or to (Write) the Buffers that are bound to ports.
// Those stay within the device, and leave a recording's addresses and alignment as they are.
func (in *instance) copyBuffers(ports []*port, access Access) error {
	for _, p := range ports {
		if p.buffer == nil || p.buffer.spec.Bytes == 0 {
			continue
		}
		outside, err := p.buffer.Device(access)
		if err != nil {
			return err
		}
		to, from := outside, p.address
		if access == Read {
			to, from, p.mirrored = from, to, false
		}
		if err := in.queue.Copy(to, from, p.buffer.spec.Bytes); err != nil {
			return err
		}
	}
	return nil
}

// receive waits for the queue, and fills what is bound to the outputs.
func (in *instance) receive(outputs []*port) error {
	if in.held {
		return in.queue.Wait()
	}
	if err := errors.Join(in.copyBuffers(outputs, Write), in.download(outputs), in.queue.Wait()); err != nil {
		return err
	}
	for _, p := range outputs {
		copy(p.host, p.mirror)
	}
	return nil
}

func (in *instance) download(outputs []*port) (err error) {
	d, packed := in.owner.device, false
	for _, p := range outputs {
		if p.mirror == nil && len(p.host) > 0 {
			d.downloads.Add(1)
			err = errors.Join(err, in.queue.Download(p.host, p.address))
		}
		packed = packed || p.mirror != nil && p.host != nil
	}
	if packet := &in.results; packed && packet.memory.exists() {
		d.downloads.Add(1)
		err = errors.Join(err, in.queue.Download(packet.pinned.Bytes, packet.memory.Address))
	}
	return err
}

func (p *port) free() error { return errors.Join(p.memory.free(), p.spare.free(), p.staging.release()) }
