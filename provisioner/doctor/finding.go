// Package doctor finds out why storage does not work, and says what to do. It
// examines a machine, a server or a cluster, and changes nothing that is not its own.
package doctor

import "fmt"

// A Status is how a check came out.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Skipped Status = "skip" // it could not be checked from here
	Warning Status = "warn" // something is missing that not everyone needs
	Failure Status = "fail"
)

// A Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Remedy is set for every warning and failure.
	Remedy string `json:"remedy,omitempty"`
}

func ok(check, format string, args ...any) Finding {
	return Finding{Check: check, Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func skipped(check string, why error) Finding {
	return Finding{Check: check, Status: Skipped, Detail: why.Error()}
}

func warning(check, detail, remedy string) Finding { return Finding{check, Warning, detail, remedy} }

func failure(check, detail, remedy string) Finding { return Finding{check, Failure, detail, remedy} }

// orOK returns what was found wrong, or else one line that says that nothing was.
func orOK(found []Finding, check, format string, args ...any) []Finding {
	if len(found) == 0 {
		return []Finding{ok(check, format, args...)}
	}
	return found
}
