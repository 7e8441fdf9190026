package transport

import (
	"reflect"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

func TestSettingsBecomeOptions(t *testing.T) {
	for setting, text := range map[Setting]string{TrafficClass: "104", ServiceLevel: "010", PartitionKey: "0x80Ab"} {
		t.Setenv(setting.Variable, "")
		rig.Check(t, setting.Set(text))
	}
	want := ibverbs.Options{Adapter: "mlx5_0", TrafficClass: new(uint8(104)), ServiceLevel: new(uint8(10)), PartitionKey: 0x80ab}
	if got, err := adapterOptions("mlx5_0"); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("the options are %+v, %v", got, err)
	}
	t.Setenv(TrafficClass.Variable, "")
	t.Setenv(ServiceLevel.Variable, "0")
	want.TrafficClass, want.ServiceLevel = nil, new(uint8(0))
	if got, err := adapterOptions("mlx5_0"); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("with no class and the level 0, the options are %+v, %v", got, err)
	}
	t.Setenv(ServiceLevel.Variable, "16")
	rig.Is(t, CheckEnvironment(), verbs.ErrInvalid)
}
