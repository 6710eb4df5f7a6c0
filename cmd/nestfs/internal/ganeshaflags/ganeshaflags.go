// Package ganeshaflags reads the command line of the Ganesha provisioner, whose image nestfs replaces.
package ganeshaflags

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
)

// Flags are what a command line asks for.
type Flags struct {
	Provisioner, Master, Kubeconfig string
	// ServerHostname is the address for PVs, or "" for the Service's cluster IP.
	ServerHostname string
	// MaxVolumes is nil for no limit.
	MaxVolumes *int

	set                   *flag.FlagSet
	runServer, useGanesha bool
	maxExports            int
}

// needless says why each of these flags has no effect here.
var needless = map[string]string{
	"grace-period":       "locks outlive a restart, so there is no grace period",
	"enable-xfs-quota":   "claim sizes are enforced on any file system",
	"export-subnet":      "it had no effect under Ganesha either; NESTFS_ALLOW limits who may mount",
	"device-based-fsids": "handles never depend on the device",
	"leader-elect":       "one process at a time holds a data directory",

	"failed-retry-threshold": "claims are tried again until they succeed",

	"v": logFlag, "vmodule": logFlag, "logtostderr": logFlag, "alsologtostderr": logFlag,
	"stderrthreshold": logFlag, "log_dir": logFlag, "log_backtrace_at": logFlag,
}

const logFlag = "the log goes to standard error, at NESTFS_LOG_LEVEL"

func define() *Flags {
	g := &Flags{set: flag.NewFlagSet("nestfs", flag.ContinueOnError)}
	g.set.SetOutput(io.Discard)
	g.set.StringVar(&g.Provisioner, "provisioner", "example.com/nfs", "")
	g.set.StringVar(&g.Master, "master", "", "")
	g.set.StringVar(&g.Kubeconfig, "kubeconfig", "", "")
	g.set.StringVar(&g.ServerHostname, "server-hostname", "", "")
	g.set.BoolVar(&g.runServer, "run-server", true, "")
	g.set.BoolVar(&g.useGanesha, "use-ganesha", true, "")
	g.set.IntVar(&g.maxExports, "max-exports", -1, "")
	for name := range needless {
		switch name {
		case "enable-xfs-quota", "device-based-fsids", "leader-elect", "logtostderr", "alsologtostderr":
			g.set.Bool(name, false, "")
		default:
			g.set.String(name, "", "")
		}
	}
	return g
}

// Match reports whether a command line starts with one of the provisioner's flags.
func Match(args []string) bool {
	if len(args) == 0 || !strings.HasPrefix(args[0], "-") || len(args) == 1 && args[0] == "-v" {
		return false
	}
	name, _, _ := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
	return define().set.Lookup(name) != nil
}

// Parse reads a command line, and the variables that the provisioner took its address from.
func Parse(args []string) (*Flags, error) {
	g := define()
	err := g.set.Parse(args)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; these are the Ganesha provisioner's flags, and nestfs serve --help lists ours", err)
	case g.set.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag; put a command first, and write a boolean as -flag=false",
			g.set.Arg(0))
	case !g.runServer || !g.useGanesha:
		return nil, errors.New("nestfs is its own NFS server, so -run-server and -use-ganesha must be true; " +
			"to provision on another server, use csi-driver-nfs or nfs-subdir-external-provisioner")
	case g.Provisioner == "":
		return nil, errors.New("-provisioner is empty; give the name that your class has, such as example.com/nfs")
	}
	if g.maxExports >= 0 {
		g.MaxVolumes = new(max(0, g.maxExports-1)) // its pseudo root counted as one
	}
	g.ServerHostname, err = g.address()
	return g, err
}

// LogIgnored tells of each flag that was given and has no effect.
func (g *Flags) LogIgnored(log *slog.Logger) {
	g.set.Visit(func(f *flag.Flag) {
		if why := needless[f.Name]; why != "" {
			log.Info("ignoring -"+f.Name, "because", why)
		}
	})
}

// address follows the provisioner's rule.
func (g *Flags) address() (string, error) {
	switch outside := g.Master != "" || g.Kubeconfig != ""; {
	case g.ServerHostname != "":
		return g.ServerHostname, nil
	case outside:
		name, _ := os.Hostname() // an empty name fails below
		addrs, err := net.LookupHost(name)
		if err != nil {
			return "", fmt.Errorf("the host name %q has no address; pass -server-hostname", name)
		}
		return addrs[0], nil
	case os.Getenv("NODE_NAME") == "" && os.Getenv("SERVICE_NAME") != "":
		return "", nil
	}
	if address := cmp.Or(os.Getenv("NODE_NAME"), os.Getenv("POD_IP")); address != "" {
		return address, nil
	}
	return "", errors.New("PVs need an address for this server; set SERVICE_NAME, NODE_NAME or POD_IP in the pod")
}
