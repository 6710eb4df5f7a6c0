package main

import (
	"github.com/spf13/pflag"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/locate"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
)

const defaultDir = "./data"

func addDirFlags(flags *pflag.FlagSet, dir, stateDir *string) {
	flags.StringVar(dir, "dir", defaultDir, "the data `directory`, which the image sets to /export")
	flags.StringVar(stateDir, "state-dir", "", "the `directory` for the server's own records (default DIR/.nestfs)")
}

func addClusterFlags(flags *pflag.FlagSet, c *cluster.Config) {
	c.UserAgent = "nestfs/" + versionString()
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "",
		"the cluster's kubeconfig `file` (default: as kubectl finds it, or else the pod's)")
	flags.StringVar(&c.Context, "context", "", "the `name` of a context in the kubeconfig (default: its current one)")
}

func addClaimFlags(flags *pflag.FlagSet, c *sides.Claims) {
	c.Say = say
	addClusterFlags(flags, &c.Cluster)
	flags.StringVarP(&c.Namespace, "namespace", "n", "",
		"the `namespace` of a claim that names none (default: the context's)")
}

func addSearchFlags(flags *pflag.FlagSet, s *locate.Search) {
	s.OnlyLocal = func() bool { return flags.Changed("dir") || flags.Changed("state-dir") }
	addDirFlags(flags, &s.Dir, &s.StateDir)
	addClusterFlags(flags, &s.Cluster)
	flags.StringVarP(&s.Namespace, "namespace", "n", "", "only the servers in this `namespace` (default: all)")
}
