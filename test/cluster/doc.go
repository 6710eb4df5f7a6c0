// Package cluster tests the chart on real nodes, with a real kubelet and the kernel's NFS client.
//
// The files named any_* need only a kubeconfig, and touch nothing that they did not make. Their pods have
// only BusyBox and the probe. test/run anycluster runs them alone, against a release that is installed.
//
// The other files kill servers, restart nodes and look inside them, so they need the rig.
// test/run cluster and test/run nested run both kinds.
package cluster
