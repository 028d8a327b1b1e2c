package train

import (
	"encoding/xml"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestResumedLog(t *testing.T) {
	dir := t.TempDir()
	for _, run := range [][]LogRow{
		{{Step: 1, Train: LogScores{3, math.NaN()}}, {Step: 2, Train: LogScores{9, 0}}, {Step: 3}},
		{{Step: 2, Epoch: 0.5, Rate: 0.1, Train: LogScores{2, 0.75}, Test: &LogScores{math.Inf(1), 1}}},
	} {
		log, err := OpenLog(dir)
		for i := 0; i < len(run) && err == nil; i++ {
			err = log.Add(run[i])
		}
		if err := errors.Join(err, log.Close()); err != nil {
			t.Fatal(err)
		}
	}
	table, _ := os.ReadFile(filepath.Join(dir, "log.csv"))
	if want := "step,epoch,lr,loss,accuracy,test_loss,test_accuracy\n1,0,0,3,,,\n2,0.5,0.1,2,0.75,+Inf,1\n"; string(table) != want {
		t.Errorf("got\n%swant\n%s", table, want)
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
