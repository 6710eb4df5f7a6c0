//go:build linux

package nfs4

import (
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestOnlyACallThatMadeAChangeIsAnsweredInASessionThatIsGone(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	at := f.at(".")
	removeF, removeL, missing := op(opRemove, text("f")), op(opRemove, text("l")), op(opRemove, text("new"))
	calls := [][]byte{
		request(2, c.sequenceOp(1, 1, 1), at, removeF),
		request(2, c.sequenceOp(1, 2, 1), at, missing),
		request(2, c.sequenceOp(1, 3, 1), at, missing, removeL),
	}
	for _, call := range calls {
		f.serve(0, call)
	}
	f.restart()
	f.put("f", "second")
	f.put("new", "second")

	if status := string(f.serve(0, calls[0]).bytes[:4]); status != string(words(0)) {
		t.Errorf("the removal's repeat got status %x", status)
	}
	f.serve(0, calls[1]).is("one that had failed", failed(opSequence, badSession))
	f.serve(0, calls[2]).is("one that had not got as far as a change", failed(opSequence, badSession))
	f.serve(7, calls[0]).is("another user's", failed(opSequence, badSession))
	for _, name := range []string{"f", "new", "l"} {
		_, err := os.Lstat(f.dir + "/" + name)
		must.OK(f.t, err)
	}
}

func TestAReplyThatCannotBeKeptIsRefusedBeforeAnythingIsDone(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	c.session = f.alone(createSession(c.id, 2, 0, channel(4096, 4096, 10, 8, slots))).chosen(opCreateSession, 16)
	f.alone(c.sequenceOp(1, 0, 1)).is("SEQUENCE alone", failed(opSequence, repTooBigToCache))
	f.alone(c.sequenceOp(1, 0, 0)).is("which has not moved the slot", c.sequenceResult(1, 0))

	c.session = f.alone(createSession(c.id, 3, 0, channel(4096, 4096, 110, 8, slots))).chosen(opCreateSession, 16)
	f.alone(c.sequenceOp(1, 0, 1), f.at("."), op(opRemove, text("f"))).
		is("a removal", c.sequenceResult(1, 0), there, failed(opRemove, repTooBigToCache))
	_, err := os.Lstat(f.dir + "/f")
	must.OK(f.t, err)
}
