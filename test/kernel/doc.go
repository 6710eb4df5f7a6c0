// Package kernel tests nestfs against the Linux kernel: its NFS client, in a
// guest, and its file systems and loop devices. Run it as root:
//
//	test/run kernel
//
// With -short, the long loads are cut down or left out.
package kernel
