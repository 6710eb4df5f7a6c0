//go:build linux

package fusefs

import (
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/nestfs/nestfs/test/must"
)

func TestANodeLastsUntilEachLookupIsForgotten(t *testing.T) {
	var ns nodes
	root := ns.init("root")
	n := ns.give("file")
	must.Equal(t, "the same file again", ns.give("file"), n)
	root.bind("a", n)
	root.bind("b", n)
	ns.forget(n, 1)
	must.Equal(t, "the node after one of two", ns.use(n.id), n)
	ns.forget(n, 1)
	must.Equal(t, "nodes", len(ns.byID), 1)
	must.Equal(t, "names", len(root.children), 0)
	must.Equal(t, "its id is used again", ns.give("file").id == n.id, false)
	ns.forget(root, 1)
	must.Equal(t, "the root", ns.use(fuse.FUSE_ROOT_ID), root)
}

func TestANameLeadsToOneNode(t *testing.T) {
	var ns nodes
	root, old, next := ns.init("root"), ns.give("old"), ns.give("next")
	root.bind("f", old)
	root.bind("f", next)
	root.bind("f", next)
	must.Equal(t, "the old file's names", len(old.names), 0)
	must.Equal(t, "the next one's", len(next.names), 1)
	ns.forget(old, 1)
	must.Equal(t, "the child", root.children["f"], next)
	root.bind("f", nil)
	must.Equal(t, "names of a file that is missing", len(next.names)+len(root.children), 0)
}

func TestAFileKeepsNoNameInAForgottenDirectory(t *testing.T) {
	var ns nodes
	root, dir, linked := ns.init("root"), ns.give("dir"), ns.give("linked")
	dir.bind("a", linked)
	root.bind("b", linked)
	ns.forget(dir, 1)
	must.Equal(t, "names", len(linked.names), 1)
	must.Equal(t, "the name", linked.names[0], name{root, "b"})
}
