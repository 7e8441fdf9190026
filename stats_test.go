package darter

import (
	"reflect"
	"testing"
)

func TestStatsAddEveryField(t *testing.T) {
	var one, sum Stats
	for field, value := range reflect.ValueOf(&one).Elem().Fields() {
		value.Set(reflect.ValueOf(field.Index[0] + 1).Convert(field.Type))
	}
	sum.add(one)
	sum.add(one)
	for field, value := range reflect.ValueOf(sum).Fields() {
		if want := reflect.ValueOf(2 * (field.Index[0] + 1)).Convert(field.Type); !value.Equal(want) {
			t.Errorf("%s is %v, want %v", field.Name, value, want)
		}
	}
}
