//go:build linux

package nfs4

import "testing"

const stranger = 7

func TestAClientsNameBelongsToItsPrincipal(t *testing.T) {
	const update = 0x4000_0000
	f := newFixture(t)
	c := f.connect("a")
	asStranger := func(operation []byte) reply { return f.serve(stranger, request(2, operation)) }
	inUse := failed(opExchangeID, clidInUse)

	asStranger(exchangeID("a", 1, 0)).is("the id is not given away", inUse)
	asStranger(exchangeID("a", 2, 0)).is("nor is the client taken to have restarted", inUse)
	asStranger(exchangeID("a", 1, update)).is("an update", failed(opExchangeID, perm))
	c.open("f", forRead)
	c.do(op(opDestroySession, c.session)).is("the client is undisturbed", did(opDestroySession))
	asStranger(exchangeID("a", 2, 0)).is("an open alone keeps the name", inUse)

	f.pass(lease + 1)
	r := asStranger(exchangeID("a", 2, 0))
	r.is("the name is free once the lease has run out", introduced(r.chosen(opExchangeID, 8), 1, 0))

	idle := f.connect("b")
	f.alone(op(opDestroySession, idle.session)).is("leaving no state", did(opDestroySession))
	r = asStranger(exchangeID("b", 1, 0))
	r.is("a name with no state is free", introduced(r.chosen(opExchangeID, 8), 1, 0))
	f.alone(createSession(idle.id, 2, 0, usualChannel)).is("and its id is gone", failed(opCreateSession, staleClientID))
}

func TestOnlyItsPrincipalConfirmsAClient(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	restarted := f.alone(exchangeID("a", 2, 0)).chosen(opExchangeID, 8)
	f.serve(stranger, request(2, createSession(restarted, 1, 0, usualChannel))).
		is("another's id", failed(opCreateSession, clidInUse))
	c.do().is("the earlier run goes on")
	f.alone(createSession(restarted, 1, 0, usualChannel)).chosen(opCreateSession, 16)
	// Without state protection, a further session is anyone's to make.
	f.serve(stranger, request(2, createSession(restarted, 2, 0, usualChannel))).chosen(opCreateSession, 16)
}
