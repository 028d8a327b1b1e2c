package distribute

import (
	"context"
	"errors"

	"github.com/latte/latte/internal/device/host"
)

// offer is what rank 0 has compiled.
type offer struct {
	Hardware string
	Keys     []host.CacheKey
	Sizes    []int
}

// Compile calls load on rank 0, sends the kernels that it used to the caches of the ranks with the
// same hardware, and then calls load on the others. Those compile only what they still lack.
func (g *Group) Compile(ctx context.Context, hardware string, load func(context.Context) error) error {
	noting, used := host.WithCacheJournal(ctx)
	store, err := host.DefaultCache()
	if err == nil && g.Root() {
		err = load(noting)
	}
	if err := g.Agree(err); err != nil {
		return err
	}
	own := offer{Hardware: hardware}
	var payloads [][]byte
	for _, key := range used() {
		if payload, found := store.Get(key); found {
			own.Keys, own.Sizes, payloads = append(own.Keys, key), append(own.Sizes, len(payload)), append(payloads, payload)
		}
	}
	offers, err := Gather(g, own)
	if err == nil {
		err = g.handOut(store, offers[0], payloads, offers[0].Hardware == hardware)
	}
	if err == nil && !g.Root() {
		err = load(ctx)
	}
	return g.Agree(err)
}

// handOut broadcasts each entry that some rank lacks and has a use for.
func (g *Group) handOut(store *host.Cache, o offer, payloads [][]byte, useful bool) (failure error) {
	lacks, wanted := make([]bool, len(o.Keys)), make([]float64, len(o.Keys))
	for i, key := range o.Keys {
		if _, found := store.Get(key); useful && !found {
			lacks[i], wanted[i] = true, 1
		}
	}
	if err := g.Sum(wanted); err != nil {
		return err
	}
	for i, key := range o.Keys {
		if wanted[i] == 0 {
			continue
		}
		payload := make([]byte, o.Sizes[i])
		if g.Root() {
			payload = payloads[i]
		}
		if err := g.Broadcast(payload); err != nil {
			return errors.Join(failure, err)
		}
		if lacks[i] && failure == nil {
			failure = store.Put(key, payload)
		}
	}
	return failure
}
