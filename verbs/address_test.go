package verbs_test

import (
	"encoding/json"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// Programs of different releases exchange these. A tag on a field, or a method with which a GID
// marshals itself, would part them and still compile.
func TestAddressesOfTheFirstRelease(t *testing.T) {
	const text = `{
		"Address": {"GID": [254,128,0,0,0,0,0,0,0,0,0,0,0,0,0,1], "QPN": 2, "PSN": 3, "MTU": 4, "LID": 5, "UDPPort": 6, "Via": 7},
		"Remote": {"Addr": 8, "Key": 9}
	}`
	type exchange struct {
		Address verbs.QPAddress
		Remote  verbs.Remote
	}
	want := exchange{
		verbs.QPAddress{GID: verbs.GID{0xfe, 0x80, 15: 1}, QPN: 2, PSN: 3, MTU: 4, LID: 5, UDPPort: 6, Via: 7},
		verbs.Remote{Addr: 8, Key: 9},
	}
	var got exchange
	if rig.Check(t, json.Unmarshal([]byte(text), &got)); got != want {
		t.Errorf("it is read as %+v", got)
	}
	if written, err := json.Marshal(want.Address.GID); err != nil || written[0] != '[' {
		t.Errorf("a GID is written as %s, with the error %v", written, err)
	}
}
