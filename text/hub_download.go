package text

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	maxRedirects = 10
	// maxFailures is how many tries in a row may bring no more of a file.
	maxFailures = 3
	// defaultTimeout is how long the hub may be silent, unless HF_HUB_ETAG_TIMEOUT or HF_HUB_DOWNLOAD_TIMEOUT says otherwise.
	defaultTimeout = 10 * time.Second
	pause          = 100 * time.Millisecond // between tries, and between looks at a lock
)

var errUnreachable = errors.New("the hub is out of reach")

// remoteFile is what the hub says of a file.
type remoteFile struct {
	name, commit string
	// checksum is the SHA-256 of a large file, or git's SHA-1 of a small one.
	checksum string
	size     int64
}

func timeout(variable string) time.Duration {
	if seconds, err := strconv.ParseFloat(os.Getenv(variable), 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e6) * float64(time.Second))
	}
	return defaultTimeout
}

// request asks for a file from an offset on. The token goes to the endpoint alone, wherever that redirects to.
// A HEAD stops at the redirect to where a large file is stored, since that answer describes the file.
func (r *repository) request(ctx context.Context, method, revision, file string, offset int64) (*http.Response, error) {
	address := strings.TrimSuffix(r.endpoint.String(), "/") + "/" + r.name + "/resolve/" + url.PathEscape(revision) + "/" + (&url.URL{Path: file}).EscapedPath()
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "lattec")
	request.Header.Set("Accept-Encoding", "identity")
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
			return http.ErrUseLastResponse
		} else if len(earlier) > maxRedirects {
			return errors.New("too many redirects")
		}
		if next.URL.Scheme != r.endpoint.Scheme || next.URL.Host != r.endpoint.Host {
			next.Header.Del("Authorization")
		}
		return nil
	}}
	response, err := client.Do(request)
	if failure, is := errors.AsType[*url.Error](err); is {
		return nil, fmt.Errorf("%w: %v", errUnreachable, failure.Err) //nolint:errorlint // A time-out must not pass for the caller's own.
	}
	return response, err
}

// describe asks what a file of a revision is.
func (r *repository) describe(ctx context.Context, revision, file string) (remoteFile, error) {
	limited, cancel := context.WithTimeout(ctx, timeout("HF_HUB_ETAG_TIMEOUT"))
	defer cancel()
	response, err := r.request(limited, http.MethodHead, revision, file, 0)
	if err != nil {
		return remoteFile{}, cmp.Or(ctx.Err(), err)
	}
	if _ = response.Body.Close(); response.StatusCode >= http.StatusBadRequest {
		return remoteFile{}, r.refusal(response)
	}
	// The first of the redirected answers to say something counts: a file's storage has tags of its own.
	header := func(name string) (value string) {
		for step := response; step != nil; step = step.Request.Response {
			value = cmp.Or(step.Header.Get(name), value)
		}
		return value
	}
	f := remoteFile{name: file, commit: header("X-Repo-Commit")}
	f.checksum = strings.Trim(strings.TrimPrefix(cmp.Or(header("X-Linked-Etag"), response.Header.Get("ETag")), "W/"), `"`)
	f.size, err = strconv.ParseInt(cmp.Or(header("X-Linked-Size"), response.Header.Get("Content-Length")), 10, 64)
	if err != nil || f.size < 0 || !commitHash.MatchString(f.commit) || !checksum.MatchString(f.checksum) {
		return f, fmt.Errorf("%w: %s does not give the commit, checksum and size of %s, as a hub does", errUnreachable, r.endpoint.Host, file)
	}
	return f, nil
}

// download makes the blob of a file, going on from whatever an earlier try has left.
func (r *repository) download(ctx context.Context, f remoteFile, blob string) (err error) {
	unlock, err := lock(ctx, filepath.Join(r.cache, ".locks", r.folder(), f.checksum+".lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if exists(blob) {
		return nil
	}
	draft, err := create(blob + ".incomplete")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, draft.Close()) }()
	for failures, furthest := 0, int64(0); ; time.Sleep(pause << failures) {
		done, err := r.resume(ctx, f, draft)
		if failures++; done > furthest {
			failures, furthest = 0, done
		}
		if err == nil {
			break
		} else if ctx.Err() != nil || !errors.Is(err, errUnreachable) || failures == maxFailures {
			return cmp.Or(ctx.Err(), err)
		}
	}
	if err := f.verify(draft); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	return os.Rename(draft.Name(), blob)
}

// resume adds the rest of a file to its draft, and returns how much of it is then there.
func (r *repository) resume(ctx context.Context, f remoteFile, draft *os.File) (done int64, err error) {
	if done, err = draft.Seek(0, io.SeekEnd); err != nil || done >= f.size {
		return done, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := timeout("HF_HUB_DOWNLOAD_TIMEOUT")
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()
	response, err := r.request(ctx, http.MethodGet, f.commit, f.name, done)
	if err != nil {
		return done, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		done, err = 0, draft.Truncate(0) // The server does not do ranges.
	} else if response.StatusCode != http.StatusPartialContent {
		return done, r.refusal(response)
	}
	for buffer := make([]byte, 1<<18); err == nil && done < f.size; silence.Reset(patience) {
		n, broken := response.Body.Read(buffer[:min(int64(len(buffer)), f.size-done)])
		_, err = draft.WriteAt(buffer[:n], done)
		done += int64(n)
		if r.progress(Download{f.name, done, f.size}); err == nil && broken != nil && done < f.size {
			err = fmt.Errorf("%w: the download stopped at %d of %d bytes, and the next will go on from there", errUnreachable, done, f.size)
		}
	}
	return done, err
}

func (f remoteFile) verify(draft *os.File) error {
	sum := sha256.New()
	if len(f.checksum) == 2*sha1.Size {
		sum = sha1.New()
		_, _ = fmt.Fprintf(sum, "blob %d\x00", f.size)
	}
	if _, err := io.Copy(sum, io.NewSectionReader(draft, 0, f.size+1)); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != f.checksum {
		return fmt.Errorf("the download is damaged, and was dropped: its checksum is %s, but the hub gives %s", got, f.checksum)
	}
	return nil
}

func create(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, fmt.Errorf("%w; HF_HOME names another place for the cache", err)
	}
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
}

// lock waits for the lock that the Python library also takes on a blob. It does without on a file system that has none.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	file, err := create(path)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	for errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
	return unlock, nil
}
