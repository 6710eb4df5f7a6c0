// Package cluster tests the chart on real nodes, with a real kubelet and the
// kernel's NFS client. Run it with test/run cluster, or test/run nested.
package cluster
