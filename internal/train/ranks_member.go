package train

import (
	"cmp"
	"context"
	"maps"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/train/distribute"
)

// firstRowInput names the scalar that says where a rank's rows start in the whole batch.
const firstRowInput = "$first_row"

// member is what the ranks of an MPI job do alike in every mode. Each trains on some rows of every batch.
type member struct {
	alone
	ranks *distribute.Group
	rows  distribute.Span
	// share is those rows' fraction of the batch.
	share  float64
	inputs map[string]array.Array
}

func newMember(t *Trainer) member {
	rows := t.job.share(t.At.Batch)
	return member{
		alone: alone{t}, ranks: t.job.Ranks, rows: rows, share: float64(rows.Len()) / float64(t.At.Batch),
		inputs: map[string]array.Array{},
	}
}

// open lowers the net for the rank's rows, has finish make a step of it, and loads that.
// It checks that the ranks agree, and gives them the parameters of rank 0.
func (m *member) open(ctx context.Context, finish func() error, o compiler.Options) error {
	t, j, net := m.t, m.t.job, netFact(m.t.graph)
	config, err := yaml.Marshal(t.Config)
	for _, stage := range []func() error{m.lower, t.checkUniform, finish, t.openData} {
		if err == nil {
			err = stage()
		}
	}
	if err := m.ranks.Agree(err); err != nil {
		return err
	}
	if err := m.ranks.Same(
		fact("sync mode", cmp.Or(j.Sync, distribute.AllReduce)), fact("type of float", j.Target.Float()), fact("batch", t.At.Batch), net,
		fact("rows of training data", t.At.Rows), fact("rows of validation data", t.validation.Rows()), fact("rows of test data", t.test.Rows()),
		fact("number of steps", t.Total), textChecksum("solver", string(config)), fact("seed", j.Seed),
	); err != nil {
		return err
	}
	if err := j.compileOnce(ctx, func(ctx context.Context) (err error) {
		t.whole, err = t.job.Load(ctx, t.graph.Program, o)
		return err
	}); err != nil {
		return err
	}
	if err := m.ranks.Agree(t.allocate()); err != nil {
		return err
	}
	return m.ranks.Broadcast(t.params.Bytes)
}

func (m *member) lower() (err error) {
	t, j := m.t, m.t.job
	if t.At.Batch < m.ranks.Size {
		return j.Net.Errorf("a batch of %d items cannot be split over %d ranks: raise solver.batch, or start fewer", t.At.Batch, m.ranks.Size)
	}
	if t.graph, err = j.LowerRows(true, m.rows.Len()); err != nil {
		return err
	}
	if t.graph.Items() != m.rows.Len() {
		return j.Net.Errorf("has a fixed batch of %d items, which cannot be split over ranks", t.At.Batch)
	}
	offsetRandom(t.graph.Program, m.rows.Len())
	return nil
}

// offsetRandom makes a program for some rows of a batch draw the numbers that one for the
// whole batch would. A counter runs through a tensor in order, so each row has a stretch of it.
func offsetRandom(p *ir.Program, rows int) {
	first := ir.NewTensor(ir.Input, firstRowInput, ir.I64).At()
	offset := func(e *ir.Expr) *ir.Expr {
		if e.Op() != ir.OpRandom {
			return e
		}
		counter, last := e.Args()[1], 0
		if counter.Op() == ir.OpValue {
			_, last = counter.Index().Bounds()
		}
		return e.WithCounter(counter.Add(first.Mul(ir.Num(float64(last/rows + 1)))))
	}
	for i, s := range p.Stages {
		p.Stages[i] = s.Rewrite(offset)
	}
}

// own returns the rank's inputs for a batch, which has its rows or all rows.
func (m *member) own(batch map[string]array.Array) map[string]array.Array {
	clear(m.inputs)
	maps.Copy(m.inputs, batch)
	m.inputs[firstRowInput] = array.Of([]int64{int64(m.rows.Lo)})
	for _, port := range m.t.whole.Inputs {
		a, all := batch[port.Name], m.t.At.Batch
		if len(a.Shape) > 0 && len(port.Shape) > 0 && a.Shape[0] == all && port.Shape[0] == m.rows.Len() {
			row := len(a.Data) / all
			a.Shape, a.Data = append([]int{m.rows.Len()}, a.Shape[1:]...), a.Data[m.rows.Lo*row:m.rows.Hi*row]
			m.inputs[port.Name] = a
		}
	}
	return m.inputs
}

func (m *member) order(o *data.Order) error { //nolint:unparam // as a team must
	o.Part = &data.Part{Lo: m.rows.Lo, Hi: m.rows.Hi}
	return nil
}

// resume needs the file on rank 0 alone.
func (m *member) resume(path string) error {
	if err := m.ranks.OnRoot(func() error { return m.alone.resume(path) }); err != nil {
		return err
	}
	if err := m.followRoot(); err != nil || m.t.job.Sync == distribute.Tree {
		return err
	}
	return m.ranks.Broadcast(m.t.state.Bytes)
}

// followRoot gives every rank the position, the parameters and the best weights of rank 0.
func (m *member) followRoot() error {
	positions, err := distribute.Gather(m.ranks, m.t.At)
	if err != nil {
		return err
	}
	m.t.At, m.t.last, m.t.exhausted = positions[0], Record{}, false
	return cmp.Or(m.ranks.Broadcast(m.t.params.Bytes), m.ranks.Broadcast(m.t.best.Bytes))
}
