package ganeshaflags

import (
	"log/slog"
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

func TestOurOwnCommandLinesDoNotMatch(t *testing.T) {
	for _, line := range []string{"", "-v", "--version", "--help", "serve --provisioner=a/b"} {
		if Match(strings.Fields(line)) {
			t.Errorf("%q matches", line)
		}
	}
}

func TestMaxExportsCountsThePseudoRoot(t *testing.T) {
	for exports, want := range map[string]*int{"-1": nil, "0": new(0), "1": new(0), "3": new(2)} {
		g, err := Parse([]string{"-server-hostname=here", "-max-exports", exports})
		must.OK(t, err)
		if (g.MaxVolumes == nil) != (want == nil) || want != nil && *g.MaxVolumes != *want {
			t.Errorf("-max-exports=%s gives the wrong limit", exports)
		}
	}
}

func TestOnlyTheFlagsThatHaveNoEffectAreLogged(t *testing.T) {
	g, err := Parse([]string{"-server-hostname=here", "-grace-period=0"})
	must.OK(t, err)
	var out strings.Builder
	g.LogIgnored(slog.New(slog.NewTextHandler(&out, nil)))
	if got := out.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "ignoring -grace-period") {
		t.Error(got)
	}
}
