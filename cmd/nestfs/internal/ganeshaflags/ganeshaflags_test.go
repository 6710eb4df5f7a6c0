package ganeshaflags

import (
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestTheGaneshaRuleForTheServersAddress(t *testing.T) {
	const all = "-provisioner=a/b --grace-period 0 -enable-xfs-quota -device-based-fsids=false -v 4 " +
		"-leader-elect=true -export-subnet=* -max-exports=3 -log_dir /x"
	for _, c := range []struct{ args, node, service, podIP, want string }{
		{"-kubeconfig=k -server-hostname=given", "node", "service", "10.0.0.1", "given"},
		{all, "node", "service", "10.0.0.1", "node"},
		{all, "", "service", "10.0.0.1", ""},
		{all, "", "", "10.0.0.1", "10.0.0.1"},
	} {
		t.Setenv("NODE_NAME", c.node)
		t.Setenv("SERVICE_NAME", c.service)
		t.Setenv("POD_IP", c.podIP)
		o, err := Parse(strings.Fields(c.args))
		must.OK(t, err)
		if o.ServerHostname != c.want || !Match(strings.Fields(c.args)) {
			t.Errorf("%+v: got %q", c, o.ServerHostname)
		}
	}
}
