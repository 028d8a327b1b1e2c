package text

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latte/latte/internal/judge/testenv"
)

const (
	testModel  = "hf:owner/name"
	testCommit = "0123456789abcdef0123456789abcdef01234567"
	testToken  = "hf_secret"
)

// fakeHub serves a model as the hub does: small files itself, and weights by a redirect to another server.
type fakeHub struct {
	*httptest.Server
	home  string
	files map[string][]byte
	// store sends a file of weights.
	store func(w http.ResponseWriter, r *http.Request, content []byte)

	mu       sync.Mutex
	requests []string
}

func serveWhole(w http.ResponseWriter, r *http.Request, content []byte) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func newFakeHub(t *testing.T) *fakeHub {
	h := &fakeHub{home: t.TempDir(), files: map[string][]byte{}, store: serveWhole}
	for _, name := range []string{"config.json", "tokenizer.json", "model.safetensors"} {
		h.files[name] = must(os.ReadFile("testdata/bert/" + name))
	}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.note("store " + r.Header.Get("Range")); r.Header.Get("Authorization") != "" {
			t.Error("the token was sent on to another server")
		}
		h.store(w, r, h.files[r.URL.Path[1:]])
	}))
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		revision, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/owner/name/resolve/"), "/")
		h.note(r.Method + " " + name)
		content := h.files[name]
		switch w.Header().Set("X-Repo-Commit", testCommit); {
		case r.Header.Get("Authorization") != "Bearer "+testToken:
			w.WriteHeader(http.StatusUnauthorized)
		case content == nil || revision != "main" && revision != testCommit:
			w.WriteHeader(http.StatusNotFound)
		case strings.HasSuffix(name, ".safetensors"):
			w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
			w.Header().Set("X-Linked-Size", fmt.Sprint(len(content)))
			http.Redirect(w, r, storage.URL+"/"+name, http.StatusFound)
		default:
			w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
			serveWhole(w, r, content)
		}
	}))
	t.Cleanup(storage.Close)
	t.Cleanup(h.Close)
	for name, value := range map[string]string{
		"HF_ENDPOINT": h.URL, "HF_HOME": h.home, "HF_TOKEN": testToken, "HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "",
		"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_TOKEN_PATH": "", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "",
	} {
		t.Setenv(name, value)
	}
	return h
}

func (h *fakeHub) note(request string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, request)
}

// taken returns the requests with a prefix since it was last called.
func (h *fakeHub) taken(prefix string) (requests []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests, h.requests = h.requests, nil
	return slices.DeleteFunc(requests, func(r string) bool { return !strings.HasPrefix(r, prefix) })
}

func (h *fakeHub) path(name string) string {
	return filepath.Join(h.home, "hub/models--owner--name", name)
}

func (h *fakeHub) wantWeights(t *testing.T, dir string, err error) {
	t.Helper()
	if succeed(t, err); !bytes.Equal(must(os.ReadFile(filepath.Join(dir, "model.safetensors"))), h.files["model.safetensors"]) {
		t.Error("the weights differ from the hub's")
	}
}

func TestTheCacheIsThePythonLibrarys(t *testing.T) {
	h, last := newFakeHub(t), Download{}
	dir, err := Fetch(t.Context(), testModel, WithProgress(func(d Download) { last = d }))
	h.wantWeights(t, dir, err)
	size := int64(len(h.files["model.safetensors"]))
	if dir != h.path("snapshots/"+testCommit) || string(must(os.ReadFile(h.path("refs/main")))) != testCommit || last != (Download{"model.safetensors", size, size}) {
		t.Errorf("the folder is %s, and the last progress %v", dir, last)
	}
	if target := must(os.Readlink(dir + "/model.safetensors")); target != fmt.Sprintf("../../blobs/%x", sha256.Sum256(h.files["model.safetensors"])) {
		t.Errorf("the link leads to %s", target)
	}
	for model, want := range map[string]int{testModel: 1, testModel + "@" + testCommit: 0} {
		h.taken("")
		must(Fetch(t.Context(), model))
		if requests := h.taken(""); len(requests) != want {
			t.Errorf("%s again took %q", model, requests)
		}
	}
}

func TestOfflineAndOutOfReach(t *testing.T) {
	h := newFakeHub(t)
	t.Setenv("HF_HUB_OFFLINE", "1")
	_, err := Fetch(t.Context(), testModel)
	testenv.WantError(t, err, testModel, "not in the cache", "HF_HUB_OFFLINE")
	t.Setenv("HF_HUB_OFFLINE", "0")
	must(OpenTokenizer(t.Context(), testModel))
	if requests := h.taken("GET"); !slices.Equal(requests, []string{"GET tokenizer.json"}) {
		t.Errorf("a tokenizer took %q", requests)
	}
	t.Setenv("HF_HUB_OFFLINE", "yes")
	must(OpenTokenizer(t.Context(), testModel))
	_, err = Fetch(t.Context(), testModel)
	testenv.WantError(t, err, "config.json", "in the cache")
	_, err = OpenTokenizer(t.Context(), "owner/name")
	if testenv.WantError(t, err, "is written hf:owner/name"); len(h.taken("")) > 0 {
		t.Error("the hub was asked")
	}
	t.Setenv("HF_HUB_OFFLINE", "")
	h.Close()
	var warning string
	must(OpenTokenizer(t.Context(), testModel, WithWarnings(func(message string) { warning = message })))
	if !strings.Contains(warning, "out of reach") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestDownloadsResume(t *testing.T) {
	h := newFakeHub(t)
	ctx, cancel := context.WithCancel(t.Context())
	h.store = func(w http.ResponseWriter, r *http.Request, content []byte) {
		switch r.Header.Get("Range") {
		case "": // The connection breaks.
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = w.Write(content[:1000])
		case "bytes=1000-": // The user gives up.
			cancel()
			serveWhole(w, r, content[:1001])
		default:
			t.Errorf("the range is %q", r.Header.Get("Range"))
		}
	}
	if _, err := Fetch(ctx, testModel); !errors.Is(err, context.Canceled) {
		t.Fatalf("the error is %v", err)
	}
	h.taken("")
	h.store = serveWhole
	dir, err := Fetch(t.Context(), testModel)
	if h.wantWeights(t, dir, err); !strings.HasPrefix(strings.Join(h.taken("store"), ","), "store bytes=100") {
		t.Error("the download started again")
	}
}

func TestADamagedDownloadIsDropped(t *testing.T) {
	h := newFakeHub(t)
	h.store = func(w http.ResponseWriter, r *http.Request, content []byte) {
		serveWhole(w, r, bytes.Repeat([]byte("x"), len(content)))
	}
	_, err := Fetch(t.Context(), testModel)
	testenv.WantError(t, err, "model.safetensors", "checksum")
	h.store = serveWhole
	dir, err := Fetch(t.Context(), testModel)
	h.wantWeights(t, dir, err)
}

func TestManyFetchesDownloadOnce(t *testing.T) {
	h := newFakeHub(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { must(Fetch(t.Context(), testModel)) })
	}
	if group.Wait(); len(h.taken("store")) != 1 {
		t.Error("the weights came more than once")
	}
}

func TestNamesStayInTheCache(t *testing.T) {
	h := newFakeHub(t)
	for _, model := range []string{"hf:", "hf:../name", "hf:a/b/c", "hf:a--b/c", "hf:owner/name@../../x", "hf:owner/name@"} {
		_, err := Fetch(t.Context(), model)
		testenv.WantError(t, err, "hf:OWNER/NAME")
	}
	delete(h.files, "model.safetensors")
	h.files["model.safetensors.index.json"] = []byte(`{"weight_map": {"a": "../../../../out.safetensors"}}`)
	_, err := Fetch(t.Context(), testModel)
	testenv.WantError(t, err, "outside the model's folder")
	succeed(t, filepath.WalkDir(h.home, func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(path, "out.safetensors") {
			t.Errorf("%s was written", path)
		}
		return err
	}))
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	h := newFakeHub(t)
	_, err := Fetch(t.Context(), testModel+"@v2")
	testenv.WantError(t, err, "no such model or revision")
	t.Setenv("HF_TOKEN", "")
	_, err = Fetch(t.Context(), testModel)
	testenv.WantError(t, err, "401", "HF_TOKEN")
	testenv.Write(t, h.home, "token", testToken+"\n")
	must(Fetch(t.Context(), testModel))
}
