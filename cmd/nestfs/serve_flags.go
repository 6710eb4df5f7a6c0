//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nestfs/nestfs/nfsserver"
)

type serveOptions struct {
	location
	cluster
	flags *pflag.FlagSet

	listen, httpAddr                          string
	nfsPort, mountPort, lockPort, portmapPort uint16
	size, durability                          string
	readOnly, rootSquash, devices             bool
	allow                                     []string
	nfs4                                      bool
	lease                                     time.Duration
	logLevel                                  string

	provisioner, serverHostname, statefulSetPod string
	// Only the Ganesha provisioner's flags set these.
	ganesha    bool
	maxVolumes *int
}

func (o *serveOptions) addFlags(flags *pflag.FlagSet) {
	o.flags = flags
	o.location.addFlags(flags)
	o.cluster.addFlags(flags)
	flags.StringVar(&o.listen, "listen", "",
		"the `address` to listen on, with or without the NFS port "+
			"(default 127.0.0.1; every address with --provisioner)")
	flags.Uint16Var(&o.nfsPort, "nfs-port", 2049, "the `port` for NFS, where every other program answers too")
	flags.Uint16Var(&o.mountPort, "mount-port", 20048, "the `port` for MOUNT; 0 for none")
	flags.Uint16Var(&o.lockPort, "lock-port", 32803, "the `port` for locks; 0 for none")
	flags.Uint16Var(&o.portmapPort, "portmap-port", 111, "the `port` for the port mapper, which locks need; 0 for none")
	flags.StringVar(&o.httpAddr, "http-addr", "",
		"the `host:port` for the status page, metrics and probes, or off (default port 9180 on the listen address)")
	flags.BoolVar(&o.nfs4, "nfs4", true, "serve NFS versions 4.1 and 4.2 beside version 3")
	flags.DurationVar(&o.lease, "nfs4-lease", nfsserver.DefaultLease,
		"how long a version 4 client may be silent before others can take its locks")
	flags.StringVar(&o.size, "size", "", "limit the export to this `quantity`, such as 10Gi")
	flags.BoolVar(&o.readOnly, "read-only", false, "refuse every change")
	flags.BoolVar(&o.rootSquash, "root-squash", false, "treat root on clients as nobody")
	flags.BoolVar(&o.devices, "devices", false, "let root on clients make device files, which needs CAP_MKNOD")
	flags.StringVar(&o.durability, "durability", string(nfsserver.Strict),
		"what survives a power cut, as a `mode`: strict or none")
	flags.StringArrayVar(&o.allow, "allow", nil, "answer only these `networks`, such as 10.0.0.0/8,192.168.1.5")
	flags.StringVar(&o.provisioner, "provisioner", "", "provision the claims of classes with this provisioner `name`")
	flags.StringVar(&o.serverHostname, "server-hostname", "",
		"the `address` to put in PVs (default: the cluster IP of $SERVICE_NAME)")
	flags.StringVar(&o.statefulSetPod, "statefulset-pod", "",
		"this pod's `name`, to share claims with the rest of its StatefulSet")
	addLogFlag(flags, &o.logLevel)
}

// volume returns what a standalone server exports.
func (o *serveOptions) volume() (c nfsserver.VolumeConfig, err error) {
	for flag, parameter := range map[string]string{
		"size":        "a claim's size",
		"root-squash": "the class parameter rootSquash",
		"durability":  "the class parameter durability",
		"devices":     "the class parameter devices",
	} {
		if o.provisioner != "" && o.flags.Changed(flag) {
			return c, fmt.Errorf("--%s is for a standalone server; with --provisioner, use %s", flag, parameter)
		}
	}
	if o.size != "" {
		q, err := resource.ParseQuantity(o.size)
		c.Limit = q.Value()
		if err != nil || c.Limit < 4096 || q.CmpInt64(1<<62) > 0 {
			return c, fmt.Errorf("--size is %q; use a quantity of 4Ki or more, such as 500Mi or 10Gi", o.size)
		}
	}
	if o.devices && o.rootSquash {
		return c, errors.New("--devices is for root, whom --root-squash turns into nobody; drop one of them")
	}
	c.RootSquash, c.Devices = o.rootSquash, o.devices
	c.Durability, err = nfsserver.ParseDurability(o.durability)
	return c, err
}

// complete fills in the defaults that depend on other flags.
func (o *serveOptions) complete() error {
	if err := o.splitListen(); err != nil {
		return err
	}
	if o.nfsPort == 0 {
		return errors.New("--nfs-port is 0; NFS needs a port, such as 2049")
	}
	usual := "127.0.0.1"
	if o.provisioner != "" {
		usual = "0.0.0.0"
	}
	o.listen = cmp.Or(strings.Trim(o.listen, "[]"), usual)
	if !o.flags.Changed("dir") && !o.ganesha {
		if err := os.MkdirAll(o.dir, 0o755); err != nil {
			return fmt.Errorf("%w; name a data directory with --dir", err)
		}
	}
	return nil
}

// splitListen takes a port in --listen as the NFS port.
func (o *serveOptions) splitListen() error {
	host, portText, err := net.SplitHostPort(o.listen)
	if hasPort := err == nil; !hasPort {
		return nil
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return fmt.Errorf("--listen is %q; use an address, or one with a port, such as 127.0.0.1:2049", o.listen)
	}
	if o.flags.Changed("nfs-port") && uint16(port) != o.nfsPort {
		return fmt.Errorf("--listen has the port %d, and --nfs-port is %d; drop one of them", port, o.nfsPort)
	}
	o.listen, o.nfsPort = cmp.Or(host, "0.0.0.0"), uint16(port)
	return nil
}
