package distribute

import (
	"cmp"
	"slices"
	"time"

	"github.com/latte/latte/internal/data/array"
)

// Async keeps weights in step with no barrier. Each rank owns some chunks, and works on all of them.
//
// For each chunk, its owner and every other worker take turns: the owner sends its values, and the
// worker answers with a delta. So no delta is lost or added twice, and the values that a worker
// gets hold all its earlier deltas. A round of such turns lasts until the ranks Drain.
type Async struct {
	// Bytes counts what this rank has sent.
	Bytes int64
	// Stopping says that some rank has ended the round in order to stop. Drain does not clear it.
	Stopping bool

	group   *Group
	replica *Replica
	own     Span        // the elements of this rank's chunks
	values  array.Array // the owner's values of those
	counts  []int       // the elements that each rank owns
	// serving has a link for each own chunk and other worker, and working one for each other chunk.
	serving, working []*link
	started          bool
}

// link carries one chunk between its owner and one worker.
type link struct {
	chunk     Span
	peer, tag int
	// A message has the chunk's elements, and then one of the endings.
	in, out            array.Array
	receiving, sending *Request
	ended              bool
}

// The last element of a delta says whether the round goes on.
const (
	goesOn = iota
	ends
	stops
)

// asyncTags is the first tag of the chunks. Successive Asyncs take turns among tagSets
// sets, so that what an abandoned one has left under way does not reach the next.
const (
	asyncTags = 16
	tagSets   = 31
)

// NewAsync returns the exchange of weights, which must be the same on every rank.
func (g *Group) NewAsync(weights array.Array) *Async {
	a := &Async{group: g, replica: NewReplica(weights), counts: make([]int, g.Size)}
	chunks, firstTag := chunksOf(weights, g.Size), asyncTags+g.asyncs%tagSets*mostChunks
	g.asyncs++
	connect := func(c, peer int) *link {
		length := chunks[c].Len() + 1
		return &link{chunk: chunks[c], peer: peer, tag: firstTag + c, in: array.New(weights.DType, length), out: array.New(weights.DType, length)}
	}
	for owner := range g.Size {
		owned := Span{0, len(chunks)}.Part(owner, g.Size)
		for c := owned.Lo; c < owned.Hi; c++ {
			a.counts[owner] += chunks[c].Len()
			for worker := range g.Size {
				if owner == g.Rank && worker != owner {
					a.serving = append(a.serving, connect(c, worker))
				} else if worker == g.Rank && worker != owner {
					a.working = append(a.working, connect(c, owner))
				}
			}
		}
		if owner <= g.Rank {
			a.own = Span{a.own.Hi, a.own.Hi + a.counts[owner]}
		}
	}
	a.values = array.New(weights.DType, a.own.Len())
	a.Reset()
	return a
}

// Reset takes the present weights as everyone's. No round may be under way, and it involves no other rank.
func (a *Async) Reset() {
	copy(a.replica.last.Data, a.replica.weights.Data)
	copy(a.values.Data, a.own.Of(a.replica.weights).Data)
}

func (a *Async) owned(chunk Span) array.Array { return chunk.Within(a.own).Of(a.values) }

func (a *Async) start() {
	if a.started {
		return
	}
	a.started = true
	for _, l := range a.serving {
		l.ended = false
		a.sendValues(l)
	}
	for _, l := range a.working {
		l.ended, l.receiving = false, a.group.Receive(l.in, l.peer, l.tag)
	}
}

func (a *Async) sendValues(l *link) {
	copy(l.out.Data, a.owned(l.chunk).Data)
	a.send(l)
}

// send takes this rank's turn, and expects the other's unless the round has ended.
func (a *Async) send(l *link) {
	l.sending, a.Bytes = a.group.Send(l.out, l.peer, l.tag), a.Bytes+int64(len(l.out.Data))
	if !l.ended {
		l.receiving = a.group.Receive(l.in, l.peer, l.tag)
	}
}

// due reports whether it is this rank's turn.
func (l *link) due() (bool, error) {
	if l.ended {
		return false, nil
	}
	received, err := l.receiving.Done()
	if !received || err != nil {
		return false, err
	}
	return l.sending.Done()
}

// Exchange takes every turn that is due. It does not wait, and ranks may call it as often as each likes.
func (a *Async) Exchange() error { return a.exchange(goesOn) }

func (a *Async) exchange(ending float64) (failure error) {
	a.start()
	var answered []*link
	for _, l := range a.serving {
		due, err := l.due()
		if failure = cmp.Or(failure, err); due && err == nil {
			add(a.owned(l.chunk), l.in)
			theirs := l.in.At(l.chunk.Len())
			l.ended, a.Stopping = theirs != goesOn, a.Stopping || theirs == stops
			answered = append(answered, l)
		}
	}
	for _, chunk := range a.replica.chunks {
		if mine := chunk.Within(a.own); mine.Len() > 0 {
			a.replica.trade(Span{a.own.Lo + mine.Lo, a.own.Lo + mine.Hi}, mine.Of(a.values))
		}
	}
	for _, l := range answered {
		if !l.ended {
			a.sendValues(l)
		}
	}
	for _, l := range a.working {
		due, err := l.due()
		if failure = cmp.Or(failure, err); due && err == nil {
			rebase(l.chunk.Of(a.replica.weights), l.chunk.Of(a.replica.last), l.in, l.out)
			l.out.Set(l.chunk.Len(), ending)
			l.ended = ending != goesOn
			a.send(l)
		}
	}
	return failure
}

// drainNap is the pause between looks of a rank that waits for the others to end a round.
const drainNap = 200 * time.Microsecond

// Drain ends the round: it serves the others until they call it too, and every delta has been
// added. Then all ranks have the same weights. With stop, it sets Stopping on them meanwhile.
func (a *Async) Drain(stop bool) error {
	ending, links := float64(ends), slices.Concat(a.serving, a.working)
	if stop {
		ending, a.Stopping = stops, true
	}
	for {
		if err := a.exchange(ending); err != nil {
			return err
		}
		if !slices.ContainsFunc(links, func(l *link) bool { return !l.ended }) {
			break
		}
		time.Sleep(drainNap)
	}
	for _, l := range links {
		if err := l.sending.Wait(); err != nil {
			return err
		}
	}
	a.started = false
	copy(a.own.Of(a.replica.weights).Data, a.values.Data)
	err := a.group.AllGather(a.replica.weights, a.counts).Wait()
	a.Reset()
	return err
}
