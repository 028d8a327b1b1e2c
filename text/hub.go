package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/storage"
)

// hubPrefix starts the name of a model on the hub. No other name leads to the network.
const hubPrefix = "hf:"

var (
	repositoryName = regexp.MustCompile(`^\w([\w.-]{0,94}\w)?(/\w([\w.-]{0,94}\w)?)?$`)
	commitHash     = regexp.MustCompile(`^[0-9a-f]{40}$`)
	checksum       = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)
)

// repository is one revision of a model on the hub, with its folder in the cache that the Python library has too:
//
//	models--OWNER--NAME/
//	  refs/main                      the commit that the revision was, when it was last asked for
//	  blobs/CHECKSUM                 a file's content; CHECKSUM.incomplete while it comes
//	  snapshots/COMMIT/config.json   a link to a blob
//	  .no_exist/COMMIT/modules.json  an empty file, for one that the commit lacks
type repository struct {
	name, revision, commit string
	cache                  string
	endpoint               *url.URL
	token                  string
	offline                bool
	progress               func(Download)
}

// Download says how much of a file has come from the hub.
type Download struct {
	File        string
	Done, Total int64
}

// newRepository reads a name such as OWNER/NAME@REVISION, and the variables of the Python library.
func newRepository(name string, progress func(Download)) (r *repository, err error) {
	r = &repository{progress: progress}
	var pinned bool
	if r.name, r.revision, pinned = strings.Cut(name, "@"); !pinned {
		r.revision = "main"
	}
	if !repositoryName.MatchString(r.name) || strings.Contains(r.name, "--") || strings.Contains(r.name, "..") || !isPlainPath(r.revision) {
		return nil, errors.New("write a model of the hub as hf:OWNER/NAME, or hf:OWNER/NAME@REVISION")
	}
	endpoint := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	if r.endpoint, err = url.Parse(endpoint); err != nil || r.endpoint.Host == "" {
		return nil, errors.New("HF_ENDPOINT is not an address such as https://huggingface.co")
	}
	home := cmp.Or(pathVariable("HF_HOME"), filepath.Join(cmp.Or(pathVariable("XDG_CACHE_HOME"), expandHome("~/.cache")), "huggingface"))
	r.cache = cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))
	r.offline = isSet("HF_HUB_OFFLINE") || isSet("TRANSFORMERS_OFFLINE")
	if r.token = os.Getenv("HF_TOKEN"); r.token == "" && !isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		saved, _ := os.ReadFile(cmp.Or(pathVariable("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // where "hf auth login" puts it
		r.token = string(saved)
	}
	r.token = strings.TrimSpace(r.token)
	return r, nil
}

func isSet(variable string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(variable)))
}

func pathVariable(name string) string { return expandHome(os.Getenv(name)) }

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	return path
}

// isPlainPath reports whether a name with slashes stays within the folder that it is joined to.
func isPlainPath(name string) bool {
	return fs.ValidPath(name) && name != "." && filepath.IsLocal(name) && !strings.ContainsAny(name, "\\\x00")
}

func (r *repository) folder() string { return "models--" + strings.ReplaceAll(r.name, "/", "--") }

// path returns a place in the repository's folder.
func (r *repository) path(parts ...string) string {
	return filepath.Join(append([]string{r.cache, r.folder()}, parts...)...)
}

// snapshot returns the folder with the commit's files.
func (r *repository) snapshot() string { return r.path("snapshots", r.commit) }

// resolve settles the commit, by asking for a file that the model must have. If the hub is
// out of reach, it takes the commit in the cache, warns, and goes on offline.
func (r *repository) resolve(ctx context.Context, file string, warn func(string)) error {
	if commitHash.MatchString(r.revision) {
		r.commit = r.revision
		return nil
	}
	ref := r.path("refs", r.revision)
	saved, _ := os.ReadFile(ref)
	r.commit = strings.TrimSpace(string(saved))
	cached := commitHash.MatchString(r.commit)
	if r.offline && !cached {
		return fmt.Errorf("it is not in the cache at %s, and HF_HUB_OFFLINE forbids a download", r.cache)
	} else if r.offline {
		return nil
	}
	found, err := r.describe(ctx, r.revision, file)
	switch {
	case errors.Is(err, errUnreachable) && cached:
		warn(fmt.Sprintf("%s%s: %v; using the files in the cache", hubPrefix, r.name, err))
		r.offline = true
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s has no such model or revision, or it has no %s", r.endpoint.Host, file)
	case err != nil || found.commit == r.commit:
		return err
	}
	r.commit = found.commit
	return writeSmall(ref, r.commit)
}

func writeSmall(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return storage.WriteFile(path, []byte(content), 0o666)
}

var errNotCached = fmt.Errorf("%w in the cache, and the hub cannot be asked", fs.ErrNotExist)

// fetch puts a file in the snapshot. The error is fs.ErrNotExist if the commit lacks it.
func (r *repository) fetch(ctx context.Context, file string) error {
	if !isPlainPath(file) {
		return fmt.Errorf("the file %.200q would lie outside the model's folder", file)
	}
	place, absence := filepath.Join(r.snapshot(), file), r.path(".no_exist", r.commit, file)
	switch {
	case exists(place):
		return nil
	case exists(absence):
		return fs.ErrNotExist
	case r.offline:
		return errNotCached
	}
	found, err := r.describe(ctx, r.commit, file)
	if errors.Is(err, fs.ErrNotExist) && exists(r.snapshot()) {
		_ = writeSmall(absence, "") // A cache that cannot be written still serves what it has.
	}
	if err != nil {
		return err
	}
	blob := r.path("blobs", found.checksum)
	if err := r.download(ctx, found, blob); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return link(blob, place)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// link makes place stand for blob. Another process may do the same meanwhile.
func link(blob, place string) error {
	target, err := filepath.Rel(filepath.Dir(place), blob)
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(place), 0o777)); err != nil {
		return err
	}
	if err := os.Symlink(target, place); err != nil && !exists(place) && os.Rename(blob, place) != nil {
		return err // The rename is for file systems that have no links, and for a link that leads nowhere.
	}
	return nil
}

// refusal words the hub's answer to a request that it did not serve.
func (r *repository) refusal(response *http.Response) error {
	switch code := response.StatusCode; {
	case code == http.StatusNotFound:
		return fs.ErrNotExist
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%s answers %q: check the name, and for a private or gated model set HF_TOKEN", r.endpoint.Host, response.Status)
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests:
		return fmt.Errorf("%w: it answers %q", errUnreachable, response.Status)
	}
	return fmt.Errorf("%s answers %q", r.endpoint.Host, response.Status)
}
