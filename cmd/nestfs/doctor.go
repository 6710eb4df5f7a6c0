package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/provisioner/doctor"
	"github.com/nestfs/nestfs/provisioner/finding"
)

type doctorOptions struct {
	cluster
	output
	server, dir, provisioner, nodeName string
}

func doctorCommand() *cobra.Command {
	var o doctorOptions
	cmd := &cobra.Command{
		Use: "doctor", Short: "Find out what is wrong, and what to do about it", Args: cobra.NoArgs,
		Long: "Check this machine and, if there is a kubeconfig, the cluster. With --server, check one export instead.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings, err := o.examine(cmd)
			if err != nil {
				return err
			}
			err = printList(cmd.OutOrStdout(), o.output, findings, "", func(f finding.Finding) []string {
				if f.Remedy != "" {
					f.Detail += " => " + f.Remedy
				}
				return []string{strings.ToUpper(string(f.Status)), f.Check + ": " + f.Detail}
			})
			failed := slices.DeleteFunc(findings, func(f finding.Finding) bool { return f.Status != finding.Failure })
			if len(failed) > 0 {
				return fmt.Errorf("%d of the checks failed", len(failed))
			}
			return err
		},
	}
	flags := cmd.Flags()
	o.addFlags(flags)
	o.addFlag(flags)
	flags.StringVar(&o.server, "server", "", "mount, write, read and lock at `ADDRESS[:PORT][:PATH]`")
	flags.StringVar(&o.dir, "dir", "", "a data `directory` to check")
	flags.StringVar(&o.provisioner, "provisioner", "", "a provisioner `name` that nestfs has taken over")
	flags.StringVar(&o.nodeName, "node-name", "",
		"check this machine as the Kubernetes node of this `name`, and not the cluster")
	return cmd
}

func (o *doctorOptions) examine(cmd *cobra.Command) ([]finding.Finding, error) {
	if o.server != "" || o.nodeName != "" {
		return o.examineHere(cmd.Context(), false)
	}
	api, err := o.connect(commandTimeout)
	if errors.Is(err, errNoCluster) {
		return o.examineHere(cmd.Context(), false)
	} else if err != nil {
		return nil, err
	}
	findings, err := o.examineHere(cmd.Context(), true)
	options := doctor.ClusterOptions{Provisioner: o.provisioner, Namespace: api.namespace}
	return append(findings, doctor.Cluster(cmd.Context(), api.client, options)...), err
}
