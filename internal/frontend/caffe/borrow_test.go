package caffe_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/latte/latte/internal/frontend/caffe"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestShapeComesFromTheDeployNet(t *testing.T) {
	const (
		product = `layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: %d %s } }`
		data    = `layer { name: "in" type: "Data" top: "data" top: "label" transform_param { force_gray: true } }`
		loss    = `layer { type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" }`
	)
	deploy := func(item string, units int) string {
		return `input: "data" input_shape { dim: [10, ` + item + `] } ` + fmt.Sprintf(product, units, "")
	}
	for name, c := range map[string]struct {
		beside []string
		given  []int
		want   string
	}{
		"alone":          {nil, nil, "[1, -1, -1]"},
		"its deploy net": {[]string{"broken {", deploy("1, 5, 6", 2), deploy("1, 9, 9", 3)}, nil, "[1, 5, 6]"},
		"another net":    {[]string{deploy("1, 5, 6", 3)}, nil, "[1, -1, -1]"},
		"other channels": {[]string{deploy("3, 5, 6", 2)}, nil, "[1, -1, -1]"},
		"two that vary":  {[]string{deploy("1, 5, 6", 2), deploy("1, 9, 9", 2)}, nil, "[1, -1, -1]"},
		"a given shape":  {[]string{deploy("1, 5, 6", 2)}, []int{1, 1, 4, 4}, "[1, 4, 4]"},
	} {
		dir := t.TempDir()
		for i, text := range c.beside {
			testenv.Write(t, dir, fmt.Sprintf("deploy%d.prototxt", i), text)
		}
		path := testenv.Write(t, dir, "train.prototxt", data+fmt.Sprintf(product, 2, `weight_filler { type: "xavier" }`)+loss)
		model := must(caffe.Read(path, caffe.Options{Shapes: map[string][]int{"data": c.given}}))(t)
		if text := string(must(model.YAML())(t)); !strings.Contains(text, "data: "+c.want) {
			t.Errorf("%s: want the shape %s in\n%s", name, c.want, text)
		}
		if said := strings.Contains(fmt.Sprint(model.Borrowed), "deploy1.prototxt"); said != (name == "its deploy net") {
			t.Errorf("%s: the notes are %q", name, model.Borrowed)
		}
	}
}

func TestShapeComesFromTheMeanFile(t *testing.T) {
	const mean = "\x08\x01\x10\x03\x18\x08\x20\x09" // a BlobProto of shape 1 x 3 x 8 x 9
	for _, c := range []struct{ content, crop, want string }{
		{mean, "", "[3, 8, 9]"}, {mean, "crop_size: 5", "[3, 5, 5]"}, {mean[:5], "", "[-1, -1, -1]"}, {"", "", "[-1, -1, -1]"},
	} {
		dir := t.TempDir()
		testenv.Write(t, dir, "mean.binaryproto", c.content)
		path := testenv.Write(t, dir, "train.prototxt", `
			layer { type: "Data" top: "data" transform_param { mean_file: "examples/cifar10/mean.binaryproto" `+c.crop+` } }
			layer { type: "ReLU" bottom: "data" top: "y" }`)
		if text := string(must(must(caffe.Read(path, caffe.Options{}))(t).YAML())(t)); !strings.Contains(text, "data: "+c.want) {
			t.Errorf("want the shape %s in\n%s", c.want, text)
		}
	}
}

func TestDataNeedsNoShape(t *testing.T) {
	path := testenv.Write(t, t.TempDir(), "train.prototxt", `layer { type: "Data" top: "data" } layer { type: "ReLU" bottom: "data" top: "y" }`)
	for _, file := range []string{"", "images.npy"} {
		notes := must(caffe.Read(path, caffe.Options{Train: map[string]string{"data": file}}))(t).Notes
		if asks := strings.Contains(fmt.Sprint(notes), "--shape"); asks != (file == "") {
			t.Errorf("with the data %q, the notes are %q", file, notes)
		}
	}
}
