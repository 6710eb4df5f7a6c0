// Package crash kills the real server at chosen system calls, and checks that a
// change which its client repeats is made once. It needs no guest, but it must be
// allowed to trace another process, which usually takes root.
package crash
