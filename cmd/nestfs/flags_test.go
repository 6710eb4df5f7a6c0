//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/nestfs/nestfs/test/must"
)

func TestAVariableThatNoFlagHasIsNamed(t *testing.T) {
	cmd := command("version")
	cmd.Env = append(cmd.Env, "NESTFS_READONLY=true", "nestfs_allow=10.0.0.1", "NESTFS_PORT=2049")
	out, err := cmd.CombinedOutput()
	must.OK(t, err)
	must.Contains(t, string(out), "NESTFS_READONLY is ignored; did you mean NESTFS_READ_ONLY?",
		"nestfs_allow is ignored; did you mean NESTFS_ALLOW?", "NESTFS_PORT is ignored")
}

func TestTheVariablesOfServicesAndOfOtherCommandsAreNoMistake(t *testing.T) {
	environment := strings.Fields(`NESTFS_PORT=tcp://10.0.0.1:2049 NESTFS_NFS_PORT=udp://10.0.0.1:111
		NESTFS_SERVICE_HOST=10.0.0.1 NESTFS_1_SERVICE_PORT=2049 NESTFS_SERVICE_PORT_NFS_UDP=2049
		NESTFS_PORT_111_UDP_PROTO=udp NESTFS_PORT_2049_TCP_ADDR=10.0.0.1 NESTFS_EMPTY=
		NESTFS_DIR=/export NESTFS_NODE_NAME=a NESTFS_ROLLBACK_COMMAND=x HOME=/`)
	if warnings := strayVariables(environment, variablesOf(newRoot())); warnings != nil {
		t.Fatal(warnings)
	}
}

func TestAVariableGivesAllowEachOfItsLines(t *testing.T) {
	for _, value := range []string{"10.0.0.0/8, ::1", `"10.0.0.0/8","::1"`, "# a\n10.0.0.0/8\r\n::1\n", " ,"} {
		t.Setenv("NESTFS_ALLOW", value)
		var o serveOptions
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		o.addFlags(flags)
		must.OK(t, applyEnvironment(flags))
		if !slices.Equal(o.Allow, []string{value}) {
			t.Errorf("%q became %q", value, o.Allow)
		}
	}
}

func TestAFirstFlagIsGaneshasOnlyOnLinux(t *testing.T) {
	for system, want := range map[string]bool{"linux": true, "darwin": false, "windows": false} {
		if got := replacesGanesha(system, []string{"--kubeconfig", "config", "volumes"}); got != want {
			t.Errorf("on %s, got %v", system, got)
		}
	}
}

func TestVariablesThatGaneshasFlagsOverruleAreNamed(t *testing.T) {
	cmd := command("-server-hostname=here", "-provisioner=a/b")
	cmd.Env = append(cmd.Env, "NESTFS_PROVISIONER=c/d", "NESTFS_DIR="+t.TempDir()+"/missing")
	out, _ := cmd.CombinedOutput() // it stops at the missing directory
	must.Contains(t, string(out),
		"NESTFS_PROVISIONER is ignored; with the Ganesha provisioner's flags, use -provisioner")
}

func TestServeTakesADirectoryAndAnAddressWithAPort(t *testing.T) {
	s := server{t.TempDir(), freePort(t), "127.0.0.1:" + freePort(t)}
	cmd := command(append(onePort, s.dir, "--listen=127.0.0.1:"+s.port, "--http-addr", s.web, "--read-only")...)
	cmd.Env = append(cmd.Env, "NESTFS_DIR=/nonexistent") // the image sets one
	s.run(t, cmd, "Serving "+s.dir, "port="+s.port)
	page, err := s.get(t, "/")
	must.OK(t, err)
	must.Contains(t, page, "All is well", "read-only", "sudo mount -t nfs -o vers=4.2,tcp,port="+s.port)
}
