//go:build linux

package classes

import (
	"fmt"
	"strings"
	"testing"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
	"github.com/nestfs/nestfs/provisioner/internal/identity"
)

func TestClassParameters(t *testing.T) {
	here := identity.Endpoint{Host: "10.0.0.1", NFSPort: 2049, MountPort: 20048}
	own, old := (*ganesha.StandIn)(nil), &ganesha.StandIn{}
	for _, c := range []struct {
		parameters, options string
		standIn             *ganesha.StandIn
		want                string
	}{
		{"", "", own, "-1:-1 2777 squash:false enforce:true archive:false strict"},
		{"durability=standard", "", own, "-1:-1 2777 squash:false enforce:true archive:false strict"},
		{
			"UID=5;Gid= 6 ;MODE=0750;rootsquash=True;ENFORCECAPACITY=false;onDelete=Archive;durability=None", "", own,
			"5:6 750 squash:true enforce:false archive:true none",
		},
		{"gid=7", "", old, "-1:7 2071"},
		{"gid=None", "", old, "-1:-1 2777"},
		{
			"", "retrans=2,timeo=30;nfsvers=3", own,
			"[tcp port=2049 mountport=20048 mountvers=3 addr=10.0.0.1 retrans=2 timeo=30 nfsvers=3]",
		},
		{
			"mountOptions=soft,noatime", "hard;port=1;vers=4.0", own,
			"[vers=3 tcp mountport=20048 mountvers=3 addr=10.0.0.1 noatime hard port=1] v4:true",
		},
		{"", "noatime;vers=4", own, "[tcp port=2049 addr=10.0.0.1 vers=4.2 noatime] v4:false"},
		{"sqash=true", "", own, `unknown parameter "sqash"; the known ones are csi, devices,`},
		{"Devices=true;rootSquash=true", "", own, "only root can make"},
		{"gid=1;GID=2", "", own, "remove one"},
		{"mode=999", "", own, "octal"},
		{"uid=-1", "", own, "use a number"},
		{"onDelete=keep", "", own, "delete or archive"},
		{"", "noatime nfsvers=4.1", own, "addr=10.0.0.1 vers=4.1 noatime] v4:false"},
		{"", "NFSVERS=4.1", own, "addr=10.0.0.1 vers=4.1] v4:false"},
		{"mountOptions=proto=TCP", "", own, "addr=10.0.0.1 proto=tcp]"},
		{"", "hard;root_squash", own, "the mount option root_squash, which belongs in /etc/exports"},
		{"", "sloppy;root_squash", own, "sloppy root_squash]"},
		{"", "udp", own, "over TCP"},
		{"", "vers=2", own, "speaks 3"},
	} {
		class := &storagev1.StorageClass{Parameters: map[string]string{}, MountOptions: strings.Split(c.options, ";")}
		for pair := range strings.SplitSeq(c.parameters, ";") {
			if key, value, found := strings.Cut(pair, "="); found {
				class.Parameters[key] = value
			}
		}
		p, err := Parse(class, true, c.standIn)
		got := fmt.Sprintf("%d:%d %o squash:%t enforce:%t archive:%t %s %v v4:%t",
			p.Root.UID, p.Root.GID, p.Root.Mode, p.RootSquash, p.Enforce, p.Archive, p.Durability,
			here.MountOptions(p.MountOptions), p.GaveUpV4)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: got %s, want %s", c.parameters, c.options, got, c.want)
		}
	}
}
