package main

import (
	"encoding/json"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

const markup = `</script><img src=x onerror="document.title='run'">`

// marked has layers whose names would be markup, a branch, a fusion, and a loss that inference leaves out.
var marked = `
inputs: {x: [8], label: {shape: [], dtype: int64}}
layers:
  - {name: '` + strings.ReplaceAll(markup, "'", "''") + `', type: dense, units: 8}
  - {name: größe, type: tanh}
  - {name: second, type: dense, units: 8}
  - {name: y, type: add, from: [größe, second]}
  - {name: loss, type: softmax_loss, from: [y, label]}
outputs: [y]
`

func explain(t *testing.T, mode string) string {
	dir := t.TempDir()
	path := filepath.Join(dir, "page.html")
	lattec(t, 0, "explain", testenv.Write(t, dir, "net.yaml", marked), "-o", path, "--mode", mode, "--time", "1ms")
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestExplainIsSelfContained(t *testing.T) {
	page := explain(t, "train")
	wantText(t, page, "One step of training", "größe", "Roofline", "Memory plan", "Schedule", "void gemm_", "inline", "tanh(")
	if found := regexp.MustCompile(`<img|<link|<script src|href="[^#]|url\(|@import|ZgotmplZ|"(NaN|[+-]Inf)`).FindString(page); found != "" {
		t.Errorf("the page holds %s", found)
	}
	_, stderr := lattec(t, 1, "explain", "digits", "-o", filepath.Join(t.TempDir(), "absent", "page.html"))
	wantText(t, stderr, "cannot write", "page.html")
	net := testenv.Write(t, t.TempDir(), "net.yaml", marked)
	_, stderr = lattec(t, 2, "explain", net, "-o", net)
	wantText(t, stderr, "net.yaml exists and is not a page")
}

func TestExplainInABrowser(t *testing.T) {
	chromium, dir := testenv.Tool(t, "chromium"), t.TempDir()
	probe, err := os.ReadFile(filepath.Join("testdata", "probe.js"))
	if err != nil {
		t.Fatal(err)
	}
	page := strings.Replace(explain(t, "infer"), "<body>", "<body><script>"+string(probe)+"</script>", 1)
	dom, err := exec.CommandContext(t.Context(), chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+filepath.Join(dir, "profile"), "--window-size=1200,800",
		"--dump-dom", "file://"+testenv.Write(t, dir, "page.html", page)).Output()
	found := regexp.MustCompile(`data-probe="([^"]*)"`).FindSubmatch(dom)
	if err != nil || found == nil {
		t.Fatalf("the probe did not finish: %v", err)
	}
	var got object
	if err := json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &got); err != nil {
		t.Fatal(err)
	}
	for key, want := range (object{
		"errors": []any{}, "title": "net: lattec explain", "layers": []any{"x", "label", markup, "größe", "second", "y", "loss"},
		"idle": []any{"label", "loss"}, "fused": []any{"größe", "y"}, "edges": 7.0, "misaligned": 0.0, "overflows": false,
		"picked": "2 second, y", "sources": 1.0, "highlighted": true, "filtered": []any{"2"}, "points": 2.0, "blocks": 1.0, "changed": true,
	}) {
		if !reflect.DeepEqual(got[key], want) {
			t.Errorf("%s is %v, want %v", key, got[key], want)
		}
	}
}
