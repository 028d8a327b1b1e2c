package engine

import "github.com/latte/latte/internal/frontend/caffe"

func readCaffe(path string, shapes map[string][]int) (*Net, error) {
	model, net, err := translateCaffe(path, caffe.Options{Shapes: shapes})
	if err == nil {
		net.Warnings = model.Borrowed
		net.Unreadable = "Caffe's databases are not read: name other data with lattec convert --train and --test, and use the net.yaml that it writes"
	}
	return net, err
}

func translateCaffe(path string, o caffe.Options) (*caffe.Model, *Net, error) {
	model, err := caffe.Read(path, o)
	if err != nil {
		return nil, nil, err
	}
	file, err := model.File()
	if err != nil {
		return nil, nil, err
	}
	net, err := fromFile(file)
	return model, net, err
}
