// Package must ends a test at its first error. The tests of every other package share it.
package must

import "testing"

// OK ends the test unless each of errs is nil.
func OK(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}
