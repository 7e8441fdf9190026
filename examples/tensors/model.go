package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// A model is an ordinary Go value, with no method or tag for sending it.
type model struct {
	Name    string
	Saved   time.Time
	Tensors map[string]tensor
}

type tensor struct {
	Shape []int
	Data  []float32
}

// train stands for training: it returns the same model each time.
func train() *model {
	const width, vocabulary = 256, 1000
	random := rand.New(rand.NewPCG(1, 2))
	matrix := func(rows, columns int) tensor {
		t := tensor{Shape: []int{rows, columns}, Data: make([]float32, rows*columns)}
		for i := range t.Data {
			t.Data[i] = random.Float32()
		}
		return t
	}
	m := &model{
		Name:    "tiny",
		Saved:   time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC),
		Tensors: map[string]tensor{"embedding": matrix(vocabulary, width)},
	}
	for layer := range 4 {
		m.Tensors[fmt.Sprint("layer", layer, ".weight")] = matrix(width, width)
		m.Tensors[fmt.Sprint("layer", layer, ".bias")] = matrix(1, width)
	}
	return m
}
