package train

import (
	"encoding/xml"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/judge/testenv"
)

func logRows(t *testing.T, dir string, rows ...LogRow) {
	t.Helper()
	log, err := OpenLog(dir)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = log.Add(rows[i])
	}
	if err := errors.Join(err, log.Close()); err != nil {
		t.Fatal(err)
	}
}

func scoresOf(loss float64, metric string, value float64) *engine.Scores {
	return &engine.Scores{Loss: loss, Metrics: map[string]float64{metric: value}}
}

func TestResumedLog(t *testing.T) {
	const first = "step,epoch,lr,loss,accuracy,test_loss,test_accuracy"
	var dir string
	for sample, want := range map[string]string{
		"v1.log.csv": first + ",validation_loss,validation_layer:lr\n1,0.25,0.1,3,,,,,\n2,0.5,0.1,2,0.75,+Inf,1,,\n3,0,0,0,,,,5,8\n",
		"v2.log.csv": first + ",layer:lr,validation_loss,validation_layer:lr\n1,0.25,0.1,3,,,,7,,\n2,0.5,0.1,2,0.75,+Inf,1,,,\n3,0,0,0,,,,,5,8\n",
	} {
		content, _ := os.ReadFile(filepath.Join("testdata", sample))
		dir = filepath.Dir(testenv.Write(t, t.TempDir(), "log.csv", content))
		logRows(t, dir,
			LogRow{Step: 2, Epoch: 0.5, Rate: 0.1, Train: *scoresOf(2, "accuracy", 0.75), Test: scoresOf(math.Inf(1), "accuracy", 1)},
			LogRow{Step: 3, Validation: scoresOf(5, "lr", 8)})
		if table, _ := os.ReadFile(filepath.Join(dir, "log.csv")); string(table) != want {
			t.Errorf("%s: got\n%swant\n%s", sample, table, want)
		}
	}
	picture, _ := os.ReadFile(filepath.Join(dir, "plot.svg"))
	var svg struct {
		Panels []struct{} `xml:"g"`
	}
	if err := xml.Unmarshal(picture, &svg); err != nil || len(svg.Panels) != 2 || strings.Contains(string(picture), "NaN") {
		t.Errorf("%v in\n%s", err, picture)
	}
}

func TestAnotherFileIsLeftAlone(t *testing.T) {
	_, err := OpenLog(filepath.Dir(testenv.Write(t, t.TempDir(), "log.csv", "date,rainfall\n")))
	testenv.WantError(t, err, "log.csv", "not a log of training")
}

func TestTensorBoardReadsALog(t *testing.T) {
	python, dir := testenv.Python(t, "tensorboard"), t.TempDir()
	row := func(step int, loss float64) LogRow {
		return LogRow{Step: step, Epoch: float64(step) / 2, Rate: 0.5, Train: *scoresOf(loss, "größe", -loss)}
	}
	logRows(t, dir, LogRow{Step: 1, Train: *scoresOf(1, "replaced", 1)})
	logRows(t, dir, row(1, 4), row(2, 9), row(3, 9))
	resumed := row(2, 3)
	resumed.Validation = &engine.Scores{Loss: 6}
	logRows(t, dir, resumed)

	reader := exec.CommandContext(t.Context(), python, "testdata/read_events.py", dir)
	var notes strings.Builder
	reader.Stderr = &notes
	got, err := reader.Output()
	const want = `{"epoch": [[1, 0.5], [2, 1.0]], "gr\u00f6\u00dfe/train": [[1, -4.0], [2, -3.0]], ` +
		`"loss/train": [[1, 4.0], [2, 3.0]], "loss/validation": [[2, 6.0]], "lr": [[1, 0.5], [2, 0.5]]}`
	if err != nil || string(got) != want {
		t.Errorf("%v: got %s\n%s", err, got, &notes)
	}
}

func FuzzTable(f *testing.F) {
	for _, sample := range []string{"testdata/v1.log.csv", "testdata/v2.log.csv"} {
		content, _ := os.ReadFile(sample)
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if table, err := readTable(testenv.Write(t, t.TempDir(), "log.csv", content)); err == nil {
			table.truncate(3)
			if err := errors.Join(table.add(3, []scalar{{column: "new"}}), table.open(), table.close()); err != nil {
				t.Error(err)
			}
		}
	})
}
