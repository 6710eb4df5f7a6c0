package wording

import (
	"strings"
	"testing"
)

func TestALongListIsCutShortAndCounted(t *testing.T) {
	items := strings.Fields("a b c d e f g h i j k l")
	const ten = "a, b, c, d, e, f, g, h, i, j"
	for length, want := range map[int]string{0: "", 1: "a", 10: ten, 12: ten + " and 2 more"} {
		if got := JoinFew(items[:length]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheRepairOfAnAddressCanBeTypedAsItStands(t *testing.T) {
	got := AddressRepair("nfs/front", "10.0.0.1")
	for _, command := range []string{
		"kubectl -n nfs delete service front,", "-n nfs --reuse-values --set service.clusterIPs.front=10.0.0.1",
	} {
		if !strings.Contains(got, command) {
			t.Errorf("%q lacks %q", got, command)
		}
	}
}
