//go:build linux

package fusefs

import (
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

func attrAt(change uint64) nfsclient.Attr {
	return nfsclient.Attr{Type: gonfs.FileTypeRegular, Change: change}
}

// later returns an instant after all so far, even on a coarse clock.
func later() instant {
	for before := now(); now() == before; {
	}
	return now()
}

func TestWhichAttributesAreBelieved(t *testing.T) {
	const none = 0
	// Each case starts with change 5 in the cache. Early is when a slow call began, before that was learnt.
	for name, test := range map[string]struct {
		then func(c *cachedAttr, early instant)
		want uint64
	}{
		"a newer answer": {func(c *cachedAttr, _ instant) {
			c.learn(attrAt(6), later())
		}, 6},
		"a slow answer that is newer": {func(c *cachedAttr, early instant) {
			c.learn(attrAt(6), early)
		}, 6},
		"not one that was overtaken": {func(c *cachedAttr, early instant) {
			c.learn(attrAt(4), early)
		}, 5},
		"a lower change that was asked for later": {func(c *cachedAttr, _ instant) {
			c.learn(attrAt(4), later())
		}, 4},
		"not a missing answer": {func(c *cachedAttr, _ instant) {
			c.learn(nfsclient.Attr{}, later())
		}, 5},
		"none after a change without a result": {func(c *cachedAttr, _ instant) {
			c.learnChange(nfsclient.Attr{}, later())
		}, none},
		"none that were asked for before a change": {func(c *cachedAttr, early instant) {
			c.expire()
			c.learn(attrAt(6), early)
		}, none},
		"none from a lookup while writes may be unsent": {func(c *cachedAttr, _ instant) {
			c.expire()
			c.isWritten = true
			c.learn(attrAt(6), later())
		}, none},
		"those from a call that waited for the writes, and lookups after it": {func(c *cachedAttr, _ instant) {
			c.expire()
			c.isWritten = true
			c.learnAfterWrites(attrAt(6), later())
			c.learn(attrAt(7), later())
		}, 7},
		"none that were asked for a second ago": {func(c *cachedAttr, _ instant) {
			c.learn(attrAt(6), now()-instant(time.Second))
		}, none},
	} {
		t.Run(name, func(t *testing.T) {
			var c cachedAttr
			early := now()
			c.learn(attrAt(5), later())
			test.then(&c, early)
			var believed uint64
			if c.validFor() > 0 {
				believed = c.attr.Change
			}
			must.Equal(t, "the change that is believed", believed, test.want)
		})
	}
}
