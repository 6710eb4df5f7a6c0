//go:build linux

// Package blockmap attaches files to loop devices, finds disks, and puts
// devices where programs expect them. It is made for containers and nested
// nodes: it uses system calls and sysfs alone, needs no udev, and does not
// trust /dev, which may be a stale copy.
//
// Every step can be repeated, and undoing what is not there succeeds. Errors
// wrap one of this package's Err values where one fits.
//
// A loop device whose file is on a dead server may block whoever asks about it.
// [Loops] therefore reads only sysfs, and the other functions touch no device
// but those they are about, except for [Tagged], which gives up on slow ones.
package blockmap
