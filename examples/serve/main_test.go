package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestServe(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", filepath.Join(t.TempDir(), "cache"))
	model := testenv.Write(t, t.TempDir(), "net.yaml", "inputs: {x: [2]}\nlayers: [{name: y, type: relu}]")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	addresses, done := make(chan net.Addr, 1), make(chan error, 1)
	go func() {
		done <- run(ctx, []string{"-listen", "127.0.0.1:0", model}, func(a net.Addr) { addresses <- a })
		close(addresses)
	}()
	address, listening := <-addresses
	if !listening {
		t.Fatal(<-done)
	}
	for body, want := range map[string]string{
		`{"x": {"shape": [2, 2], "values": [1, -2, -3, 4]}}`: `200 OK {"y":{"shape":[2,2],"values":[1,0,0,4]}}`,
		`{"x": {"shape": [2, 2], "values": [1]}}`:            `400 Bad Request input "x": 1 values do not fill`,
		`{"x": {"shape": [1, 1], "values": [1]}}`:            "422",
		`{}`: `422 Unprocessable Entity input "x" is needed`,
		`{`:  "400",
	} {
		if got := post(t, "http://"+address.String()+"/run", body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
	if stop(); <-done != nil {
		t.Error("the server did not stop cleanly")
	}
}

func post(t *testing.T, url, body string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return response.Status + " " + string(text)
}
