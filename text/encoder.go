package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/ir"
)

const (
	defaultBatch = 32
	// stepTokens ends a step early. With so many rows the products run at full speed, and more would only leave the cache.
	stepTokens = 1024
	// paddingShare bounds the padding of a step, as one over its share of the tokens.
	paddingShare = 8
)

// encoder is a net that reads whole texts, with its tokenizer.
type encoder struct {
	name         string
	tokenizer    *Tokenizer
	architecture *netfile.Checkpoint
	limits

	model  *latte.Model
	inputs []string
}

// readEncoder reads the files that an embedder and a reranker share.
func readEncoder(ctx context.Context, f *folder) (e *encoder, err error) {
	e = &encoder{name: f.name, limits: limits{batch: cmp.Or(f.batch, defaultBatch)}}
	if e.architecture, err = f.architecture(ctx); err != nil {
		return nil, err
	} else if e.architecture.Causal {
		return nil, f.errorf("is a model that generates text, and not one that embeds or scores it")
	}
	var config struct {
		Longest float64 `json:"model_max_length"` // which is 1e30 where there is no limit
	}
	var sentence struct {
		Longest int `json:"max_seq_length"`
	}
	if err := cmp.Or(f.optional(ctx, tokenizerConfigFile, &config), f.optional(ctx, sentenceFile, &sentence)); err != nil {
		return nil, err
	}
	most := e.architecture.Context
	e.context = cmp.Or(f.context, min(cmp.Or(sentence.Longest, int(min(config.Longest, float64(most))), most), most))
	if e.batch < 1 || e.context < 1 || e.context > most {
		return nil, f.errorf("cannot take a batch of %d texts of %d tokens: it reads from 1 to %d tokens", e.batch, e.context, most)
	}
	if e.tokenizer, err = f.tokenizer(ctx); err != nil {
		return nil, err
	}
	frame := e.tokenizer.single
	if e.architecture.Classes > 0 {
		frame = e.tokenizer.pair
	}
	if special := frame.specials(); e.context <= special {
		return nil, f.errorf("a context of %d leaves no room for a text beside its %d special tokens", e.context, special)
	}
	return e, nil
}

func (e *encoder) compile(ctx context.Context, f *folder) error {
	net, err := f.load(ctx)
	if err != nil {
		return err
	}
	e.inputs = inputNames(net)
	e.model, err = net.Compile(ctx, f.ranges(net, e.limits)...)
	return errors.Join(err, net.Close())
}

// run computes an output for each text, and passes take the text's number and its values.
// If the output has a row for each token, those of the padding are left out.
func (e *encoder) run(ctx context.Context, texts []encoding, output string, take func(text int, values []float32, width int)) error {
	lengths := make([]int, len(texts))
	for i, text := range texts {
		if lengths[i] = len(text.ids); lengths[i] == 0 {
			return fmt.Errorf("%s: text %d has no tokens", e.name, i+1)
		}
	}
	for _, step := range groupByLength(lengths, e.batch) {
		outputs, err := e.model.Run(ctx, e.pad(texts, step))
		if err != nil {
			return err
		}
		result, found := outputs[output]
		if shape := result.Shape(); !found || len(shape) < 2 || len(shape) > 3 || shape[0] != len(step) || len(shape) == 3 && shape[1] != lengths[step[0]] {
			return fmt.Errorf("%s: its net has no output %q, with a row for each text or each token", e.name, output)
		}
		values, width := floats(result), result.Shape()[len(result.Shape())-1]
		for row, text := range step {
			own := values[row*len(values)/len(step):][:len(values)/len(step)]
			take(text, own[:min(len(own), lengths[text]*width)], width)
		}
	}
	return nil
}

// floats returns a tensor's values, which are its own if they are float32.
func floats(t latte.Tensor) []float32 {
	if t.DType() == ir.F32 {
		return latte.Values[float32](t)
	}
	values := make([]float32, t.Len())
	for i, x := range t.Floats() {
		values[i] = float32(x)
	}
	return values
}

// groupByLength deals texts out to steps of at most batch, each with its longest first. With the
// lengths 5, 40, 6 and 38, the steps are those of 40 and 38, and of 6 and 5.
func groupByLength(lengths []int, batch int) (steps [][]int) {
	order := make([]int, len(lengths))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return lengths[b] - lengths[a] })
	for len(order) > 0 {
		longest, count := lengths[order[0]], 1
		for padding := 0; count < min(batch, len(order)) && count*longest < stepTokens; count++ {
			if padding += longest - lengths[order[count]]; padding*paddingShare > (count+1)*longest {
				break
			}
		}
		steps, order = append(steps, order[:count]), order[count:]
	}
	return steps
}

// pad returns the inputs of a step. The mask hides the padding, whose ids therefore do not matter.
func (e *encoder) pad(texts []encoding, step []int) latte.Tensors {
	longest := len(texts[step[0]].ids)
	ids, mask, types := make([]int64, len(step)*longest), make([]int64, len(step)*longest), make([]int64, len(step)*longest)
	for row, text := range step {
		for i, id := range texts[text].ids {
			at := row*longest + i
			ids[at], mask[at], types[at] = int64(id), 1, int64(texts[text].types[i])
		}
	}
	inputs := latte.Tensors{}
	for name, values := range map[string][]int64{idsInput: ids, maskInput: mask, typesInput: types} {
		if slices.Contains(e.inputs, name) {
			inputs[name] = latte.NewTensor(values, len(step), longest)
		}
	}
	return inputs
}
