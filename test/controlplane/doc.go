// Package controlplane tests the provisioner against a real API server. The
// cluster has no nodes, so each server is a local process with its pod's
// account and environment. Run it with test/run controlplane.
package controlplane
