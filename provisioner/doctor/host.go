//go:build linux

package doctor

import (
	"fmt"
	"strings"

	"github.com/nestfs/nestfs/provisioner/internal/deadnode"
)

// Host checks that no container on this machine has died and left mounts or loop devices in the kernel.
func Host() []Finding {
	const check, remedy = "dead containers", "run sudo nestfs node rescue"
	remains, err := deadnode.Find()
	if err != nil {
		return []Finding{skipped(check, err)}
	}
	var found []Finding
	if len(remains.Mounts) > 0 {
		detail := "they cannot end, because these mounts wait for a server: " + strings.Join(remains.Mounts, ", ")
		found = append(found, failure(check, detail, remedy+"; what they had not yet sent to the server is lost"))
	}
	if len(remains.Loops) > 0 {
		detail := fmt.Sprintf("they have left %d loop devices of Block volumes", len(remains.Loops))
		found = append(found, failure(check, detail, remedy))
	}
	return orOK(found, check, "none has left a mount or a loop device")
}
